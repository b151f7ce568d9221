//! Searches for hundreds of patterns at once.
//!
//! An automaton reads every byte. This matcher samples one 4-byte gram per `stride` bytes, tests it
//! against a bit set, and compares patterns only at a hit. Each pattern registers `stride`
//! consecutive grams, so every occurrence contains a sampled one.

use std::ops::Range;

const GRAM_LENGTH: usize = 4;
const MAX_STRIDE: usize = 8;
/// 32 KiB of bits, which fits the L1 cache.
const FILTER_HASH_BITS: u32 = 18;
const FILTER_WORD_COUNT: usize = (1 << FILTER_HASH_BITS) / 64;
/// CRLF.
const MAX_LINE_BREAK_LENGTH: usize = 2;
/// Encoders wrap base64 at 60, 64 or 76 columns.
const MIN_WRAP_WIDTH: usize = 60;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub bytes: Vec<u8>,
    /// `bytes[required_start..required_end]` must match. The match then extends in both
    /// directions for as long as the rest of `bytes` agrees.
    pub required_start: usize,
    pub required_end: usize,
    /// Whether line breaks in the input are skipped, as in wrapped base64.
    pub is_wrappable: bool,
}

impl Pattern {
    pub fn new(text: &str, required: Range<usize>) -> Self {
        Self {
            bytes: text.into(),
            required_start: required.start,
            required_end: required.end,
            is_wrappable: false,
        }
    }

    /// The length of the run that every occurrence contains without a line break.
    fn contiguous_length(&self) -> usize {
        let length = self.required_end - self.required_start;
        if self.is_wrappable { length.div_ceil(2) } else { length }
    }

    /// The offsets of the grams to index. They lie in the middle, since the ends of keys and URLs
    /// are common text. A wrappable pattern needs a window for each side of a line break.
    fn gram_offsets(&self, stride: usize) -> Range<usize> {
        let run_length = stride + GRAM_LENGTH - 1;
        let window_length = if self.is_wrappable { 2 * run_length - 1 } else { run_length };
        let start = (self.required_start + self.required_end - window_length) / 2;
        start..start + window_length - GRAM_LENGTH + 1
    }

    /// Returns how many bytes of `expected` match, and how many bytes of `input` they span.
    fn compare<'a>(
        &self,
        expected: impl Iterator<Item = &'a u8>,
        input: impl Iterator<Item = &'a u8>,
    ) -> (usize, usize) {
        let mut expected = expected.peekable();
        let (mut matched_count, mut span_length) = (0, 0);
        for (index, byte) in input.enumerate() {
            if expected.next_if_eq(&byte).is_some() {
                (matched_count, span_length) = (matched_count + 1, index + 1);
            } else if !(self.is_wrappable
                && is_line_break(byte)
                && index - span_length < MAX_LINE_BREAK_LENGTH)
            {
                break;
            }
        }
        (matched_count, span_length)
    }

    /// Aligns `bytes[offset]` with the end of `input`, and returns where the match starts, if it
    /// reaches back to `required_start`.
    fn match_backward(&self, offset: usize, input: &[u8]) -> Option<usize> {
        let (matched_count, span_length) =
            self.compare(self.bytes[..offset].iter().rev(), input.iter().rev());
        (offset - matched_count <= self.required_start).then_some(input.len() - span_length)
    }

    fn match_at(&self, offset: usize, input: &[u8], position: usize) -> Option<Range<usize>> {
        let (before, after) = input.split_at(position);
        let (matched_count, span_length) = self.compare(self.bytes[offset..].iter(), after.iter());
        if offset + matched_count < self.required_end {
            return None;
        }
        Some(self.match_backward(offset, before)?..position + span_length)
    }

    /// The start of the longest suffix of `input` that more input could turn into a longer match.
    fn find_partial_match(&self, input: &[u8]) -> Option<usize> {
        memchr::memchr_iter(*input.last()?, &self.bytes[..self.bytes.len() - 1])
            .filter_map(|index| self.match_backward(index + 1, input))
            .min()
    }
}

struct Anchor {
    gram: u32,
    pattern_index: usize,
    offset: usize,
}

