//! What the cases of a `split` test say about each of its files.

use std::collections::HashMap;

use crate::model::record::{Status, TestEntry};
use crate::store::cases::{self, Case};
use crate::store::run::Run;

/// Each file's own cases, and an even share of the time that no case accounts for.
pub fn durations(run: &Run, leaf: &TestEntry, files: &[String]) -> Vec<u64> {
    let index = Index::of(files);
    let mut times = vec![0_u64; files.len()];
    for case in cases::read(run, leaf) {
        let homes = index.by_class(&case).or_else(|| index.by_file(&case)).unwrap_or_default();
        for &home in homes {
            times[home] =
                times[home].saturating_add(case.duration_ms.unwrap_or(0) / homes.len() as u64);
        }
    }
    let rest =
        times.iter().fold(leaf.duration_ms.unwrap_or(0), |rest, &time| rest.saturating_sub(time));
    times.iter().map(|time| time.saturating_add(rest / files.len() as u64)).collect()
}

/// The files of a leaf that did not pass, less those that its report shows to be sound.
pub fn unfinished<'a>(run: &Run, leaf: &TestEntry, files: &'a [String]) -> Vec<&'a str> {
    let all = || files.iter().map(String::as_str);
    let is_explained = leaf.cases.as_ref().is_some_and(|cases| !cases.incomplete);
    let index = Index::of(files);
    // A file without cases may not have been reached, as when a runner stops at the first failure.
    let mut worst = vec![None; files.len()];
    for case in cases::read(run, leaf) {
        let homes = [index.by_class(&case), index.by_file(&case)];
        if case.status.is_bad() && homes == [None, None] {
            return all().collect();
        }
        for &home in homes.into_iter().flatten().flatten() {
            worst[home] = worst[home].max(Some(case.status));
        }
    }
    if !is_explained || leaf.status != Status::Failed || !worst.contains(&Some(Status::Failed)) {
        return all().collect();
    }
    all()
        .zip(worst)
        .filter(|(_, worst)| worst.is_none_or(Status::is_bad))
        .map(|(file, _)| file)
        .collect()
}

/// Of a path or a class. Trying every part of an absurd one would be quadratic.
const MAX_PARTS: usize = 32;

/// Files by every name that a report may call them: `tests/api/test_a.py` is also
/// `api/test_a.py` and `api.test_a`, depending on where the test runner takes its root to be.
struct Index(HashMap<String, Vec<usize>>);

impl Index {
    fn of(files: &[String]) -> Self {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (position, file) in files.iter().enumerate() {
            let slashes = file.rmatch_indices('/').take(MAX_PARTS);
            let starts = slashes.map(|(at, _)| at + 1).chain([0]);
            for end in starts.map(|start| &file[start..]) {
                let module = end.rsplit_once('.').map(|(stem, _)| stem.replace('/', "."));
                for name in module.into_iter().chain([end.to_owned()]) {
                    names.entry(name).or_default().push(position);
                }
            }
        }
        Self(names)
    }

    fn by_file(&self, case: &Case) -> Option<&[usize]> {
        self.0.get(case.file.as_ref()?).map(Vec::as_slice)
    }

    /// pytest and JUnit give the module and then classes in it; Vitest gives the path.
    fn by_class(&self, case: &Case) -> Option<&[usize]> {
        let class = case.class.as_ref().filter(|class| !class.is_empty()).unwrap_or(&case.name);
        let outer = class.rmatch_indices(['.', '$']).map(|(at, _)| &class[..at]);
        [class.as_str()]
            .into_iter()
            .chain(outer.take(MAX_PARTS))
            .find_map(|name| self.0.get(name))
            .map(Vec::as_slice)
    }
}
