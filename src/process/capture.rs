//! Turns the bytes of one output stream into masked UTF-8 lines, in bounded memory.

use std::borrow::Cow;

use crate::secrets::masker::Masker;

/// A longer line is passed on in pieces.
const MAX_WHOLE_LINE_LEN: usize = 256 << 10;

#[derive(Default)]
pub struct Capture {
    pending: Vec<u8>,
    carried: usize,
    is_mid_line: bool,
}

impl Capture {
    /// Takes more output and gives the text that is ready, which may be none.
    pub fn feed(&mut self, bytes: &[u8], masker: &Masker) -> String {
        self.pending.extend_from_slice(bytes);
        let is_overlong = self.pending.len() > MAX_WHOLE_LINE_LEN;
        if !is_overlong && memchr::memchr(b'\n', bytes).is_none() {
            return String::new();
        }
        let settled = masker.settled(&self.pending);
        let cut = match memchr::memrchr(b'\n', &self.pending[..settled]) {
            Some(newline) => newline + 1,
            None if is_overlong => self.last_character_start(settled),
            None => 0,
        };
        self.take(cut, masker)
    }

    /// Ends the current line while the stream stays open, but keeps the start of a secret back.
    /// The rest of that line stays too, since almost any last character could start some form.
    pub fn pause(&mut self, masker: &Masker) -> String {
        let mut cut = masker.settled(&self.pending);
        if cut < self.pending.len() {
            cut = memchr::memrchr(b'\n', &self.pending[..cut]).map_or(0, |newline| newline + 1);
        }
        self.end_line(cut, masker)
    }

    pub fn finish(&mut self, masker: &Masker) -> String {
        self.end_line(self.pending.len(), masker)
    }

    fn end_line(&mut self, cut: usize, masker: &Masker) -> String {
        let mut text = self.take(cut, masker);
        if std::mem::take(&mut self.is_mid_line) {
            text.push('\n');
        }
        text
    }

    /// Cutting here splits neither a character nor a CRLF.
    fn last_character_start(&self, end: usize) -> usize {
        let is_start = |&at: &usize| self.pending[at] & 0xC0 != 0x80;
        (end.saturating_sub(4)..end).rfind(is_start).unwrap_or(end)
    }

    fn take(&mut self, cut: usize, masker: &Masker) -> String {
        if cut == 0 {
            return String::new();
        }
        let masked = masker.prefix(&self.pending, cut, &mut self.carried);
        let text = simdutf8::basic::from_utf8(&masked)
            .map_or_else(|_| String::from_utf8_lossy(&masked), Cow::Borrowed);
        let text = if memchr::memchr(b'\r', text.as_bytes()).is_some() {
            text.replace("\r\n", "\n")
        } else {
            text.into_owned()
        };
        self.is_mid_line = !text.ends_with('\n');
        self.pending.drain(..cut);
        text
    }
}
