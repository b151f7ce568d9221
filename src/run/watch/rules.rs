//! Which files count: what git ignores and what runs are known to write does not.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ignore::{IncrementalIgnore, WalkBuilder};

use crate::document::model::Context;
use crate::fs::glob::{Globs, Purpose};
use crate::plan::preview;
use crate::plan::suite::ROOT;
use crate::run::load::LoadedSuite;

const TOOL_DIRECTORIES: [&str; 6] =
    [".git", ".hg", ".jj", ".testfile", "node_modules", "__pycache__"];

/// Cheap enough for every event. Outside the root, only named files are watched at all.
pub fn is_of_interest(root: &Path, path: &Path) -> bool {
    let inner = path.strip_prefix(root).unwrap_or("".as_ref());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    !(inner.iter().any(|part| TOOL_DIRECTORIES.iter().any(|known| part == *known))
        || is_scratch(&name))
}

/// What editors write while one types, and around a save.
fn is_scratch(name: &str) -> bool {
    let is_vim_swap = name.starts_with('.')
        && [".swp", ".swo", ".swn", ".swx", ".kate-swp"].iter().any(|end| name.ends_with(end));
    let is_emacs = name.starts_with(".#") || name.starts_with('#') && name.ends_with('#');
    is_vim_swap || is_emacs || name.ends_with('~') || name == ".DS_Store"
}

/// Without a repository, the project's own `.gitignore` files still count.
pub fn git_rules(root: &Path) -> IncrementalIgnore {
    let is_in_git = root.ancestors().any(|outer| outer.join(".git").exists());
    let mut rules = WalkBuilder::new(root);
    rules.hidden(false).ignore(false).require_git(is_in_git).parents(is_in_git).current_dir(root);
    rules.build_matchers().remove(0)
}

/// The path as events name it, whether or not the file is there.
pub fn real(path: &Path) -> PathBuf {
    match (dunce::canonicalize(path), path.parent().zip(path.file_name())) {
        (Ok(real), _) => real,
        (_, Some((directory, name))) => real(directory).join(name),
        _ => path.to_owned(),
    }
}

/// What the suite says about files.
pub struct Mentions {
    /// Its Testfiles and env files.
    pub definitions: HashSet<PathBuf>,
    pub artifacts: Vec<Globs>,
}

impl Mentions {
    pub fn of(loaded: &LoadedSuite) -> Self {
        let suite = &loaded.suite;
        let testfiles: HashSet<_> =
            suite.nodes().iter().filter_map(|node| node.written.span.file()).collect();
        let mut definitions: HashSet<_> = testfiles.into_iter().map(Path::to_owned).collect();

        // As written too, since an env file that is missing or broken keeps a scope from resolving.
        let mut add_env_files = |directory: &Path, context: &Context| {
            let files = context.env_files.iter().filter(|file| file.is_constant());
            definitions
                .extend(files.map(|file| path_clean::clean(directory.join(file.as_written()))));
        };
        add_env_files(suite.project_directory(), &suite.document.context);
        let mut directories: Vec<PathBuf> = Vec::new();
        let mut is_wanted = vec![false; suite.nodes().len()];
        for (id, node) in suite.nodes().iter().enumerate() {
            let outer =
                node.parent.map_or(suite.project_directory(), |parent| &directories[parent]);
            let own = node.test().and_then(|test| test.workdir.as_ref());
            directories.push(outer.join(own.map_or("", |workdir| workdir.as_written())));
            if let Some(test) = node.test() {
                add_env_files(&directories[id], &test.context);
                if !(test.artifacts.is_empty() && test.context.env_files.is_empty()) {
                    suite.lineage(id).for_each(|id| is_wanted[id] = true);
                }
            }
        }

        let mut patterns = HashSet::new();
        preview::walk(
            suite,
            &loaded.host,
            |id| id == ROOT || is_wanted[id],
            |id, levels| {
                definitions.extend(levels.iter().flat_map(|level| level.scope.env_files.clone()));
                if let Some((test, level)) = suite[id].test().zip(levels.last())
                    && let Ok(texts) = level.scope.resolve_all(&test.artifacts)
                    && !texts.is_empty()
                {
                    patterns.insert((level.scope.workdir.clone(), texts));
                }
            },
        );
        let globs = |(directory, texts): &(PathBuf, Vec<String>)| {
            Globs::new(&real(directory), texts, Purpose::Files).ok()
        };
        Self { definitions, artifacts: patterns.iter().filter_map(globs).collect() }
    }
}
