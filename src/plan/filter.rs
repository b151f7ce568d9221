//! Selects tests by name, tag, matrix value, path or file.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::dependency_graph::{DependencyGraph, Edges};
use super::selection::Selection;
use super::split;
use super::suite::{Suite, TestId};
use crate::text;

/// A leaf must pass each kind in use; within a kind, one value suffices.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    /// Each is a value of `names` or `tags`, or with a colon of `matrix`.
    pub any: Vec<String>,
    /// Substrings of a path, in any letter case.
    pub names: Vec<String>,
    /// Comma-separated lists.
    pub tags: Vec<String>,
    /// Each is `KEY:VALUE`.
    pub matrix: Vec<String>,
    /// Exact paths, which bring no prerequisites.
    pub only: Vec<String>,
    /// Files of `split` tests.
    pub files: Vec<String>,
}

impl Filters {
    pub fn select(&self, suite: &Suite) -> Result<Selection> {
        let pairs = self.any.iter().filter(|value| value.contains(':'));
        let [words, names, tags] = self.list_text_values();
        let matrix = matrix_values(suite, self.matrix.iter().chain(pairs))?;
        let only = exact_tests(suite, &self.only)?;

        let mut selection = Selection::whole(suite);
        if words.is_empty()
            && names.is_empty()
            && tags.is_empty()
            && matrix.is_empty()
            && only.is_empty()
        {
            return Ok(selection);
        }
        let matches_matrix = |id: TestId| {
            matrix.iter().all(|(key, values)| {
                suite[id].matrix.get(*key).is_none_or(|value| values.contains(&&**value))
            })
        };
        let is_allowed = |id: TestId| {
            matches_matrix(id)
                && (only.is_empty() || suite.lineage(id).any(|id| only.contains(&id)))
        };
        let matches_filters = |id: TestId| {
            let path = suite[id].path.to_lowercase();
            let in_path = |text: &String| path.contains(text);
            let is_tag =
                |wanted: &String| suite.tags(id).any(|tag| tag.eq_ignore_ascii_case(wanted));
            (names.is_empty() || names.iter().any(in_path))
                && (tags.is_empty() || tags.iter().any(is_tag))
                && (words.is_empty() || words.iter().any(|word| in_path(word) || is_tag(word)))
                && is_allowed(id)
        };
        let matches = selection.leaves(suite).filter(|&id| matches_filters(id));
        let is_prerequisite = DependencyGraph::new(suite, &selection, Edges::RequiredAndBuilds)
            .find_prerequisites(matches);
        selection.narrow(suite, |id| matches_filters(id) || is_prerequisite[id] && is_allowed(id));
        if selection.is_empty() {
            let known = || {
                suite
                    .nodes()
                    .iter()
                    .flat_map(|node| node.written.tags.iter().chain([&node.name]))
                    .map(String::as_str)
            };
            let unknown = names
                .iter()
                .chain(&tags)
                .chain(&words)
                .find(|typed| !known().any(|known| known.to_lowercase().contains(*typed)));
            bail!(
                "no test matches the filters{}",
                unknown.map_or_default(|typed| text::suggestion(typed, known()))
            );
        }
        Ok(selection)
    }

    /// The values of `-f` without a colon, of `-n` and of `-t`, in lowercase.
    fn list_text_values(&self) -> [Vec<String>; 3] {
        [
            lower_case(
                self.any.iter().filter(|value| !value.contains(':')).map(|word| word.trim()),
            ),
            lower_case(self.names.iter().map(String::as_str)),
            lower_case(self.tags.iter().flat_map(|list| list.split(',')).map(str::trim)),
        ]
    }

