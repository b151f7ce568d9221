//! `--changed`: the leaves that a set of changed files can affect.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::dependency_graph::{DependencyGraph, Edges, find_preparation};
use super::input_set::{InputPattern, InputSet, InputSource, LOCKFILE_NAMES, ProjectRoots};
use super::preview::{self, Level};
use super::scope::Host;
use super::selection::Selection;
use super::suite::{Suite, TestId};
use crate::fs::glob::{self, Globs, WalkEntry};
use crate::git::{self, Changes, EntryKind};
use crate::text;

/// Linux follows no more symlinks in one path.
const MAX_SYMLINK_HOPS: usize = 40;

/// Keeps the affected leaves of `selection` and, among the others, their prerequisites.
pub fn narrow(selection: &mut Selection, suite: &Suite, host: &Host, changes: &Changes) {
    let has_inputs = |id: TestId| suite[id].has_inputs();
    // An unselected prerequisite still passes its changes on.
    let whole_suite = Selection::whole(suite);
    let graph = DependencyGraph::new(suite, &whole_suite, Edges::All);
    let is_prerequisite = graph.find_prerequisites(selection.leaves(suite));
    let is_relevant = |id: TestId| selection.includes(id) || is_prerequisite[id];

    let mut reasons: HashMap<_, _> = (whole_suite.leaves(suite).filter(|&id| is_relevant(id)))
        .map(|id| match has_inputs(id) {
            true => (id, "its inputs are not known before the run".to_owned()),
            false => (id, "it declares no inputs".to_owned()),
        })
        .collect();
    let mut detector = ChangeDetector::new(suite, changes);
    preview::walk(
        suite,
        host,
        |id| is_relevant(id) && (has_inputs(id) || !suite[id].kind.is_leaf()),
        |id, levels| match has_inputs(id).then(|| detector.check_leaf(id, levels)) {
            Some(Ok(Some(reason))) => drop(reasons.insert(id, reason)),
            Some(Ok(None)) => drop(reasons.remove(&id)),
            Some(Err(_)) | None => {}
        },
    );

    // A leaf without `inputs` always runs, but has the same effect while no file is changed.
    let is_invalid =
        |id: &TestId| reasons.contains_key(id) && (has_inputs(*id) || !changes.paths.is_empty());
    let origins = graph.find_dependents(whole_suite.leaves(suite).filter(is_invalid));
    for (id, origin) in selection.leaves(suite).filter_map(|id| Some((id, origins[id]?))) {
        let state = if has_inputs(origin) { "is affected" } else { "declares no inputs" };
        let describe = || format!("its prerequisite {} {state}", suite[origin].path);
        reasons.entry(id).or_insert_with(describe);
    }

    let affected: Vec<_> = selection.leaves(suite).filter(|id| reasons.contains_key(id)).collect();
    let is_preparation = find_preparation(suite, selection, &affected);
    selection.narrow(suite, |id| reasons.contains_key(&id) || is_preparation[id]);
    let explain = |id| {
        let reason = reasons.get(&id).map_or("a selected test depends on it", String::as_str);
        (id, format!("selected against {}: {reason}", changes.base_ref))
    };
    selection.reasons = selection.leaves(suite).map(explain).collect();
}

/// Each check returns the reason why its subject may have changed, if there is one.
struct ChangeDetector<'a> {
    suite: &'a Suite,
    changes: &'a Changes,
    roots: ProjectRoots,
    tracked: HashSet<PathBuf>,
    checked_sources: HashMap<InputSource, Option<String>>,
    checked_definitions: HashMap<PathBuf, Option<String>>,
}

impl<'a> ChangeDetector<'a> {
    fn new(suite: &'a Suite, changes: &'a Changes) -> Self {
        Self {
            suite,
            changes,
            roots: ProjectRoots::find(suite),
            tracked: git::tracked(&changes.git_root).into_iter().collect(),
            checked_sources: HashMap::new(),
            checked_definitions: HashMap::new(),
        }
    }

    fn check_leaf(&mut self, id: TestId, levels: &[Level]) -> Result<Option<String>, String> {
        let suite = self.suite;
        let levels: Vec<_> = levels.iter().rev().collect();
        for source in InputSet::new(suite, &self.roots, id, &levels)?.sources {
            if !self.checked_sources.contains_key(&source) {
                self.checked_sources.insert(source.clone(), self.check_source(&source)?);
            }
            if let Some(reason) = &self.checked_sources[&source] {
                return Ok(Some(reason.clone()));
            }
        }
        let testfiles = suite.lineage(id).filter_map(|id| suite[id].written.span.file());
        let env_files = levels.iter().flat_map(|level| &level.scope.env_files);
        // The working directory may be reached through a retargeted symlink.
        let others = env_files.chain([&suite.file, &levels[0].scope.workdir]);
        Ok(testfiles.chain(others.map(PathBuf::as_path)).find_map(|path| {
            if !self.checked_definitions.contains_key(path) {
                self.checked_definitions.insert(path.to_owned(), self.check_path(path));
            }
            self.checked_definitions[path].clone()
        }))
    }

