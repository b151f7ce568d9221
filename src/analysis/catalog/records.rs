//! Whole records as JSON, kept once they were asked for: reading YAML is many times slower.

use std::io::Write;

use anyhow::Result;

use super::{Catalog, Summary};

/// Of a record inside the list.
const NEW_LINE: &str = "\n    ";

impl Catalog {
    /// Writes `{"runs": [Record]}`, indented, holding only a few records at a time.
    pub fn write_records(&self, runs: &[&Summary], out: &mut dyn Write) -> Result<()> {
        out.write_all(b"{\n  \"runs\": [")?;
        let mut is_empty = true;
        let ids: Vec<_> = runs.iter().map(|run| run.id.as_str()).collect();
        let read = |id: &str| Some(self.history.json(id)?.replace('\n', NEW_LINE));
        // A run that has gone meanwhile is left out.
        for record in self.history.read_each(&ids, read)?.flatten() {
            write!(out, "{}{NEW_LINE}{record}", if is_empty { "" } else { "," })?;
            is_empty = false;
        }
        writeln!(out, "{}]\n}}", if is_empty { "" } else { "\n  " })?;
        Ok(out.flush()?)
    }
}
