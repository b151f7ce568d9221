//! Searches a service's output as it comes, at a cost that is linear in its length.

use std::cell::{Cell, RefCell};

use fancy_regex::Regex;

use crate::document::log_pattern;
use crate::document::model::LogStream;
use crate::process::Stream;

/// How far back a match may begin.
const WINDOW: usize = 64 << 10;

pub struct LogProbe {
    pub pattern: String,
    regex: Regex,
    stream: LogStream,
    recent: RefCell<Vec<u8>>,
    unsearched: Cell<usize>,
    has_matched: Cell<bool>,
}

impl LogProbe {
    pub fn new(pattern: String, stream: LogStream) -> Result<Self, String> {
        let regex = log_pattern(&pattern)?;
        Ok(Self {
            pattern,
            regex,
            stream,
            recent: RefCell::default(),
            unsearched: 0.into(),
            has_matched: false.into(),
        })
    }

    pub fn read(&self, stream: Stream, bytes: &[u8]) {
        let is_other = matches!(
            (self.stream, stream),
            (LogStream::Stdout, Stream::Stderr) | (LogStream::Stderr, Stream::Stdout)
        );
        if is_other || self.has_matched.get() {
            return;
        }
        self.recent.borrow_mut().extend_from_slice(bytes);
        self.unsearched.set(self.unsearched.get() + bytes.len());
        if self.unsearched.get() >= WINDOW {
            self.matches();
        }
    }

    pub fn matches(&self) -> bool {
        if self.unsearched.take() > 0 {
            let mut recent = self.recent.borrow_mut();
            self.has_matched
                .set(self.regex.is_match(&*String::from_utf8_lossy(&recent)).unwrap_or(false));
            if let Some(excess) = recent.len().checked_sub(WINDOW) {
                // From the start of a line where there is one near, so that `^` stays true.
                let near = excess.saturating_sub(WINDOW);
                let start = memchr::memrchr(b'\n', &recent[near..excess])
                    .map_or(near, |newline| near + newline + 1);
                recent.drain(..start);
            }
        }
        self.has_matched.get()
    }
}
