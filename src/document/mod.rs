//! From text to a checked document. Nothing here starts a process.

pub mod condition;
mod decode;
mod diagnostic;
mod digest;
pub mod env_file;
mod expand;
mod keys;
pub mod model;
mod node;
pub mod overrides;
pub mod schema;
pub mod template;
pub mod untyped_yaml;
mod yaml;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use decode::log_pattern;
pub use decode::values::parse_duration;
use diagnostic::Source;
pub use diagnostic::{LoadError, LoadResult};
use expand::Expander;
use model::Document;
use node::Node;
use overrides::Override;

use crate::text;

pub const FILE_NAMES: [&str; 3] = ["Testfile", "testfile.yaml", "testfile.yml"];
pub const MAX_TESTS: usize = 100_000;
const MAX_FILE_MIB: u64 = 16;
pub const MAX_DEPTH: usize = 100;
const MAX_INCLUDE_DEPTH: usize = 32;

/// The absolute path of the Testfile that `path` is or holds.
pub fn locate(path: &Path) -> LoadResult<PathBuf> {
    let unreadable = |error| LoadError::new(format!("cannot read {}: {error}", path.display()));
    let absolute = path_clean::clean(std::path::absolute(path).map_err(unreadable)?);
    if !fs::metadata(&absolute).map_err(unreadable)?.is_dir() {
        return Ok(absolute);
    }
    FILE_NAMES.iter().map(|name| absolute.join(name)).find(|file| file.is_file()).ok_or_else(|| {
        let entries = fs::read_dir(&absolute).into_iter().flatten().flatten();
        let names: Vec<_> = entries
            .filter(|entry| entry.path().is_file())
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        let similar =
            names.iter().map(String::as_str).filter(|name| name.to_lowercase().contains("file"));
        let hint = text::nearest("testfile", similar)
            .map(|name| format!("; should `{name}` be named `Testfile`?"));
        LoadError::new(format!(
            "no {} in {}{}",
            FILE_NAMES.join(", "),
            absolute.display(),
            hint.unwrap_or_default()
        ))
    })
}

pub fn load(file: &Path, overrides: &[Override]) -> LoadResult<Document> {
    let (written, mut included) = (read(file)?, Vec::new());
    let mut node = Expander::default().outermost(file, &written, &mut included)?;
    let mut document = decode::document(&node)?;
    if !overrides.is_empty() {
        for setting in overrides {
            setting.apply(&mut node)?;
        }
        document = decode::document(&Expander::default().outermost(file, &node, &mut included)?)?;
    }
    Ok(Document { digest: digest::of(&written, &included, overrides), ..document })
}

fn read(path: &Path) -> LoadResult<Node> {
    let text = text::read_file(path, MAX_FILE_MIB)
        .map_err(|error| LoadError::new(format!("cannot read {}: {error}", path.display())))?;
    // Errors count lines by `\n`.
    let text = text::with_newlines(&text);
    yaml::parse(&Arc::new(Source::File { path: path.to_owned(), text: text.to_string() }), &text)
}
