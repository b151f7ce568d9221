//! Finds the zip archives that a document embeds as data URLs, as Playwright's HTML report does.

use std::io::{self, Read, Write};

/// The start of the URL, followed by the base64 form of a zip archive's first three bytes.
const MARKER: &[u8] = b"data:application/zip;base64,UEsD";
const PAYLOAD_OFFSET: usize = MARKER.len() - 4;
const CHUNK_SIZE: u64 = 64 << 10;

/// Reads a document up to the next payload, where it reports the end until `copy_payload` is called.
pub struct DataUrlSplitter<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// The range of `buffer` that `read` may return.
    readable: std::ops::Range<usize>,
    is_payload_next: bool,
}

impl<'a> DataUrlSplitter<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        Self { source, buffer: Vec::new(), readable: 0..0, is_payload_next: false }
    }

    pub fn is_at_payload(&self) -> bool {
        self.is_payload_next && self.readable.is_empty()
    }

    /// Copies the base64 text at the current position.
    pub fn copy_payload(&mut self, target: &mut dyn Write) -> io::Result<()> {
        let is_base64 = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        self.is_payload_next = false;
        loop {
            let remainder = &self.buffer[self.readable.end..];
            let length = remainder.iter().take_while(is_base64).count();
            target.write_all(&remainder[..length])?;
            self.readable = self.readable.end + length..self.readable.end + length;
            if self.readable.end < self.buffer.len() || self.refill()? == 0 {
                return Ok(());
            }
        }
    }

    /// Drops the consumed bytes, and returns how many were read.
    fn refill(&mut self) -> io::Result<usize> {
        self.buffer.drain(..self.readable.end);
        self.readable = 0..0;
        self.source.take(CHUNK_SIZE).read_to_end(&mut self.buffer)
    }
}

impl Read for DataUrlSplitter<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while self.readable.is_empty() && !self.is_payload_next {
            // With many small payloads, the buffer must not grow by a chunk for each.
            let has_chunk = (self.buffer.len() - self.readable.end) as u64 >= CHUNK_SIZE;
            let is_last = !has_chunk && self.refill()? == 0;
            let start = self.readable.end;
            let marker = memchr::memmem::find(&self.buffer[start..], MARKER);
            self.is_payload_next = marker.is_some();
            self.readable = start..match marker {
                Some(offset) => start + offset + PAYLOAD_OFFSET,
                None if is_last => self.buffer.len(),
                // The end of the buffer may be the start of a marker.
                None => self.buffer.len().saturating_sub(MARKER.len()).max(start),
            };
            if is_last {
                break;
            }
        }
        let count = (&self.buffer[self.readable.clone()]).read(target)?;
        self.readable.start += count;
        Ok(count)
    }
}