    /// A warning for each value that matches no test. It is not an error, because the format
    /// specifies that one matching value of a flag suffices.
    pub fn describe_unmatched_values(&self, suite: &Suite) -> Vec<String> {
        let [words, names, tags] = self.list_text_values();
        let mut warnings = Vec::new();
        for (flag, values, matches_paths, matches_tags) in
            [("-f", words, true, true), ("-n", names, true, false), ("-t", tags, false, true)]
        {
            let nodes = || suite.nodes().iter().filter(|_| matches_paths);
            let known_tags = || {
                let tags = suite.nodes().iter().flat_map(|node| &node.written.tags);
                tags.filter(|_| matches_tags).map(String::as_str)
            };
            for value in values {
                if !nodes().any(|node| node.path.to_lowercase().contains(&value))
                    && !known_tags().any(|tag| tag.eq_ignore_ascii_case(&value))
                {
                    let known = nodes().map(|node| node.name.as_str()).chain(known_tags());
                    let suggestion = text::suggestion(&value, known);
                    warnings
                        .push(format!("the {flag} value `{value}` matches no test{suggestion}"));
                }
            }
        }
        warnings
    }

    /// Applies `--file` to `selection.files`. A `split` test without any of the named files keeps
    /// all of its own, so that a prerequisite runs whole.
    pub fn select_files(&self, selection: &mut Selection, suite: &Suite) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let known: IndexSet<&str> =
            selection.files.values().flatten().map(String::as_str).collect();
        let mut named = HashSet::new();
        for argument in &self.files {
            let file = text::to_slash_path(&path_clean::clean(argument));
            ensure!(
                known.contains(file.as_str()),
                "--file `{argument}` is not a file of any selected `split` test; \
                 expected a path from the Testfile's directory{}",
                text::suggestion(&file, known.iter().copied())
            );
            named.insert(file);
        }
        let has_named_file = |files: &[String]| files.iter().any(|file| named.contains(file));
        let narrowed: HashSet<TestId> = selection
            .files
            .iter()
            .filter(|(_, files)| has_named_file(files))
            .map(|(&id, _)| id)
            .collect();
        split::filter(selection, suite, |test, file| {
            !narrowed.contains(&test) || named.contains(file)
        });
        Ok(())
    }
}

fn lower_case<'a>(values: impl Iterator<Item = &'a str>) -> Vec<String> {
    values.filter(|value| !value.is_empty()).map(str::to_lowercase).collect()
}

/// A misspelt key or value would silently keep or drop a whole matrix, so it is an error.
fn matrix_values<'a>(
    suite: &Suite,
    pairs: impl Iterator<Item = &'a String>,
) -> Result<IndexMap<&'a str, Vec<&'a str>>> {
    let mut wanted: IndexMap<_, Vec<_>> = IndexMap::new();
    for pair in pairs {
        let (key, value) = pair
            .split_once(':')
            .map(|(key, value)| (key.trim(), value.trim()))
            .filter(|(key, value)| !key.is_empty() && !value.is_empty())
            .with_context(|| format!("the matrix filter `{pair}` is not KEY:VALUE"))?;
        let known: IndexSet<&str> =
            suite.nodes().iter().filter_map(|node| Some(&**node.matrix.get(key)?)).collect();
        if known.is_empty() {
            let keys = suite.nodes().iter().flat_map(|node| node.matrix.keys().map(|key| &**key));
            bail!(
                "no matrix has the key `{key}` (to match a name with a colon, use -n){}",
                text::suggestion(key, keys)
            );
        }
        ensure!(
            known.contains(value),
            "no matrix has the value `{value}` for `{key}`{}",
            text::suggestion(value, known)
        );
        wanted.entry(key).or_default().push(value);
    }
    Ok(wanted)
}

fn exact_tests(suite: &Suite, paths: &[String]) -> Result<HashSet<TestId>> {
    let known = || suite.nodes().iter().map(|node| node.path.as_str());
    let find = |path: &String| {
        known().position(|known| known == path).with_context(|| {
            format!("no test has the path `{path}`{}", text::suggestion(path, known()))
        })
    };
    paths.iter().map(find).collect()
}
