//! Takes the terminal over, and gives it back: on return, on a panic and on a signal.

use std::io::{self, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{DisableMouseCapture, EnableMouseCapture};
use ratatui::crossterm::{cursor, execute};

use crate::process::Interrupts;

pub struct Screen {
    pub terminal: DefaultTerminal,
}

impl Screen {
    pub fn enter() -> Result<Self> {
        leave_on_signal()?;
        // This also sets a panic hook, which leaves the screen before the message is printed.
        let screen = Self { terminal: ratatui::try_init().inspect_err(|_| restore())? };
        execute!(io::stdout(), EnableMouseCapture)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore();
    }
}

fn restore() {
    let _ = execute!(io::stdout(), DisableMouseCapture, cursor::Show);
    let _ = ratatui::try_restore();
}

/// From a thread of its own: once the terminal has hung up, a wait for keys never returns.
fn leave_on_signal() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut interrupts = runtime.block_on(async { Interrupts::listen() })?;
    std::thread::spawn(move || {
        runtime.block_on(interrupts.next());
        let _no_more_frames = io::stdout().lock();
        restore();
        std::process::exit(0);
    });
    Ok(())
}

/// By OSC 52, which also works over SSH.
pub fn copy(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text))?;
    out.flush()
}
