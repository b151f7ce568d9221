//! What a terminal shows of output with colours and other codes.

use anstream::adapter::strip_bytes;

use super::cut;

/// Output without colour codes and other terminal sequences.
pub fn plain(text: &str) -> String {
    String::from_utf8_lossy_owned(plain_parts(text.as_bytes()).collect::<Vec<_>>().concat())
}

/// The pieces between terminal codes, none empty. A code that is never ended takes only its line.
pub fn plain_parts(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut parsed = strip_bytes(&[]);
    std::iter::from_fn(move || {
        loop {
            if let part @ Some(_) = parsed.next() {
                return part;
            }
            let (text, coded) = rest.split_at(first_code(rest).unwrap_or(rest.len()));
            // Nearly all codes are colours, and the library's parser takes several times as long.
            rest = after_colour(coded).unwrap_or_else(|| {
                let end = memchr::memchr2(b'\n', b'\r', coded).unwrap_or(coded.len());
                parsed = strip_bytes(&coded[..end]);
                &coded[end..]
            });
            if !text.is_empty() || coded.is_empty() {
                return (!text.is_empty()).then_some(text);
            }
        }
    })
}

/// Where the first control character is that does not merely lay out text.
pub fn first_code(bytes: &[u8]) -> Option<usize> {
    // Without a branch, so that the compiler checks a block at once.
    let is_code = |&byte: &u8| {
        (byte < b' ') & (byte != b'\n') & (byte != b'\r') & (byte != b'\t') | (byte == 0x7f)
    };
    let is_clean = |block: &&[u8; 16]| !block.iter().fold(false, |any, byte| any | is_code(byte));
    let clean = 16 * bytes.as_chunks().0.iter().take_while(is_clean).count();
    Some(clean + bytes[clean..].iter().position(is_code)?)
}

fn after_colour(bytes: &[u8]) -> Option<&[u8]> {
    let code = bytes.strip_prefix(b"\x1b[")?;
    let numbers = code.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
    code[numbers..].strip_prefix(b"m")
}

/// What a terminal would be left showing of a line that is redrawn, such as a progress bar.
pub fn last_drawn(line: &str) -> &str {
    line.rsplit('\r').next().unwrap_or(line)
}

/// What a terminal would be left showing of these lines, in plain text.
pub fn shown(output: &str, longest_line: usize) -> String {
    let show = |line: &str| {
        let line = plain(last_drawn(line));
        cut(&line.replace(|c: char| c.is_control() && c != '\t', ""), longest_line).into_owned()
    };
    output.lines().map(show).collect::<Vec<_>>().join("\n")
}
