//! Copies what the merged record refers to, each run's files into folders of their own.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::WithSourceRun;
use crate::model::record::{MergedRun, ServiceEntry, TestEntry};
use crate::store::run::Run;

/// Rewrites the references, and drops those whose files are missing.
pub fn gather<'a>(
    target: &Path,
    tests: &mut [WithSourceRun<'a, TestEntry>],
    services: &mut [WithSourceRun<'a, ServiceEntry>],
    superseded: &mut [WithSourceRun<'a, MergedRun>],
) -> Result<()> {
    let mut visit = |change: &mut dyn FnMut(&'a Run, String) -> Option<String>| {
        for WithSourceRun { value, from } in &mut *tests {
            value.map_files(|reference| change(from, reference));
        }
        for WithSourceRun { value, from } in &mut *services {
            value.log = value.log.take().and_then(|reference| change(from, reference));
        }
        for WithSourceRun { value, from } in &mut *superseded {
            for failure in &mut value.failures {
                failure.map_files(|reference| change(from, reference));
            }
        }
    };
    let mut wanted = IndexMap::new();
    visit(&mut |run, reference| {
        wanted.insert(moved(run, &reference), (run, reference.clone()));
        Some(reference)
    });
    let copied = wanted
        .iter()
        .collect::<Vec<_>>()
        .into_par_iter()
        .map(|(name, (run, reference))| copy(run, reference, &target.join(name)))
        .collect::<Result<Vec<_>>>()?;
    visit(&mut |run, reference| {
        Some(moved(run, &reference))
            .filter(|name| wanted.get_index_of(name).is_some_and(|at| copied[at]))
    });
    Ok(())
}

fn moved(run: &Run, reference: &str) -> String {
    let (directory, rest) = reference.split_once('/').unwrap_or(("files", reference));
    format!("{directory}/{}/{rest}", run.record.id)
}

/// Whether there was such a file.
fn copy(run: &Run, reference: &str, to: &Path) -> Result<bool> {
    let Some(from) = run.file(reference) else { return Ok(false) };
    let copied = match fs::copy(&from, to) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(to.parent().unwrap_or(to)).and_then(|()| fs::copy(&from, to))
        }
        copied => copied,
    };
    copied.map(|_| true).with_context(|| format!("cannot copy {}", from.display()))
}
