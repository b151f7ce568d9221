//! The files that a leaf depends on, for the cache and `--changed` alike.

use std::collections::HashSet;
use std::fmt;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use indexmap::IndexSet;

use super::preview::{self, Level};
use super::programs::{ProgramName, find_program_names};
use super::scope::{Host, Scope};
use super::suite::{Suite, TestId};
use crate::document::model::{Container, Context, Program, Pull};
use crate::document::template::Template;
use crate::fs::glob::{self, Globs, Purpose, WalkEntry};
use crate::{git, text};

/// Lockfiles, files that select a toolchain version, and manifests that define commands.
#[rustfmt::skip]
pub const LOCKFILE_NAMES: &[&str] = &[
    "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "bun.lock", "bun.lockb", "deno.lock",
    ".nvmrc", ".node-version", ".bun-version",
    "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml", "pixi.lock", "conda-lock.yml",
    "requirements.txt", "requirements-dev.txt", "requirements-test.txt", "constraints.txt", ".python-version",
    "Cargo.lock", "rust-toolchain", "rust-toolchain.toml",
    "go.mod", "go.sum", "go.work", "go.work.sum", ".go-version",
    "Gemfile.lock", ".ruby-version", "composer.lock", ".php-version", "mix.lock", "rebar.lock",
    "gradle.lockfile", "buildscript-gradle.lockfile", ".java-version", ".sdkmanrc", "packages.lock.json", "global.json",
    "Package.resolved", "Podfile.lock", ".swift-version", "pubspec.lock", "stack.yaml.lock", "cabal.project.freeze",
    "conan.lock", "renv.lock", "MODULE.bazel.lock", ".bazelversion", ".terraform.lock.hcl", ".terraform-version",
    "flake.lock", "devbox.lock", ".tool-versions", "mise.toml", ".mise.toml", "mise.lock",
    "package.json", "pnpm-workspace.yaml", "pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "conftest.py",
    "Cargo.toml", "pom.xml", "build.gradle", "build.gradle.kts", "Makefile", "GNUmakefile", "justfile", "Justfile",
];

/// A part of an `InputSet`. Tests with an equal source share one walk of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum InputSource {
    Pattern(InputPattern),
    /// The files of `LOCKFILE_NAMES` in this directory.
    Lockfiles(PathBuf),
    Program(ProgramName),
    /// Every file below this directory that git does not ignore, for a leaf without `inputs`.
    Project(PathBuf),
}

/// One entry of `inputs` or of a `split`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InputPattern {
    base: PathBuf,
    /// The pattern, followed by the exclusions that are written after it.
    texts: Vec<String>,
    pub is_split: bool,
}

impl InputPattern {
    pub fn text(&self) -> &str {
        &self.texts[0]
    }

    pub fn compile(&self) -> Result<Globs, String> {
        let purpose = if self.is_split { Purpose::Split } else { Purpose::Inputs };
        Globs::new(&self.base, &self.texts, purpose)
    }
}

/// The directories of a suite's project, with symlinks resolved as in the paths that git reports.
pub struct ProjectRoots {
    pub project: PathBuf,
    /// The root of the git work tree, else `project`.
    repository: PathBuf,
}

impl ProjectRoots {
    pub fn find(suite: &Suite) -> Self {
        let project = canonicalize_existing(suite.project_directory());
        let repository = project.ancestors().find(|directory| directory.join(".git").exists());
        Self { repository: repository.unwrap_or(&project).to_owned(), project }
    }
}

