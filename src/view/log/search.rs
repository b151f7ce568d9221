//! Finds the lines that show a text, in any letter case and across colour codes.

use std::io;
use std::ops::Range;

use memchr::memmem::Finder;

use super::{Block, Log, Styler};
use crate::text;

/// How much one call reads, so that a view can give up or show progress.
const BUDGET_BYTES: u64 = 64 << 20;

pub struct Query {
    /// In lower case.
    text: String,
    finder: Finder<'static>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Debug, Default, PartialEq)]
pub struct Hits {
    /// The offsets of lines, in the order met.
    pub lines: Vec<u64>,
    /// Where to go on, unless the search has reached the log's end or start.
    pub resume: Option<u64>,
}

impl Query {
    /// Nothing for an empty text.
    pub fn new(text: &str) -> Option<Self> {
        let text: String = text.chars().map(lower).collect();
        (!text.is_empty()).then(|| Self { finder: Finder::new(&text).into_owned(), text })
    }

    /// Where it stands in a line's text, to be highlighted.
    pub fn ranges(&self, text: &str) -> Vec<Range<usize>> {
        let folded: String = text.chars().map(lower).collect();
        self.finder.find_iter(folded.as_bytes()).map(|at| at..at + self.text.len()).collect()
    }

    fn is_in_line(&self, line: &[u8]) -> bool {
        let spans = Styler::default().line(&String::from_utf8_lossy(line));
        !self.ranges(&spans.into_iter().map(|span| span.text).collect::<String>()).is_empty()
    }

    /// Much quicker than styling each line.
    fn may_be_in(&self, block: &Block) -> bool {
        let mut plain = Vec::with_capacity(block.bytes.len());
        // Binary output is full of other control characters, and parsing those is slow.
        if memchr::memchr(0x1b, &block.bytes).is_none() && text::first_code(&block.bytes).is_some()
        {
            plain.extend(
                block.bytes.iter().filter(|&&byte| matches!(byte, b'\t' | b' '..=b'~' | 0x80..)),
            );
        } else {
            text::plain_parts(&block.bytes).for_each(|part| plain.extend_from_slice(part));
        }
        if !self.text.is_ascii() {
            return !self.ranges(&String::from_utf8_lossy(&plain)).is_empty();
        }
        plain.make_ascii_lowercase();
        self.finder.find(&plain).is_some()
    }
}

/// Keeps the length in bytes, so that places in the folded text are places in the original.
fn lower(character: char) -> char {
    let same_length = |lower: &char| lower.len_utf8() == character.len_utf8();
    character.to_lowercase().next().filter(same_length).unwrap_or(character)
}

impl Log {
    /// Up to `limit` lines with the query that start at or after `from`, or else before it.
    pub fn search(
        &self,
        query: &Query,
        from: u64,
        direction: Direction,
        limit: usize,
    ) -> io::Result<Hits> {
        let is_forward = direction == Direction::Forward;
        let from = from.min(self.length);
        let (mut place, goal) = (from, if is_forward { self.length } else { 0 });
        let mut hits = Vec::new();
        while place != goal && hits.len() < limit && place.abs_diff(from) < BUDGET_BYTES {
            let block =
                if is_forward { self.block_after(place)? } else { self.block_before(place)? };
            place = if is_forward { block.end() } else { block.start };
            if !query.may_be_in(&block) {
                continue;
            }
            let mut lines: Vec<_> = block.lines().collect();
            if !is_forward {
                lines.reverse();
            }
            for (offset, line) in lines.into_iter().filter(|(_, line)| query.is_in_line(line)) {
                hits.push(offset);
                if hits.len() == limit {
                    place = if is_forward { offset + line.len() as u64 } else { offset };
                    break;
                }
            }
        }
        Ok(Hits { lines: hits, resume: (place != goal).then_some(place) })
    }
}

#[cfg(test)]
mod tests {
    use super::Direction::{Backward, Forward};
    use super::*;
    use crate::view::log::tests::log_of;

    #[test]
    fn what_is_shown_is_what_is_found() {
        let log = log_of("\x1b[31mER\x1b[0mror\nerror\rfine\n\x1b]0;x\nÄrger error\n");
        let find = |text| log.search(&Query::new(text).unwrap(), 0, Forward, 9).unwrap().lines;
        assert_eq!(find("Error"), [0, 32]);
        assert_eq!(find("äRGER"), [32]);
        assert_eq!(find("31m"), [0; 0]);
        assert_eq!(Query::new("ä").unwrap().ranges("İÄ ä"), [2..4, 5..7]);
    }

    #[test]
    fn control_characters_hide_no_text_in_a_log_without_colours() {
        let log = log_of("fine\ne\0r\0r\x07o\x7fr\tone\n");
        let query = Query::new("error\tone").unwrap();
        assert_eq!(log.search(&query, 0, Forward, 9).unwrap().lines, [5]);
    }

    #[test]
    fn a_search_resumes_in_either_direction() {
        let gap = "nothing here\n".repeat(20_000);
        let log = log_of(format!("hit\nhit\n{gap}hit\n{gap}"));
        let (query, third) = (Query::new("hit").unwrap(), 8 + gap.len() as u64);
        let search = |from, direction, limit| log.search(&query, from, direction, limit).unwrap();
        assert_eq!(search(0, Forward, 1), Hits { lines: vec![0], resume: Some(4) });
        assert_eq!(search(4, Forward, 9), Hits { lines: vec![4, third], resume: None });
        assert_eq!(search(u64::MAX, Backward, 2), Hits { lines: vec![third, 4], resume: Some(4) });
        assert_eq!(search(4, Backward, 2), Hits { lines: vec![0], resume: None });
    }
}