    fn check_source(&self, source: &InputSource) -> Result<Option<String>, String> {
        let candidates = match source {
            InputSource::Pattern(pattern) => return self.check_pattern(pattern),
            InputSource::Project(_) => self.changes.paths.keys().take(1).cloned().collect(),
            InputSource::Lockfiles(directory) => {
                // A deleted lockfile is only in the changes; an existing one may be a symlink.
                let changed = LOCKFILE_NAMES.iter().map(|name| directory.join(name));
                let paths = changed.filter(|path| self.changes.paths.contains_key(path));
                let paths = Mutex::new(paths.collect::<Vec<_>>());
                let collected = source.visit(&|file| paths.lock().unwrap().push(file.path()));
                collected.map_err(|error| error.to_string())?;
                paths.into_inner().unwrap()
            }
            InputSource::Program(name) => [name.list_candidates(), name.resolve()].concat(),
        };
        Ok(candidates.iter().find_map(|path| self.check_path(path)))
    }

    fn check_pattern(&self, pattern: &InputPattern) -> Result<Option<String>, String> {
        let (globs, text) = (pattern.compile()?, pattern.text());
        let prefixes: Vec<_> = globs.list_literal_prefixes().collect();
        let matches = prefixes.iter().flat_map(|prefix| self.find_matches(&globs, prefix, prefix));
        let match_count = matches.collect::<HashSet<_>>().len();
        if match_count > 0 {
            let total = text::count(self.changes.paths.len(), "changed file");
            return Ok(Some(format!("{match_count} of {total} in {text}")));
        }

        let (symlinks, has_file, has_tracked_file) =
            (Mutex::new(Vec::new()), AtomicBool::new(false), AtomicBool::new(false));
        let visit = |entry: &WalkEntry| {
            if entry.metadata.is_symlink() {
                symlinks.lock().unwrap().push(entry.path());
            } else if !has_tracked_file.load(Ordering::Relaxed) {
                has_file.store(true, Ordering::Relaxed);
                has_tracked_file.fetch_or(self.is_tracked(&entry.path()), Ordering::Relaxed);
            }
        };
        globs.visit_with_symlinks(&visit).map_err(|error| error.to_string())?;
        let mut symlinks = symlinks.into_inner().unwrap();
        symlinks.sort();
        let check_target = |symlink: &PathBuf| {
            let target = self.resolve_unchanged(symlink).ok()?;
            self.find_matches(&globs, symlink, &target).next().map(|path| self.describe(path))
        };
        let reason = (prefixes.iter().chain(&symlinks).find_map(|path| self.check_path(path)))
            .or_else(|| symlinks.iter().find_map(check_target));
        Ok(reason.or_else(|| match (has_file.into_inner(), has_tracked_file.into_inner()) {
            (false, _) => Some(format!("the input pattern `{text}` matches no file")),
            (_, false) => {
                Some(format!("the input pattern `{text}` matches no file that git tracks"))
            }
            _ => None,
        }))
    }

    /// The changed paths at or below `target` that `globs` matches when reached through `alias`.
    fn find_matches(
        &self,
        globs: &Globs,
        alias: &Path,
        target: &Path,
    ) -> impl Iterator<Item = &Path> {
        let range =
            self.changes.paths.range::<Path, _>((Bound::Included(target), Bound::Unbounded));
        let below = range.map_while(move |(path, kind)| {
            Some((path.as_path(), kind, alias.join(path.strip_prefix(target).ok()?)))
        });
        below.filter_map(|(path, kind, aliased)| {
            let is_match = match kind {
                EntryKind::File => globs.matches(&aliased),
                EntryKind::Tree => globs.can_match_below(&aliased),
            };
            is_match.then_some(path)
        })
    }

    fn check_path(&self, path: &Path) -> Option<String> {
        self.resolve_unchanged(path).err().map(|changed_path| self.describe(&changed_path))
    }

    /// Resolves the symlinks in the absolute `path`, which need not exist. The error is a changed
    /// file, symlink or submodule that the resolution passes.
    fn resolve_unchanged(&self, path: &Path) -> Result<PathBuf, PathBuf> {
        let (mut resolved, mut remainder) = (PathBuf::new(), path.to_owned());
        let mut hop_count = 0;
        loop {
            let mut components = remainder.components();
            match components.next() {
                None => return Ok(resolved),
                Some(Component::ParentDir) => drop(resolved.pop()),
                Some(component) => resolved.push(component),
            }
            remainder = components.as_path().to_owned();
            if self.changes.paths.contains_key(&resolved) {
                return Err(resolved);
            }
            if hop_count < MAX_SYMLINK_HOPS
                && let Ok(target) = fs::read_link(&resolved)
            {
                hop_count += 1;
                resolved.pop();
                remainder = dunce::simplified(&target).join(remainder);
            }
        }
    }

    /// A file in a submodule counts through the submodule's own entry.
    fn is_tracked(&self, file: &Path) -> bool {
        dunce::canonicalize(file).is_ok_and(|file| {
            file.ancestors()
                .any(|path| self.tracked.contains(path) || self.changes.paths.contains_key(path))
        })
    }

    fn describe(&self, changed_path: &Path) -> String {
        format!(
            "{} changed",
            text::to_slash_path(&glob::relative(&self.roots.project, changed_path))
        )
    }
}
