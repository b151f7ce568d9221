//! `testfile init`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::document::FILE_NAMES;
use crate::init::pipeline::{self, System};
use crate::init::{self, Sources};
use crate::text;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Read this file and package.json, and look for no others
    #[arg(long, value_name = "FILE")]
    from: Vec<PathBuf>,
    /// Read only package.json
    #[arg(long)]
    no_detect: bool,
    /// Also write a pipeline; with a Testfile in place, only that
    #[arg(long, value_name = "SYSTEM")]
    ci: Option<System>,
}

pub fn run(args: &Args) -> Result<()> {
    let directory = &args.path;
    ensure!(directory.is_dir(), "{} is not a folder", directory.display());
    let sources = match args.from.is_empty() && !args.no_detect {
        true => Sources::Detected,
        false => Sources::Named(&args.from),
    };
    let existing = FILE_NAMES.iter().find(|name| init::is_taken(&directory.join(name)));
    if let Some(name) = existing.filter(|_| args.ci.is_none() || !args.from.is_empty()) {
        bail!("{} exists already; init never overwrites", directory.join(name).display());
    }
    let root = path_clean::clean(std::path::absolute(directory)?);
    let draft = init::draft(&root, sources);
    let pipeline = args.ci.map(|system| pipeline::of(system, &root, &draft.toolchains));
    let pipeline = pipeline.unwrap_or_default();
    for (name, _) in &pipeline.files {
        let path = directory.join(name);
        ensure!(!init::is_taken(&path), "{} exists already; init never overwrites", path.display());
    }

    let mut report = Vec::new();
    if let Some(name) = existing {
        report.push(format!("Kept {name}."));
    } else {
        let text = draft.render();
        create(&directory.join(FILE_NAMES[0]), &text)?;
        output::print(&text)?;
        draft.unreadable.iter().for_each(|warning| output::warn(&text::one_line(warning)));
        let place = match directory == Path::new(".") {
            true => String::new(),
            false => format!(" {}", text::shell_word(&directory.to_string_lossy())),
        };
        report.push(match draft.checks.is_empty() {
            true => "\nWrote Testfile, but found no tests: put your command into it.".to_owned(),
            false => format!("\nWrote Testfile. Read it, then run `testfile start{place}`."),
        });
    }
    for (name, content) in &pipeline.files {
        create(&directory.join(name), content)?;
        report.push(format!("Wrote {name}."));
    }
    report.extend(pipeline.advice.map(str::to_owned));
    output::say(&report.join("\n"));
    Ok(())
}

/// Leaves no part of a file behind, which would block the next try.
fn create(path: &Path, content: &str) -> Result<()> {
    let write = || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let written = File::create_new(path)?.write_all(content.as_bytes());
        written.inspect_err(|_| drop(fs::remove_file(path)))
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
