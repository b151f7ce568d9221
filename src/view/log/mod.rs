//! A log of any size, read in pieces. A place in it is a byte offset, so nothing is indexed.

mod search;
mod styles;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub use search::{Direction, Query};
pub use styles::{Span, Styler};

/// The most that a piece holds. A longer line comes as several.
const PIECE_BYTES: u64 = 128 << 10;

pub struct Log {
    file: File,
    length: u64,
}

/// The lines from offset `start` up to `end`, where the next piece starts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Piece {
    pub start: u64,
    pub end: u64,
    pub lines: Vec<Line>,
}

/// What a terminal would show of a line. The only control character left is the tab.
#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub offset: u64,
    pub spans: Vec<Span>,
}

impl Line {
    pub fn text(&self) -> String {
        self.spans.iter().map(|span| span.text.as_str()).collect()
    }
}

/// Whole lines as they are stored, or part of an overlong one.
struct Block {
    start: u64,
    bytes: Vec<u8>,
}

impl Block {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    /// Each with its offset and its newline.
    fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let ends = memchr::memchr_iter(b'\n', &self.bytes).map(|newline| newline + 1);
        let mut from = 0;
        ends.chain([self.bytes.len()]).filter_map(move |end| {
            let line = (self.start + from as u64, &self.bytes[from..end]);
            (std::mem::replace(&mut from, end) < end).then_some(line)
        })
    }
}

impl Log {
    /// The log as long as it is now; open it again to see what was added.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { length: file.metadata()?.len(), file })
    }

    /// A text of our own, to be shown as a log is.
    pub fn of_text(text: &str) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::Write::write_all(&mut file, text.as_bytes())?;
        Ok(Self { file, length: text.len() as u64 })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn tail(&self, lines: usize) -> io::Result<Piece> {
        self.before(self.length, lines)
    }

    /// Up to `lines` lines from `offset` on; fewer if they are long.
    pub fn after(&self, offset: u64, lines: usize) -> io::Result<Piece> {
        let block = self.block_after(offset)?;
        Ok(piece(block.start, block.lines().take(lines)))
    }

    /// Up to `lines` lines that end at `offset`; fewer if they are long.
    pub fn before(&self, offset: u64, lines: usize) -> io::Result<Piece> {
        let block = self.block_before(offset)?;
        let surplus = block.lines().count().saturating_sub(lines);
        let start = block.lines().nth(surplus).map_or(block.end(), |(offset, _)| offset);
        Ok(piece(start, block.lines().skip(surplus)))
    }

    /// Counted from 1. This reads everything before `offset`.
    pub fn line_number(&self, offset: u64) -> io::Result<u64> {
        let end = offset.min(self.length);
        (0..end).step_by(PIECE_BYTES as usize).try_fold(1, |number, from| {
            let bytes = self.read(from, end.min(from + PIECE_BYTES))?;
            Ok(number + memchr::memchr_iter(b'\n', &bytes).count() as u64)
        })
    }

    fn block_after(&self, offset: u64) -> io::Result<Block> {
        let start = offset.min(self.length);
        let end = self.length.min(start + PIECE_BYTES);
        let mut bytes = self.read(start, end)?;
        if end < self.length {
            let last_line = memchr::memrchr(b'\n', &bytes).map(|newline| newline + 1);
            let last_character = || bytes.iter().rposition(|&byte| starts_character(byte));
            let cut = last_line.or_else(last_character).filter(|&cut| cut > 0);
            bytes.truncate(cut.unwrap_or(bytes.len()));
        }
        Ok(Block { start, bytes })
    }

    fn block_before(&self, offset: u64) -> io::Result<Block> {
        let end = offset.min(self.length);
        let mut start = end.saturating_sub(PIECE_BYTES);
        let mut bytes = self.read(start, end)?;
        if start > 0 {
            let inner = &bytes[..bytes.len().saturating_sub(1)];
            let first_line = memchr::memchr(b'\n', inner).map(|newline| newline + 1);
            let first_character = || bytes.iter().position(|&byte| starts_character(byte));
            let cut = first_line.or_else(first_character).unwrap_or(0);
            bytes.drain(..cut);
            start += cut as u64;
        }
        Ok(Block { start, bytes })
    }

    fn read(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (end - start) as usize];
        let mut file = &self.file;
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn starts_character(byte: u8) -> bool {
    byte & 0xc0 != 0x80
}

fn piece<'a>(start: u64, stored: impl Iterator<Item = (u64, &'a [u8])>) -> Piece {
    let mut styler = Styler::default();
    let mut piece = Piece { start, end: start, lines: Vec::new() };
    for (offset, bytes) in stored {
        piece.end = offset + bytes.len() as u64;
        piece.lines.push(Line { offset, spans: styler.line(&String::from_utf8_lossy(bytes)) });
    }
    piece
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    pub fn log_of(content: impl AsRef<[u8]>) -> Log {
        let mut file = tempfile::tempfile().unwrap();
        io::Write::write_all(&mut file, content.as_ref()).unwrap();
        Log { file, length: content.as_ref().len() as u64 }
    }

    fn texts(piece: &Piece) -> Vec<String> {
        piece.lines.iter().map(Line::text).collect()
    }

    #[test]
    fn both_ends_are_read_by_lines() {
        let log = log_of("one\r\n\nthree\nfour");
        assert_eq!(texts(&log.after(0, 2).unwrap()), ["one", ""]);
        let tail = log.tail(2).unwrap();
        assert_eq!(texts(&tail), ["three", "four"]);
        assert_eq!((tail.start, tail.end), (6, 16));
        assert_eq!(log.line_number(tail.start).unwrap(), 3);
        assert_eq!(log.after(u64::MAX, 5).unwrap(), Piece { start: 16, end: 16, lines: vec![] });
        assert_eq!(log_of("").tail(5).unwrap(), Piece::default());
    }

    proptest! {
        #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn pieces_add_up_to_the_log_in_both_directions(
            parts in prop::collection::vec(("[aé€😀\n]{1,3}", 1..40_000usize), 0..5),
            lines in 2000..9000usize,
        ) {
            let content: String = parts.iter().map(|(text, times)| text.repeat(*times)).collect();
            let log = log_of(&content);
            let (mut forward, mut offset) = (String::new(), 0);
            while offset < log.length() {
                let piece = log.after(offset, lines).unwrap();
                prop_assert!(piece.start == offset && piece.end > offset);
                forward += &texts(&piece).concat();
                offset = piece.end;
            }
            let mut backward = String::new();
            while offset > 0 {
                let piece = log.before(offset, lines).unwrap();
                prop_assert!(piece.end == offset && piece.start < offset);
                backward.insert_str(0, &texts(&piece).concat());
                offset = piece.start;
            }
            let expected = content.replace('\n', "");
            prop_assert!(forward == expected && backward == expected);
        }
    }
}