pub struct InputSet {
    /// Declared patterns first.
    pub sources: IndexSet<InputSource>,
    /// The images of the leaf's container and of the services in its scope.
    pub images: IndexSet<InputImage>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct InputImage {
    pub name: String,
    pub usage: ImageUse,
    is_always_pulled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ImageUse {
    Body,
    /// A service of the leaf itself.
    OwnService,
    /// A service of this ancestor, or of the document.
    RunningService(Option<TestId>),
}

impl InputImage {
    /// Its id, or why it has none, if that is known without asking the engine.
    pub fn get_static_id(&self) -> Option<Result<Option<String>, String>> {
        let name = &self.name;
        if name.contains("@sha256:") {
            return Some(Ok(Some(name.clone())));
        }
        let is_pull_pending =
            self.is_always_pulled && !matches!(self.usage, ImageUse::RunningService(_));
        is_pull_pending
            .then(|| Err(format!("the image {name} has `pull: always`; pin it by digest")))
    }
}

impl InputSet {
    /// `levels` go from the leaf `id` up to the document.
    pub fn new(
        suite: &Suite,
        roots: &ProjectRoots,
        id: TestId,
        levels: &[&Level],
    ) -> Result<Self, String> {
        let mut set = Self { sources: IndexSet::new(), images: IndexSet::new() };
        let Some(leaf) = suite[id].leaf() else { return Ok(set) };
        let scope = &levels[0].scope;
        let workdir = canonicalize_existing(&scope.workdir);
        set.add_patterns(&workdir, &scope.resolve_all(&leaf.inputs)?, false)?;
        if leaf.inputs.is_empty() {
            set.sources.insert(InputSource::Project(roots.project.clone()));
        }
        if let Some(split) = suite.split_of(id).and_then(|id| suite[id].split()) {
            set.add_patterns(&workdir, &scope.resolve_all(&split.files)?, true)?;
        }
        let parents =
            workdir.ancestors().skip(1).filter(|path| path.starts_with(&roots.repository));
        let directories = [&*workdir].into_iter().chain(parents);
        set.sources.extend(directories.map(|path| InputSource::Lockfiles(path.to_owned())));

        let container = suite.container_of(id);
        set.add_programs(&leaf.code.text, scope, container.is_none());
        leaf.shell.iter().for_each(|shell| set.add_programs(shell, scope, container.is_none()));
        container
            .iter()
            .for_each(|container| set.add_image(&container.common, scope, ImageUse::Body));
        for level in levels {
            let test = level.test.and_then(|id| suite[id].test());
            for hook in test.iter().flat_map(|test| [&test.setup, &test.teardown]).flatten() {
                let scope = level.scope.extended(&hook.env, hook.workdir.as_ref());
                set.add_programs(&hook.code.text, scope.as_ref().unwrap_or(&level.scope), true);
            }
            let usage = match level.test == Some(id) {
                true => ImageUse::OwnService,
                false => ImageUse::RunningService(level.test),
            };
            match (test, level.test) {
                (Some(test), _) => set.add_services(&test.context, &level.scope, usage),
                (_, None) => set.add_services(&suite.document.context, &level.scope, usage),
                _ => {}
            }
        }
        Ok(set)
    }

    fn add_patterns(
        &mut self,
        base: &Path,
        texts: &[String],
        is_split: bool,
    ) -> Result<(), String> {
        let is_exclusion = |text: &&String| text.starts_with('!');
        // A list of only exclusions stays as one pattern, which matches no file.
        let has_only_exclusions = texts.iter().all(|text| is_exclusion(&text));
        for (index, text) in texts.iter().enumerate() {
            if !is_exclusion(&text) || has_only_exclusions {
                let exclusions = texts[index + 1..].iter().filter(is_exclusion);
                let texts = [text].into_iter().chain(exclusions).cloned().collect();
                let pattern = InputPattern { base: base.to_owned(), texts, is_split };
                self.sources.insert(InputSource::Pattern(pattern));
            }
            glob::check_syntax(text)?;
        }
        Ok(())
    }

    fn add_programs(&mut self, code: &Template, scope: &Scope, is_on_host: bool) {
        let names = find_program_names(&code.resolve_or_empty(scope), scope, is_on_host);
        self.sources.extend(names.into_iter().map(InputSource::Program));
    }

    fn add_services(&mut self, context: &Context, owner: &Scope, usage: ImageUse) {
        for service in context.services.values() {
            let scope = owner.extended(&service.env, service.workdir.as_ref());
            let scope = scope.as_ref().unwrap_or(owner);
            match &service.program {
                Program::Process(code) => self.add_programs(&code.text, scope, true),
                Program::Container(container) => self.add_image(&container.common, scope, usage),
            }
        }
    }

    fn add_image(&mut self, container: &Container, scope: &Scope, usage: ImageUse) {
        let name = container.image.resolve_or_empty(scope).trim().to_owned();
        let is_always_pulled = container.pull == Some(Pull::Always);
        self.images.insert(InputImage { name, usage, is_always_pulled });
    }
}

impl InputSource {
    /// Calls `visit`, from several threads, for each file and, in a directory tree, each symlink.
    pub fn visit(&self, visit: &(dyn Fn(&WalkEntry) + Sync)) -> io::Result<()> {
        match self {
            Self::Pattern(pattern) => {
                pattern.compile().map_err(io::Error::other)?.visit_with_symlinks(visit)?;
            }
            Self::Lockfiles(directory) => {
                for entry in fs::read_dir(directory).into_iter().flatten() {
                    let name = entry?.file_name();
                    if LOCKFILE_NAMES.iter().any(|lockfile| name == *lockfile) {
                        let path = directory.join(name);
                        visit_path(&path, directory, fs::metadata(&path), visit);
                    }
                }
            }
            Self::Program(name) => {
                for path in name.resolve() {
                    let base = name.directory().unwrap_or("".as_ref());
                    visit_path(&path, base, fs::metadata(&path), visit);
                }
            }
            Self::Project(directory) => visit_project(directory, visit)?,
        }
        Ok(())
    }

    /// Whether this is an entry of `inputs`, which must match a file.
    pub fn as_declared(&self) -> Option<&InputPattern> {
        match self {
            Self::Pattern(pattern) if !pattern.is_split => Some(pattern),
            _ => None,
        }
    }
}

impl fmt::Display for InputSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pattern(pattern) => write!(formatter, "a file of `{}`", pattern.text()),
            Self::Lockfiles(directory) => {
                write!(formatter, "a lockfile or manifest in {}", directory.display())
            }
            Self::Program(name) => write!(formatter, "the file `{}`", name.word),
            Self::Project(_) => formatter.write_str("a file of the project"),
        }
    }
}

