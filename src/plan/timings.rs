//! How long tests take: the file that `--timings` reads and `testfile timings` writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "what `testfile timings` writes")]
pub struct Timings {
    /// Milliseconds by a leaf's path.
    pub tests: BTreeMap<String, u32>,
    /// For the tests with a `split`: milliseconds by file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, BTreeMap<String, u32>>,
}

impl Timings {
    /// A new file takes as long as most others of its test.
    pub fn of_files(&self, test: &str, files: &[String]) -> Vec<Option<u32>> {
        let known = |file: &String| self.files.get(test)?.get(file).copied();
        let even_share = || self.tests.get(test)?.checked_div(files.len() as u32);
        let usual = median(files.iter().filter_map(known)).or_else(even_share);
        files.iter().map(|file| known(file).or(usual)).collect()
    }
}

/// The upper one of two in the middle.
pub fn median(values: impl IntoIterator<Item = u32>) -> Option<u32> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}
