//! A first Testfile, from the files that a project already has. Nothing here runs or writes.
//!
//! Each kind of source adds to one [`Draft`]. Toolchains go first, so that task runners and
//! workflows can leave out what would run the same tests again.

mod compose;
mod directory;
mod draft;
mod names;
pub mod pipeline;
mod service;
mod tasks;
mod toolchain;
mod workflow;
mod yaml;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use directory::{Directory, Source};
pub use draft::Draft;
use tasks::Runner;
use toolchain::Toolchain;

use crate::document::untyped_yaml;

#[derive(Clone, Copy)]
pub enum Sources<'a> {
    Detected,
    /// These, and `package.json`.
    Named(&'a [PathBuf]),
}

/// In the order of reading.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Manifest(Toolchain),
    Compose,
    Tasks(Runner),
    Workflow,
    Unknown,
}

/// `root` is absolute. The draft always renders to a valid Testfile.
pub fn draft(root: &Path, sources: Sources) -> Draft {
    let top = Directory::top(root);
    let mut found = match sources {
        Sources::Detected => detected(&top),
        Sources::Named(files) => named(&top, files),
    };
    found.sort_by_key(|(kind, _)| *kind);
    let mut draft = Draft::default();
    // Whatever runs the tests, it will need these toolchains' variables.
    draft.toolchains.extend(toolchain::manifests(&top).map(|(toolchain, _)| toolchain));
    for (kind, source) in &found {
        match with_source(draft.clone(), *kind, source) {
            Ok(extended) => draft = extended,
            Err(cause) => draft.skip(source, &cause),
        }
    }
    if matches!(sources, Sources::Detected) {
        let mut others: Vec<_> = workflow::all(&top).iter().map(Source::label).collect();
        others.retain(|other| found.iter().all(|(_, source)| source.label() != *other));
        if !others.is_empty() {
            let names = others.join(", ").replace(".github/workflows/", "");
            draft.notes.insert(format!("workflows that were not read (see --from): {names}"));
        }
    }
    if draft.name.is_none() {
        draft.name = root.file_name().map(|name| name.to_string_lossy().into_owned());
    }
    draft
}

/// Also true of a link that leads nowhere.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn with_source(mut draft: Draft, kind: Kind, source: &Source) -> Result<Draft> {
    match kind {
        Kind::Manifest(toolchain) => toolchain.import(source, &mut draft)?,
        Kind::Compose => compose::import(source, &mut draft)?,
        Kind::Tasks(runner) => runner.import(source, &mut draft)?,
        Kind::Workflow => workflow::import(source, &mut draft)?,
        Kind::Unknown => {
            source.text()?;
            return Err(anyhow!("its name does not tell what kind of file it is"));
        }
    }
    draft.sources.push(source.label());
    untyped_yaml::check(&draft.render()).map_err(|error| anyhow!(error.message))?;
    Ok(draft)
}

fn detected<'a>(top: &Directory<'a>) -> Vec<(Kind, Source<'a>)> {
    let manifests = |directory: &Directory<'a>| -> Vec<_> {
        let found = toolchain::manifests(directory);
        found.map(|(toolchain, name)| (Kind::Manifest(toolchain), directory.source(name))).collect()
    };
    let mut found = manifests(top);
    let gives_tests = |(kind, source): &(Kind, Source)| {
        with_source(Draft::default(), *kind, source).is_ok_and(|draft| !draft.checks.is_empty())
    };
    if !found.iter().any(gives_tests) {
        found.extend(top.subprojects().iter().flat_map(manifests));
    }
    let runners = Runner::ALL.map(|runner| (Kind::Tasks(runner), runner.file_names()));
    for (kind, names) in [(Kind::Compose, compose::FILE_NAMES)].into_iter().chain(runners) {
        found.extend(top.first(names).map(|name| (kind, top.source(name))));
    }
    found.extend(workflow::detect(top).map(|source| (Kind::Workflow, source)));
    found
}

fn named<'a>(top: &Directory<'a>, files: &[PathBuf]) -> Vec<(Kind, Source<'a>)> {
    let package = top.has("package.json").then(|| top.path("package.json"));
    let paths = files.iter().map(|file| match std::path::absolute(file) {
        Ok(from_here) if from_here.exists() => from_here,
        _ => top.path("").join(file),
    });
    let paths: indexmap::IndexSet<_> =
        package.into_iter().chain(paths).map(path_clean::clean).collect();
    paths.iter().map(|path| (kind_of(path), top.named_source(path))).collect()
}

fn kind_of(path: &Path) -> Kind {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_yaml = name.ends_with(".yml") || name.ends_with(".yaml");
    if let Some(toolchain) = Toolchain::of_manifest(&name) {
        Kind::Manifest(toolchain)
    } else if name.ends_with("makefile") || name.ends_with(".mk") {
        Kind::Tasks(Runner::Make)
    } else if name.ends_with("justfile") || name.ends_with(".just") {
        Kind::Tasks(Runner::Just)
    } else if !is_yaml {
        Kind::Unknown
    } else if path.parent().is_some_and(|directory| directory.ends_with("workflows")) {
        Kind::Workflow
    } else if name.contains("compose") {
        Kind::Compose
    } else if name.starts_with("taskfile") {
        Kind::Tasks(Runner::Task)
    } else {
        Kind::Workflow
    }
}
