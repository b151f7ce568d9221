//! Which runs each downloaded artifact held, since its name does not tell.
//!
//! It only saves downloads: an entry counts while the history has all of its runs.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use crate::store::history::History;

pub struct SyncIndex {
    file: PathBuf,
    runs_by_address: HashMap<String, Vec<String>>,
}

impl SyncIndex {
    pub fn read(history: &History) -> Self {
        let file = history.directory.join("synced.jsonl");
        let text = fs::read_to_string(&file).unwrap_or_default();
        let entries = text.lines().filter_map(|line| serde_json::from_str(line).ok());
        Self { runs_by_address: entries.collect::<HashMap<_, _>>(), file }
    }

    pub fn runs_of(&self, address: &str) -> Option<&Vec<String>> {
        self.runs_by_address.get(address)
    }

    /// One appending write, so that several syncs can share the file.
    pub fn note(&self, address: &str, ids: &[&str]) {
        let line = format!("{}\n", serde_json::json!([address, ids]));
        let file = File::options().append(true).create(true).open(&self.file);
        let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
    }
}
