//! How a step talks to the runner: workflow commands on stdout, and the files that it appends to.

use std::cell::RefCell;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::Path;

use crate::terminal::std_stream::StdStream;

/// Keeps the runner from reading anything that we print as a command, until `release`.
/// Neither indenting nor a prefix would: `##[error]` counts anywhere in a line.
pub struct Commands {
    token: String,
    held: RefCell<String>,
}

impl Commands {
    pub fn new() -> Self {
        Self { token: unguessable(), held: RefCell::default() }
    }

    pub fn suspend(&self) {
        // The runner reads the two streams independently, so one could overtake the markers.
        StdStream::join_streams();
        StdStream::stdout().write(format!("::stop-commands::{}\n", self.token).as_bytes());
    }

    /// `level` is `error`, `warning` or `notice`.
    pub fn annotate(&self, level: &str, properties: &[(&str, String)], message: &str) {
        let property = |(key, value): &(&str, String)| {
            format!("{key}={}", escape(value).replace(':', "%3A").replace(',', "%2C"))
        };
        let properties = properties.iter().map(property).collect::<Vec<_>>().join(",");
        let line = format!("::{level} {properties}::{}\n", escape(message));
        self.held.borrow_mut().push_str(&line);
    }

    pub fn release(&self) {
        // A report on stdout may have left a line unfinished.
        StdStream::stdout().write(format!("\n::{}::\n{}", self.token, self.held.take()).as_bytes());
    }
}

fn escape(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

/// The standard library takes its hash keys from the system's source of randomness.
fn unguessable() -> String {
    let keys = RandomState::new();
    format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1))
}

pub fn append(file: &Path, text: &str) -> io::Result<()> {
    File::options().create(true).append(true).open(file)?.write_all(text.as_bytes())
}

/// An entry of `GITHUB_OUTPUT` or `GITHUB_STATE`. Of several with one name, the last counts.
pub fn assignment(name: &str, value: &str) -> String {
    if value.contains(['\r', '\n']) {
        let delimiter = unguessable();
        format!("{name}<<{delimiter}\n{value}\n{delimiter}\n")
    } else {
        format!("{name}={value}\n")
    }
}
