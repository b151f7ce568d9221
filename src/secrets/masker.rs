//! Replaces secrets with `***`, in whole texts and in streams.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use super::matcher::{Matcher, Pattern};
use crate::text;

const ESCAPE: u8 = 0x1b;
const MASK: &[u8] = b"***";
/// How far back a coloured secret is looked for: as if each byte had codes of its own.
const COLOUR_BYTES_PER_BYTE: usize = 32;
/// How often masked text with escape codes is searched again before all of it is masked.
const MAX_RESCAN_COUNT: usize = 8;

/// Built by `SecretRegistry`; the default masks nothing. Clones share the patterns.
#[derive(Clone, Default)]
pub struct Masker {
    matcher: Option<Arc<Matcher>>,
}

impl Masker {
    pub(super) fn new(patterns: Vec<Pattern>) -> Self {
        Self { matcher: Matcher::new(patterns).map(Arc::new) }
    }

    pub fn is_empty(&self) -> bool {
        self.matcher.is_none()
    }

    pub fn contains_secret(&self, data: &[u8]) -> bool {
        matches!(self.prefix(data, data.len(), &mut 0), Cow::Owned(_))
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.prefix(text.as_bytes(), text.len(), &mut 0)).into_owned()
    }

    /// Replaces each byte of a secret with `*`, for fields of a fixed length.
    pub fn overwrite(&self, data: &mut [u8]) {
        for span in self.find_spans(data, data.len(), 0) {
            data[span].fill(b'*');
        }
    }

    /// How much of `data` is settled: what follows could still grow into a secret.
    pub fn settled(&self, data: &[u8]) -> usize {
        // This may be the start of a colour code.
        let data = data.strip_suffix(&[ESCAPE]).unwrap_or(data);
        let Some(matcher) = &self.matcher else { return data.len() };
        let from = find_tail_start(data, matcher.max_pattern_length);
        let coloured = strip_codes(&data[from..]).map(|plain| {
            from + OffsetMap::new(&data[from..]).to_original(matcher.find_partial_match(&plain))
        });
        coloured.unwrap_or(data.len()).min(matcher.find_partial_match(data))
    }

    /// Masks `data[..cut]`; it is borrowed if that held no secret.
    ///
    /// `carried` counts the leading bytes that belong to a secret begun before `data`,
    /// and is updated for the bytes after `cut`.
    pub fn prefix<'a>(&self, data: &'a [u8], cut: usize, carried: &mut usize) -> Cow<'a, [u8]> {
        let spans = self.find_spans(data, cut, *carried);
        *carried = spans.last().map_or(0, |last| last.end.saturating_sub(cut));
        if spans.is_empty() {
            return Cow::Borrowed(&data[..cut]);
        }
        Cow::Owned(self.mask_joined_secrets(replace_spans(&data[..cut], &spans)))
    }

    /// A mask inside an escape code moves the end of that code, so the plain view of `masked` can
    /// join text into a secret that the plain view of the input did not contain.
    fn mask_joined_secrets(&self, mut masked: Vec<u8>) -> Vec<u8> {
        for _ in 0..MAX_RESCAN_COUNT {
            if memchr::memchr(ESCAPE, &masked).is_none() {
                return masked;
            }
            let spans = self.find_spans(&masked, masked.len(), 0);
            if spans.is_empty() {
                return masked;
            }
            masked = replace_spans(&masked, &spans);
        }
        replace_spans(&masked, std::slice::from_ref(&(0..masked.len())))
    }

    /// The secrets that start before `cut`, sorted, with overlapping ones merged.
    fn find_spans(&self, data: &[u8], cut: usize, carried: usize) -> Vec<Range<usize>> {
        let Some(matcher) = &self.matcher else { return Vec::new() };
        let mut spans = matcher.find_all(data);
        if let Some(plain) = strip_codes(data) {
            let offsets = LazyCell::new(|| OffsetMap::new(data));
            let to_original = |found: Range<usize>| {
                offsets.to_original(found.start)..offsets.to_original(found.end - 1) + 1
            };
            spans.extend(matcher.find_all(&plain).into_iter().map(to_original));
        }
        spans.retain(|span| span.start < cut);
        spans.extend((carried > 0).then_some(0..carried));
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        spans
    }
}

/// Replaces each line of each span with `MASK`. The last span may end after `data`.
fn replace_spans(data: &[u8], spans: &[Range<usize>]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(data.len());
    let mut copied = 0;
    for span in spans {
        masked.extend_from_slice(&data[copied..span.start]);
        copied = span.end.min(data.len());
        for line in data[span.start..copied].split_inclusive(|&byte| byte == b'\n') {
            masked.extend_from_slice(MASK);
            masked.extend(line.last().filter(|&&last| last == b'\n'));
        }
    }
    masked.extend_from_slice(&data[copied..]);
    masked
}

/// Where the last lines of `data` start that can hold the beginning of a pattern of `max_length`.
fn find_tail_start(data: &[u8], max_length: usize) -> usize {
    let limit = data.len().saturating_sub(max_length * COLOUR_BYTES_PER_BYTE);
    let (mut line_end, mut plain_length) = (data.len(), 0);
    // No escape code spans lines, so each line can be measured by itself.
    for newline in memchr::memrchr_iter(b'\n', &data[limit..]).map(|offset| limit + offset) {
        let line = &data[newline + 1..std::mem::replace(&mut line_end, newline)];
        let parts = text::plain_parts(line.strip_suffix(b"\r").unwrap_or(line));
        plain_length += parts.map(<[u8]>::len).sum::<usize>();
        if plain_length > max_length {
            return newline + 1;
        }
    }
    limit
}

/// Output as a terminal shows it; `None` if `data` has no codes. A diff or `grep` colours a part of
/// a secret, which hides it from a plain search but not from a reader. So do other control
/// characters, such as the NULs of UTF-16. This must drop exactly what the plain views drop.
fn strip_codes(data: &[u8]) -> Option<Vec<u8>> {
    text::first_code(data)?;
    let mut plain = Vec::with_capacity(data.len());
    text::plain_parts(data).for_each(|part| plain.extend_from_slice(part));
    Some(plain)
}

/// Where each part between two codes starts, in the result of `strip_codes` and in its input.
struct OffsetMap(Vec<(usize, usize)>);

impl OffsetMap {
    fn new(data: &[u8]) -> Self {
        let (mut starts, mut plain_length) = (Vec::new(), 0);
        for part in text::plain_parts(data) {
            starts
                .push((plain_length, data.element_offset(&part[0]).expect("`part` is in `data`")));
            plain_length += part.len();
        }
        starts.push((plain_length, data.len()));
        Self(starts)
    }

    fn to_original(&self, offset: usize) -> usize {
        let (plain, original) = self.0[self.0.partition_point(|&(start, _)| start <= offset) - 1];
        original + offset - plain
    }
}
