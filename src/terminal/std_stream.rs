//! The process's own stdout and stderr.

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::style::Palette;

static IS_JOINED: AtomicBool = AtomicBool::new(false);

/// After its first error it takes no more.
pub struct StdStream {
    pub term: console::Term,
    pub is_terminal: bool,
    error: Option<io::Error>,
}

impl StdStream {
    pub fn stdout() -> Self {
        Self { term: console::Term::stdout(), is_terminal: io::stdout().is_terminal(), error: None }
    }

    /// From now on, what is meant for stderr goes to stdout, and so keeps its order.
    pub fn join_streams() {
        IS_JOINED.store(true, Ordering::Relaxed);
    }

    pub fn stderr() -> Self {
        if IS_JOINED.load(Ordering::Relaxed) {
            return Self::stdout();
        }
        Self { term: console::Term::stderr(), is_terminal: io::stderr().is_terminal(), error: None }
    }

    pub fn palette(&self) -> Palette {
        Palette::for_stream(self.is_terminal)
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.error.is_some() || bytes.is_empty() {
            return;
        }
        let written = match self.term.target() {
            console::TermTarget::Stdout => write_fully(&mut io::stdout().lock(), bytes),
            _ => write_fully(&mut io::stderr().lock(), bytes),
        };
        self.error = written.err();
    }

    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub fn into_result(self) -> io::Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}

/// A parent such as Node.js may have left the stream non-blocking.
fn write_fully(out: &mut impl Write, mut bytes: &[u8]) -> io::Result<()> {
    loop {
        let step =
            if bytes.is_empty() { out.flush().map(|()| None) } else { out.write(bytes).map(Some) };
        match step {
            Ok(None) => return Ok(()),
            Ok(Some(0)) => return Err(ErrorKind::WriteZero.into()),
            Ok(Some(written)) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(1))
            }
            Err(error) => return Err(error),
        }
    }
}