fn visit_project(directory: &Path, visit: &(dyn Fn(&WalkEntry) + Sync)) -> io::Result<()> {
    let mut walk = WalkBuilder::new(directory);
    walk.hidden(false).ignore(false).require_git(false);
    walk.filter_entry(|entry| ![".git", ".testfile"].iter().any(|name| entry.file_name() == *name));
    // Git also tracks files that its ignore rules match, if they were added by force.
    let mut paths: IndexSet<_> = git::tracked(directory).into_iter().collect();
    for entry in walk.build() {
        paths.insert(entry.map_err(io::Error::other)?.into_path());
    }
    for path in &paths {
        let metadata = fs::symlink_metadata(path);
        if metadata.as_ref().is_ok_and(fs::Metadata::is_symlink) {
            visit_path(path, directory, fs::metadata(path), visit);
        }
        visit_path(path, directory, metadata, visit);
    }
    Ok(())
}

/// Visits `path` under its name relative to `base`, if it is a file or a symlink.
fn visit_path(
    path: &Path,
    base: &Path,
    metadata: io::Result<fs::Metadata>,
    visit: &(dyn Fn(&WalkEntry) + Sync),
) {
    if let Ok(metadata) = metadata
        && (metadata.is_file() || metadata.is_symlink())
        && let Some((directory, file_name)) = path.parent().zip(path.file_name())
    {
        let relative = text::to_slash_path(directory.trim_prefix(base));
        let prefix = if relative.is_empty() { relative } else { relative + "/" };
        visit(&WalkEntry::new(directory, &prefix, file_name, &metadata));
    }
}

fn canonicalize_existing(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

/// A line for each pattern in the `inputs` of `suite` that matches no file now.
pub fn describe_unmatched_patterns(suite: &Suite, host: &Host) -> Vec<String> {
    let roots = ProjectRoots::find(suite);
    let mut checked = HashSet::new();
    let mut lines = Vec::new();
    let check_leaf = |id: TestId, levels: &[Level]| {
        let levels: Vec<_> = levels.iter().rev().collect();
        let sources = InputSet::new(suite, &roots, id, &levels).map_or_default(|set| set.sources);
        for pattern in sources.iter().filter_map(InputSource::as_declared) {
            let is_unmatched =
                |globs: Globs| globs.find(|_| ()).is_ok_and(|files| files.is_empty());
            if checked.insert(pattern.clone()) && pattern.compile().is_ok_and(is_unmatched) {
                lines.push(format!(
                    "{}: the input pattern `{}` matches no file; until it does, the test always runs",
                    suite[id].path,
                    pattern.text()
                ));
            }
        }
    };
    let is_cacheable = |id: TestId| suite[id].has_inputs() || !suite[id].kind.is_leaf();
    preview::walk(suite, host, is_cacheable, check_leaf);
    lines
}
