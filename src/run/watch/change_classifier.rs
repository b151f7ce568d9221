//! Tells a person's saves from what the tests write.
//!
//! No system says who changed a file. So any change during a run earns a repeat, and a file that
//! changes again in that repeat is the tests' own. One that looks like a person's gets more
//! repeats first, since people do save the same file run after run.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};

use super::tree::{Changes, Tree};
use crate::git;

const REPEATS_FOR_A_SOURCE: u32 = 10;
const MAX_BYTES_COMPARED: u64 = 4 << 20;

#[derive(Default)]
pub struct ChangeClassifier {
    files: HashMap<PathBuf, Record>,
    /// The kinds of the files that runs have created since the last wait.
    new_kinds: HashSet<Kind>,
    /// Tests give these a new name each time.
    output_kinds: HashSet<Kind>,
    /// What started this run.
    saved: BTreeSet<PathBuf>,
    runs: u32,
}

#[derive(Default)]
struct Record {
    content: Option<u64>,
    /// The runs that it changed in, since the last wait.
    repeats: u32,
    is_source: bool,
    is_output: bool,
}

/// The folder that a new file appeared in or below, and its extension.
type Kind = (PathBuf, OsString);

#[derive(Default)]
pub struct Verdict {
    pub edits: BTreeSet<PathBuf>,
    /// Those that were not known as such before.
    pub outputs: BTreeSet<PathBuf>,
}

impl ChangeClassifier {
    pub fn is_output(&self, file: &Path) -> bool {
        self.files.get(file).is_some_and(|record| record.is_output)
    }

    pub fn while_idle(&mut self, files: &BTreeSet<PathBuf>) {
        for file in files {
            self.files.entry(file.clone()).or_default().content = content(file);
        }
        self.saved.clone_from(files);
    }

    pub fn after_run(&mut self, changes: Changes, tree: &Tree) -> Verdict {
        self.runs += 1;
        for (file, record) in &mut self.files {
            record.is_output &= changes.contains_key(file);
            record.is_source |= !record.is_output && self.saved.contains(file);
        }
        self.saved.clear();
        let (mut verdict, mut new_kinds) = (Verdict::default(), HashSet::new());
        let mut tracked: Option<HashSet<PathBuf>> = None;
        for (file, &was_there) in &changes {
            let is_first_change = !self.files.contains_key(file);
            let record = self.files.entry(file.clone()).or_default();
            // Whole runs have left it alone.
            record.is_source |= is_first_change && was_there && self.runs > 1;
            let before = std::mem::replace(&mut record.content, content(file));
            if record.is_output || before.is_some() && before == record.content {
                continue;
            }
            record.repeats += 1;
            let mut is_news = true;
            record.is_output = if is_first_change && !was_there {
                let kind = (tree.original_directory(file).to_owned(), extension(file));
                is_news = !self.output_kinds.contains(&kind);
                let is_output = !is_news || self.new_kinds.contains(&kind);
                new_kinds.insert(kind);
                is_output
            } else {
                let mut is_tracked = || {
                    tracked
                        .get_or_insert_with(|| git::tracked(tree.root()).into_iter().collect())
                        .contains(file)
                };
                record.repeats > REPEATS_FOR_A_SOURCE
                    || record.repeats > 1
                        && !(record.is_source || tree.is_definition(file) || is_tracked())
            };
            if !record.is_output {
                verdict.edits.insert(file.clone());
            } else if is_news {
                verdict.outputs.insert(file.clone());
            }
        }
        let is_known =
            |kind: &&Kind| self.output_kinds.contains(*kind) || self.new_kinds.contains(*kind);
        self.output_kinds = new_kinds.iter().filter(is_known).cloned().collect();
        self.new_kinds.extend(new_kinds);
        if verdict.edits.is_empty() {
            self.files.values_mut().for_each(|record| record.repeats = 0);
            self.new_kinds.clear();
        }
        verdict
    }
}

/// Nothing for one that may itself be random, as in `tmp.x7Kq2LpZ0a`.
fn extension(file: &Path) -> OsString {
    let is_usual = |text: &str| text.len() <= 5 && text.bytes().all(|b| b.is_ascii_lowercase());
    file.extension().filter(|text| text.to_str().is_some_and(is_usual)).unwrap_or_default().into()
}

/// Formatters and generators rewrite a file as it was. Nothing if it cannot be compared.
fn content(file: &Path) -> Option<u64> {
    let Ok(found) = fs::metadata(file) else { return Some(0) };
    if !found.is_file() || found.len() > MAX_BYTES_COMPARED {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(&fs::read(file).ok()?);
    Some(hasher.finish())
}
