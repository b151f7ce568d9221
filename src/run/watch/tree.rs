//! The project's files, kept current: turns touched paths into the files that changed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use ignore::IncrementalIgnore;

use super::events::{Events, Touched};
use super::rules::{self, Mentions, real};
use crate::fs::glob::Globs;
use crate::run::load::LoadedSuite;

/// Each file that changed, and whether it was there before.
pub type Changes = BTreeMap<PathBuf, bool>;

pub struct Tree {
    root: PathBuf,
    events: Events,
    git_rules: IncrementalIgnore,
    files: BTreeSet<PathBuf>,
    /// The folders that held files when the watch began.
    original_directories: HashSet<PathBuf>,
    /// Testfiles and env files, which count wherever they are and whatever git says.
    definitions: HashSet<PathBuf>,
    artifacts: Vec<Globs>,
    report: Option<PathBuf>,
    looked: SystemTime,
}

impl Tree {
    pub fn watch(testfile: &Path, report: Option<&Path>) -> Result<Self> {
        let root = real(testfile.parent().unwrap_or(testfile));
        let mut tree = Self {
            events: Events::listen(&root)?,
            git_rules: rules::git_rules(&root),
            files: BTreeSet::new(),
            original_directories: HashSet::new(),
            definitions: HashSet::new(),
            artifacts: Vec::new(),
            report: report.map(std::path::absolute).transpose()?.map(|file| real(&file)),
            looked: SystemTime::now(),
            root: root.clone(),
        };
        tree.files = tree.enter(&root)?.into_iter().collect();
        for directory in tree.files.iter().filter_map(|file| file.parent()) {
            if !tree.original_directories.contains(directory) {
                tree.original_directories.extend(directory.ancestors().map(Path::to_owned));
            }
        }
        tree.add_definition(testfile);
        Ok(tree)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The nearest folder above a file that no test can have made up.
    pub fn original_directory<'a>(&self, file: &'a Path) -> &'a Path {
        file.ancestors()
            .find(|directory| self.original_directories.contains(*directory))
            .unwrap_or(file)
    }

    pub fn is_definition(&self, file: &Path) -> bool {
        self.definitions.contains(file)
    }

    pub fn follow(&mut self, loaded: &LoadedSuite) {
        let mentions = Mentions::of(loaded);
        mentions.definitions.iter().for_each(|file| self.add_definition(file));
        self.artifacts = mentions.artifacts;
    }

    /// Its folder is watched, since a save often replaces the file.
    pub fn add_definition(&mut self, file: &Path) {
        let file = real(file);
        if let Some(directory) = file.parent() {
            let _ = self.events.add_directory(directory);
        }
        if file.is_file() {
            self.files.insert(file.clone());
        }
        self.definitions.insert(file);
    }

    pub async fn changes_so_far(&mut self) -> Result<Changes> {
        let touched = self.events.so_far().await;
        self.changes(touched)
    }

    /// May be empty. Safe to cancel.
    pub async fn next_changes(&mut self) -> Result<BTreeSet<PathBuf>> {
        let touched = self.events.next().await;
        Ok(self.changes(touched)?.into_keys().collect())
    }

    fn changes(&mut self, touched: Touched) -> Result<Changes> {
        let looked = std::mem::replace(&mut self.looked, SystemTime::now());
        let mut suspects = BTreeSet::new();
        if touched.is_incomplete || touched.paths.iter().any(|path| path.ends_with(".gitignore")) {
            self.git_rules = rules::git_rules(&self.root);
            let found = self.enter(&self.root.clone())?;
            if touched.is_incomplete {
                let is_newer = |file: &Path| {
                    fs::metadata(file).and_then(|found| found.modified()).ok() >= Some(looked)
                };
                let known = self.files.iter().filter(|file| !file.exists() || is_newer(file));
                suspects.extend(known.cloned());
                suspects.extend(found.into_iter().filter(|file| !self.files.contains(file)));
            } else {
                let untouched =
                    |file: &PathBuf| !file.ancestors().any(|path| touched.paths.contains(path));
                self.files.extend(found.into_iter().filter(untouched));
            }
        }
        let is_outermost =
            |path: &&PathBuf| !path.ancestors().skip(1).any(|outer| touched.paths.contains(outer));
        for path in touched.paths.iter().filter(is_outermost) {
            let below = self.files.range(path.clone()..).take_while(|file| file.starts_with(path));
            suspects.extend(below.cloned());
            if !fs::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
                suspects.insert(path.clone());
            } else if !self.is_ignored(path, true) {
                suspects.extend(self.enter(path)?);
            }
        }
        suspects.extend(touched.paths.intersection(&self.definitions).cloned());
        let mut changes = Changes::new();
        for file in suspects {
            let is_there = fs::symlink_metadata(&file).is_ok_and(|found| !found.is_dir());
            // What came and went, like an editor's temporary copy, changed nothing.
            if self.counts(&file) && (is_there || self.files.contains(&file)) {
                let was_there = if is_there {
                    !self.files.insert(file.clone())
                } else {
                    self.files.remove(&file)
                };
                changes.insert(file, was_there);
            }
        }
        Ok(changes)
    }

    /// Watches a folder and those below it, each before it is read, and gives their files.
    fn enter(&mut self, directory: &Path) -> Result<Vec<PathBuf>> {
        let (mut files, mut directories) = (Vec::new(), vec![directory.to_owned()]);
        while let Some(directory) = directories.pop() {
            self.events.add_directory(&directory)?;
            for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                let (path, is_directory) =
                    (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                if !self.is_ignored(&path, is_directory) {
                    if is_directory { &mut directories } else { &mut files }.push(path);
                }
            }
        }
        Ok(files)
    }

    fn is_ignored(&mut self, path: &Path, is_directory: bool) -> bool {
        let Ok(inner) = path.strip_prefix(&self.root) else { return true };
        !rules::is_of_interest(&self.root, path)
            || self.git_rules.matched(inner, is_directory).is_ignore()
    }

    fn counts(&mut self, file: &Path) -> bool {
        let is_written_by_runs = self.report.as_deref() == Some(file)
            || self.artifacts.iter().any(|artifacts| artifacts.matches(file));
        self.is_definition(file) || !(is_written_by_runs || self.is_ignored(file, false))
    }
}
