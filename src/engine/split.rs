//! Hands a body the files of its `split`: as words of the command, and as a list in a file.

use std::fs;
use std::path::Path;

use super::Engine;
use crate::document::model::Leaf;
use crate::fs::glob;
use crate::plan::scope::{FILES_VARIABLE, Scope};
use crate::plan::split;
use crate::plan::suite::TestId;
use crate::text;

/// They all read a backslash as taking the next character literally.
const SHELLS_THAT_ESCAPE: [&str; 8] = ["sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "zsh"];

impl Engine {
    /// Once per `split`, before its first part starts: parts may write matching files themselves.
    pub(super) fn check_split_files(&self, leaf: TestId, scope: &Scope) -> Result<(), String> {
        let Some(test) = self.suite.split_of(leaf) else { return Ok(()) };
        let check = || split::check_no_new_files(&self.suite, &self.selection, test, scope);
        self.checked_splits.borrow_mut().entry(test).or_insert_with(check).clone()
    }

    /// The scope of a body that has files; nothing for any other.
    pub(super) fn with_files(
        &self,
        id: TestId,
        leaf: &Leaf,
        scope: &Scope,
    ) -> Result<Option<Scope>, String> {
        let Some(files) = self.selection.files.get(&id) else { return Ok(None) };
        let project = split::root(&self.suite, &scope.workdir);
        let names: Vec<_> = files.iter().map(|file| argument(&project, file, scope)).collect();
        let directory = &self.settings.host.junit_directory;
        let list = directory.join(format!("files-{id}.txt"));
        fs::create_dir_all(directory)
            .and_then(|()| fs::write(&list, names.join("\n") + "\n"))
            .map_err(|error| format!("cannot write {}: {error}", list.display()))?;

        let shell = leaf.shell.as_ref().map(|shell| shell.resolve(scope)).transpose()?;
        if let Some(shell) = shell.filter(|shell| !can_escape(shell))
            && leaf.code.text.mentions_scope("split")
            && let Some(name) = names.iter().find(|name| !name.chars().all(is_plain))
        {
            return Err(format!(
                "the name `{name}` cannot be quoted for `{shell}`; read ${FILES_VARIABLE} instead"
            ));
        }
        let mut scope = scope.clone();
        scope.env.set(FILES_VARIABLE, text::to_slash_path(&list));
        scope.split_files =
            Some(names.iter().map(|name| escaped(name)).collect::<Vec<_>>().join(" "));
        Ok(Some(scope))
    }
}

/// From the working directory, and not to be taken for an option or a file of arguments.
fn argument(project: &Path, file: &str, scope: &Scope) -> String {
    let name = text::to_slash_path(&glob::relative(
        &scope.workdir,
        &path_clean::clean(project.join(file)),
    ));
    if name.starts_with(['-', '+', '@']) { format!("./{name}") } else { name }
}

fn can_escape(shell: &str) -> bool {
    let program = Path::new(shell.split_whitespace().next().unwrap_or_default());
    program.file_stem().is_some_and(|name| SHELLS_THAT_ESCAPE.iter().any(|known| name == *known))
}

fn is_plain(c: char) -> bool {
    c.is_alphanumeric() || "_-./".contains(c)
}

/// Backslashes rather than quotes, so that a name runs nothing even inside double quotes.
fn escaped(name: &str) -> String {
    let needs_escape = |c: char| c.is_ascii() && !is_plain(c);
    name.chars().flat_map(|c| needs_escape(c).then_some('\\').into_iter().chain([c])).collect()
}
