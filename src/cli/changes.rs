//! `testfile changes`.

use std::path::PathBuf;

use anyhow::Result;

use super::json_flag::JsonFlag;
use crate::git::Changes;
use crate::text;
use crate::view::output::{self};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A folder or file in a git work tree
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Compare with this branch or commit instead of the default branch
    #[arg(long, value_name = "REF")]
    changed_since: Option<String>,
    /// Print only the paths
    #[arg(long)]
    files: bool,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let path = std::path::absolute(&args.path)?;
    let directory = path.parent().filter(|_| path.is_file()).unwrap_or(&path);
    let changes = Changes::since(directory, args.changed_since.as_deref())?;
    if args.json.is_set() {
        return args.json.write(&changes);
    }
    let mut out = String::new();
    if !args.files {
        out = format!(
            "{} since {} ({:.7})\n",
            text::count(changes.files.len(), "changed file"),
            changes.base_ref,
            changes.base_commit
        );
    }
    for file in &changes.files {
        let details = if args.files {
            String::new()
        } else {
            format!("  {:<9} {:<5}  ", file.status, file.source)
        };
        out.extend([&details, &*text::one_line(&file.path), "\n"]);
    }
    output::print(&out)
}
