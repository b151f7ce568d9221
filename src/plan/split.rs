//! `split`: which files a command is given.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::preview;
use super::scope::{Host, Scope};
use super::selection::Selection;
use super::shard::deal;
use super::suite::{Suite, TestId};
use super::timings::Timings;
use crate::document::LoadResult;
use crate::document::model::Split;
use crate::fs::glob::{self, Globs, Purpose};
use crate::text;

/// By test, sorted, and named from the project's folder with `/`.
pub type Files = BTreeMap<TestId, Vec<String>>;

/// The files of each selected test that has a `split`.
pub fn find(suite: &Suite, host: &Host, selection: &Selection) -> LoadResult<Files> {
    let splits: Vec<_> =
        selection.tests().filter_map(|id| Some((id, suite[id].split()?))).collect();
    if splits.is_empty() {
        return Ok(Files::new());
    }
    let mut scopes = HashMap::new();
    preview::walk(
        suite,
        host,
        |id| selection.includes(id),
        |id, levels| {
            let own = levels.last().filter(|_| suite[id].split().is_some());
            scopes.extend(own.map(|level| (id, level.scope.clone())));
        },
    );
    let files_of = |(id, split): (TestId, &Split)| {
        let scope = scopes.remove(&id).map_or_else(|| bare_scope(suite, id), Ok);
        let files = scope.and_then(|scope| matches(suite, split, &scope));
        Ok((id, files.map_err(|cause| split.span.error(cause))?))
    };
    splits.into_iter().map(files_of).collect()
}

/// For a test whose environment is not known yet, as when an earlier step writes its env file.
fn bare_scope(suite: &Suite, id: TestId) -> Result<Scope, String> {
    let mut scope = Scope::default();
    scope.workdir = suite.project_directory().to_owned();
    for &id in suite.lineage(id).collect::<Vec<_>>().iter().rev() {
        scope.matrix = suite[id].matrix.clone();
        scope.change_directory(suite[id].test().and_then(|test| test.workdir.as_ref()))?;
    }
    Ok(scope)
}

fn matches(suite: &Suite, split: &Split, scope: &Scope) -> Result<Vec<String>, String> {
    let patterns = scope.resolve_all(&split.files)?;
    let globs = |patterns: &[String]| Globs::new(&scope.workdir, patterns, Purpose::Split);
    let found = globs(&patterns)?.find(|_| ()).map_err(|error| error.to_string())?;
    // Each by itself, since a misspelt one would leave its tests out unnoticed.
    for pattern in patterns.chunks(1).filter(|pattern| !pattern[0].starts_with('!')) {
        let own = globs(pattern)?;
        if own.find(|_| ()).is_ok_and(|files| files.is_empty()) {
            return Err(format!("`{}` matches no file in {}", pattern[0], scope.workdir.display()));
        }
    }
    if found.is_empty() {
        return Err("the patterns with `!` leave no file".to_owned());
    }
    let root = root(suite, &scope.workdir);
    let name = |file: glob::Match<()>| {
        let path = glob::relative(&root, &file.path);
        let name = text::to_slash_path(&path);
        if path.to_str().is_none() || name.contains(char::is_control) {
            let name = text::one_line(&name);
            return Err(format!("the name `{name}` cannot be listed as a line of text"));
        }
        Ok(name)
    };
    found.into_iter().map(name).collect()
}

/// Fails if the `split` of `test` now matches a file that it did not match when the run was planned.
pub fn check_no_new_files(
    suite: &Suite,
    selection: &Selection,
    test: TestId,
    scope: &Scope,
) -> Result<(), String> {
    let Some((split, planned)) = suite[test].split().zip(selection.matched_files.get(&test)) else {
        return Ok(());
    };
    let planned: HashSet<_> = planned.iter().collect();
    let mut new_files = matches(suite, split, scope)?;
    new_files.retain(|file| !planned.contains(file));
    let Some(first) = new_files.first() else { return Ok(()) };
    Err(format!(
        "`split` matches {} that appeared after the run was planned, such as {first}; no shard \
         would run them: generate them before the run, or exclude them with `!`",
        text::count(new_files.len(), "file")
    ))
}

/// The project's folder, spelt as `workdir` spells it: an included file works in its real folder,
/// while the project may be named through a link.
pub fn root(suite: &Suite, workdir: &Path) -> PathBuf {
    let project = suite.project_directory();
    let real = dunce::canonicalize(project).ok().filter(|real| workdir.starts_with(real));
    real.unwrap_or_else(|| project.to_owned())
}

/// Like `narrow`, where the other files are not left to other shards.
pub fn filter(selection: &mut Selection, suite: &Suite, keep: impl Fn(TestId, &str) -> bool) {
    for (&test, files) in &selection.files {
        selection.partial.extend(files.iter().any(|file| !keep(test, file)).then_some(test));
    }
    narrow(selection, suite, keep);
}

/// Keeps the files that pass, and the tests that still have any.
pub fn narrow(selection: &mut Selection, suite: &Suite, keep: impl Fn(TestId, &str) -> bool) {
    let mut files = std::mem::take(&mut selection.files);
    files.iter_mut().for_each(|(&test, files)| files.retain(|file| keep(test, file)));
    selection
        .narrow(suite, |leaf| suite.split_of(leaf).is_none_or(|test| !files[&test].is_empty()));
    files.retain(|_, files| !files.is_empty());
    selection.files = files;
}

/// Deals each test's files to its selected `parts`. A part that gets none does not run.
pub fn fill_parts(selection: &mut Selection, suite: &Suite, timings: &Timings) {
    let mut shares = Files::new();
    for (&test, files) in &selection.files {
        let parts: Vec<_> = selection.children(suite, test).collect();
        let times = timings.of_files(&suite[test].path, files);
        let weights: Vec<_> = times.iter().map(|time| time.unwrap_or(0).into()).collect();
        for (file, bin) in files.iter().zip(deal(&weights, parts.len() as u32)) {
            if let Some(&part) = parts.get(bin as usize) {
                shares.entry(part).or_default().push(file.clone());
            }
        }
    }
    let parts = selection.files.keys().flat_map(|&test| selection.children(suite, test));
    let idle: Vec<_> = parts.filter(|part| !shares.contains_key(part)).collect();
    idle.into_iter().for_each(|part| selection.leave_out(part));
    selection.files.extend(shares);
}
