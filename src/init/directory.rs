//! The project's folders and files, as the importers read them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

use crate::document::untyped_yaml;
use crate::fs::glob;
use crate::text;

const MAX_SOURCE_MIB: u64 = 16;
/// Folders whose manifests are not the project's own.
#[rustfmt::skip]
const FOREIGN: [&str; 14] = [
    "build", "dist", "doc", "docs", "example", "examples", "fixtures", "node_modules", "out",
    "target", "testdata", "third_party", "vendor", "venv",
];

#[derive(Clone)]
pub struct Directory<'a> {
    root: &'a Path,
    /// From the project's folder, with `/`; empty for that folder itself.
    pub relative: String,
}

pub struct Source<'a> {
    pub directory: Directory<'a>,
    pub name: String,
    /// The user asked for this file, so less of it is left out.
    pub is_named: bool,
}

impl<'a> Directory<'a> {
    pub fn top(root: &'a Path) -> Self {
        Self { root, relative: String::new() }
    }

    pub fn project(&self) -> Self {
        Self::top(self.root)
    }

    pub fn is_top(&self) -> bool {
        self.relative.is_empty()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        path_clean::clean(self.root.join(&self.relative).join(name))
    }

    /// How the Testfile would name a file of this folder.
    pub fn label(&self, name: &str) -> String {
        text::to_slash_path(&glob::relative(self.root, &self.path(name)))
    }

    pub fn below(&self, name: &str) -> Self {
        Self { root: self.root, relative: self.label(name) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn first<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.path(name).is_file())
    }

    /// Sorted.
    pub fn entries(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path("")).into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    pub fn subprojects(&self) -> Vec<Self> {
        let is_own = |name: &&String| !name.starts_with('.') && !FOREIGN.contains(&name.as_str());
        self.entries().iter().filter(is_own).map(|name| self.below(name)).collect()
    }

    /// For a file that only gives hints: empty if it cannot be read.
    pub fn hint(&self, name: &str) -> String {
        self.source(name).text().unwrap_or_default()
    }

    pub fn source(&self, name: &str) -> Source<'a> {
        Source { directory: self.clone(), name: name.to_owned(), is_named: false }
    }

    pub fn named_source(&self, path: &Path) -> Source<'a> {
        let directory = self.below(&path.parent().unwrap_or(path).to_string_lossy());
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Source { directory, name, is_named: true }
    }
}

impl Source<'_> {
    pub fn label(&self) -> String {
        self.directory.label(&self.name)
    }

    /// With `\n` between lines.
    pub fn text(&self) -> Result<String> {
        let path = self.directory.path(&self.name);
        ensure!(fs::metadata(&path)?.is_file(), "it is not a file");
        let text = text::read_file(&path, MAX_SOURCE_MIB)?;
        ensure!(!text.contains('\0'), "it is not UTF-8 text");
        Ok(text::with_newlines(&text).into_owned())
    }

    pub fn json(&self) -> Result<Value> {
        let value: Value = serde_json::from_str(&self.text()?).context("invalid JSON")?;
        ensure!(value.is_object(), "it is not a JSON object");
        Ok(value)
    }

    pub fn toml(&self) -> Result<Value> {
        let text = self.text()?;
        toml::from_str(&text).map_err(|error| {
            let before = &text[..text.floor_char_boundary(error.span().unwrap_or_default().start)];
            anyhow!("line {}: invalid TOML: {}", before.matches('\n').count() + 1, error.message())
        })
    }

    /// Scalars are strings, as they were written.
    pub fn yaml(&self) -> Result<Value> {
        untyped_yaml::parse(&self.text()?)
            .map_err(|error| anyhow!("line {}: {}", error.line().unwrap_or(1), error.message))
    }
}

/// The entries of a map; none of anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The items of a list. Any other value but null is a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        other => std::slice::from_ref(other),
    }
}

/// The strings of a list, the keys of a map, or one string.
pub fn strings(value: &Value) -> Vec<&str> {
    let keys = entries(value).map(|(key, _)| key.as_str());
    keys.chain(items(value).iter().filter_map(Value::as_str)).collect()
}

/// Of a YAML file, where `True` is one too.
pub fn is_true(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"))
}
