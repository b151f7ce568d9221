//! All logs of a run, end to end under headings. Only one file is open at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use crate::store::run::Run;
use crate::text;

/// Early runs of the TypeScript runner have it in one file.
const WHOLE_LOG: &str = "output.log";

pub struct Transcript {
    current: Box<dyn Read + Send>,
    pending: VecDeque<(String, PathBuf)>,
}

impl Transcript {
    pub fn of(run: &Run) -> Self {
        let section = |title: String, log: &Option<String>| {
            Some((format!("=== {} ===\n", text::one_line(&title)), run.file(log.as_ref()?)?))
        };
        let tests = run.record.tests.iter().filter_map(|test| {
            let duration = test.duration_ms.map_or_default(|ms| format!(", {ms}ms"));
            section(format!("{} ({}{duration})", test.path, test.status.name()), &test.log)
        });
        let services = run.record.services.iter().filter_map(|service| {
            let status = service.status.as_deref().unwrap_or("unknown");
            section(format!("service {} ({status})", service.name), &service.log)
        });
        let pending = match run.file(WHOLE_LOG) {
            Some(whole) => [(String::new(), whole)].into(),
            None => tests.chain(services).collect(),
        };
        Self { current: Box::new(io::empty()), pending }
    }

    /// Before anything is read: whether the run has no log at all.
    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }
}

impl Read for Transcript {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let Some((heading, log)) = self.pending.pop_front() else { return Ok(0) };
            self.current = Box::new(Cursor::new(heading).chain(File::open(log)?));
        }
    }
}
