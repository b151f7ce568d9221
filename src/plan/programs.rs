//! The executables and other files that shell code names.
//!
//! Every word is a candidate, not only the first of each command: wrappers such as `env`,
//! `timeout` and `xargs` take a program as an argument, and an extra input only costs a cache miss.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scope::{FILES_VARIABLE, JUNIT_VARIABLE, Scope};
use crate::fs::file_stat::FileStat;
use crate::git;

/// Linux reads no more of a `#!` line.
const MAX_SHEBANG_LEN: u64 = 256;

/// A word of a command, with what is needed to resolve it to files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ProgramName {
    pub word: String,
    /// The directory that `word` is relative to; `None` if it is searched in `search_path`.
    directory: Option<PathBuf>,
    /// The absolute entries of `PATH`; empty for code that runs in a container.
    search_path: Arc<[PathBuf]>,
}

/// The candidates in `code`, which runs in `scope` and, unless `is_on_host`, in a container.
pub fn find_program_names(code: &str, scope: &Scope, is_on_host: bool) -> Vec<ProgramName> {
    let search_path = scope.env.get("PATH").filter(|_| is_on_host);
    let search_path: Arc<[PathBuf]> = (search_path.into_iter().flat_map(std::env::split_paths))
        .map(|entry| scope.workdir.join(entry))
        .collect();
    let mut names = Vec::new();
    let mut directories = vec![scope.workdir.clone()];
    for command in code.split(['\n', ';', '&', '|', '(', ')', '`']) {
        let mut previous = "";
        for word in command.split_whitespace().take_while(|word| !word.starts_with('#')) {
            let previous = std::mem::replace(&mut previous, word);
            // Of `--config=FILE`, `NAME=FILE` and `<FILE`, the file.
            let operand = word.rsplit(['=', '<']).next().unwrap_or(word).replace(['"', '\''], "");
            let is_output = word.contains('>') || previous.ends_with('>') || previous == "tee";
            let Some(operand) = expand_variable(&operand, scope)
                .filter(|operand| !(is_output || operand.is_empty() || operand.starts_with('-')))
            else {
                continue;
            };
            if previous == "cd" {
                directories.extend(directories.last().map(|current| current.join(&operand)));
                continue;
            }
            // Any earlier `cd` may have been undone by the end of a subshell.
            let is_searched = is_on_host && !operand.contains(std::path::is_separator);
            for directory in
                directories.iter().cloned().map(Some).chain(is_searched.then_some(None))
            {
                let (word, search_path) = (operand.clone(), search_path.clone());
                names.push(ProgramName { word, directory, search_path });
            }
        }
    }
    names
}

/// Expands a leading `$NAME` or `${NAME}`. `None` if `word` has any other expansion, or refers to
/// a file that the runner creates for the test.
fn expand_variable(word: &str, scope: &Scope) -> Option<String> {
    let (head, tail) = word.split_at(word.find('/').unwrap_or(word.len()));
    let head = match head.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) {
        None => head,
        Some("PWD") => ".",
        Some(JUNIT_VARIABLE | FILES_VARIABLE) => return None,
        Some(name) => scope.env.get(name)?,
    };
    Some([head, tail].concat()).filter(|word| !word.contains(['$', '*', '?', '{']))
}

impl ProgramName {
    /// Every path at which a file would change what the word refers to.
    pub fn list_candidates(&self) -> Vec<PathBuf> {
        let directories = match &self.directory {
            Some(directory) => std::slice::from_ref(directory),
            None => &self.search_path,
        };
        directories.iter().map(|directory| directory.join(&self.word)).collect()
    }

    pub fn directory(&self) -> Option<&Path> {
        self.directory.as_deref()
    }

    /// For a file that changed while the command ran: whether the command is its likely writer,
    /// as of a report, rather than someone who edits a source.
    pub fn is_output(&self) -> bool {
        let Some(path) = self.directory().map(|directory| directory.join(&self.word)) else {
            return false;
        };
        git::is_tracked(&path)
            .map_or_else(|| find_executable(path).is_none(), |is_tracked| !is_tracked)
    }

    /// The file that the word refers to, if any, and the interpreter of its `#!` line.
    pub fn resolve(&self) -> Vec<PathBuf> {
        let file =
            self.list_candidates().into_iter().find_map(|path| match self.directory.is_some() {
                true if path.is_file() => Some(path),
                _ => find_executable(path),
            });
        let interpreter = file.as_deref().and_then(|file| self.find_interpreter(file));
        file.into_iter().chain(interpreter).collect()
    }

    fn find_interpreter(&self, script: &Path) -> Option<PathBuf> {
        let mut head = Vec::new();
        File::open(script).ok()?.take(MAX_SHEBANG_LEN).read_to_end(&mut head).ok()?;
        let head = String::from_utf8_lossy(head.strip_prefix(b"#!")?);
        let mut words = head.lines().next()?.split_whitespace();
        let name = words.find(|word| {
            !(word.ends_with("/env") || word.starts_with('-') || word.contains('='))
        })?;
        // Joining keeps an absolute `name`.
        self.search_path.iter().find_map(|directory| find_executable(directory.join(name)))
    }
}

fn find_executable(path: PathBuf) -> Option<PathBuf> {
    if cfg!(windows) {
        // `sh` runs a file of any name; `which` adds the extensions of `PATHEXT`.
        return which::which(&path).ok().or_else(|| path.is_file().then_some(path));
    }
    let metadata = fs::metadata(&path).ok()?;
    (metadata.is_file() && FileStat::of(&metadata).is_executable).then_some(path)
}