pub struct Matcher {
    patterns: Vec<Pattern>,
    stride: usize,
    filter: Box<[u64; FILTER_WORD_COUNT]>,
    /// Sorted by `gram`.
    anchors: Vec<Anchor>,
    pub max_pattern_length: usize,
}

impl Matcher {
    /// Returns `None` without patterns. A pattern too short to contain a gram is dropped.
    pub fn new(mut patterns: Vec<Pattern>) -> Option<Self> {
        patterns.retain(|pattern| pattern.contiguous_length() >= GRAM_LENGTH);
        patterns.sort_unstable();
        patterns.dedup();
        let min_length = patterns.iter().map(Pattern::contiguous_length).min()?;
        let stride = (min_length - GRAM_LENGTH + 1).min(MAX_STRIDE);
        let mut filter = Box::new([0; FILTER_WORD_COUNT]);
        let mut anchors = Vec::new();
        for (pattern_index, pattern) in patterns.iter().enumerate() {
            for offset in pattern.gram_offsets(stride) {
                let gram = read_gram(&pattern.bytes, offset);
                let (word, bit) = hash_gram(gram);
                filter[word] |= 1 << bit;
                anchors.push(Anchor { gram, pattern_index, offset });
            }
        }
        anchors.sort_unstable_by_key(|anchor| anchor.gram);
        let max_pattern_length = patterns.iter().map(|pattern| pattern.bytes.len()).max()?;
        Some(Self { patterns, stride, filter, anchors, max_pattern_length })
    }

    /// Every occurrence, unsorted. Ranges may overlap or repeat.
    pub fn find_all(&self, input: &[u8]) -> Vec<Range<usize>> {
        let mut matches = Vec::new();
        let mut position = 0;
        while let Some(candidate) = self.find_candidate(input, position) {
            let gram = read_gram(input, candidate);
            let first = self.anchors.partition_point(|anchor| anchor.gram < gram);
            for anchor in self.anchors[first..].iter().take_while(|anchor| anchor.gram == gram) {
                let pattern = &self.patterns[anchor.pattern_index];
                matches.extend(pattern.match_at(anchor.offset, input, candidate));
            }
            position = candidate + self.stride;
        }
        matches
    }

    /// The hot loop; not inlined, so that its variables stay in registers.
    #[inline(never)]
    fn find_candidate(&self, input: &[u8], mut position: usize) -> Option<usize> {
        let last_position = input.len().checked_sub(GRAM_LENGTH)?;
        while position <= last_position {
            let (word, bit) = hash_gram(read_gram(input, position));
            if (self.filter[word] >> bit) & 1 != 0 {
                return Some(position);
            }
            position += self.stride;
        }
        None
    }

    /// The start of the earliest match that more input could complete or extend, else `input.len()`.
    pub fn find_partial_match(&self, input: &[u8]) -> usize {
        let break_length =
            input.iter().rev().take(MAX_LINE_BREAK_LENGTH).take_while(|b| is_line_break(b)).count();
        let line = &input[..input.len() - break_length];
        // Any other complete line is released at once: one matching character must not delay it.
        let is_wrapped =
            line.last_chunk::<MIN_WRAP_WIDTH>().is_some_and(|end| end.iter().all(is_base64));
        let find = |pattern: &Pattern| {
            pattern.find_partial_match(if pattern.is_wrappable && is_wrapped {
                line
            } else {
                input
            })
        };
        self.patterns.iter().filter_map(find).min().unwrap_or(input.len())
    }
}

fn read_gram(bytes: &[u8], position: usize) -> u32 {
    let gram = bytes[position..position + GRAM_LENGTH].try_into();
    u32::from_le_bytes(gram.expect("the slice has GRAM_LENGTH bytes"))
}

/// Returns the word index and the bit index in the filter (Fibonacci hashing).
fn hash_gram(gram: u32) -> (usize, u32) {
    let hash = gram.wrapping_mul(0x9E37_79B1) >> (u32::BITS - FILTER_HASH_BITS);
    ((hash / 64) as usize, hash % 64)
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}
