//! `--json [FILE]`, which most commands have.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::view::output::{print, stream, stream_to_file};

#[derive(Debug, Default, clap::Args)]
pub struct JsonFlag {
    /// Print JSON, or write it to FILE
    #[arg(long, value_name = "FILE")]
    json: Option<Option<PathBuf>>,
}

impl JsonFlag {
    pub fn is_set(&self) -> bool {
        self.json.is_some()
    }

    pub fn write(&self, value: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string_pretty(value)? + "\n";
        self.stream(|out| Ok(out.write_all(text.as_bytes())?))
    }

    /// The value as JSON if that is asked for, else as text.
    pub fn or_text<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        if self.is_set() { self.write(value) } else { print(&text(value)) }
    }

    /// For JSON that is too large to hold.
    pub fn stream(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let Some(Some(file)) = &self.json else { return stream(write) };
        stream_to_file(file, write).with_context(|| format!("cannot write {}", file.display()))
    }
}
