//! The forms in which programs print a secret: encoded, escaped, truncated or line by line.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};

use super::classify;
use super::matcher::Pattern;

/// In characters.
const MIN_SECRET_LENGTH: usize = 4;
/// In bytes. The base64 of a shorter value occurs in unrelated data by chance.
const MIN_BASE64_SECRET_LENGTH: usize = 6;
const MIN_FRAGMENT_LENGTH: usize = 12;

/// The punctuation that common percent encoders keep.
const PERCENT_UNRESERVED_SETS: [&str; 10] = [
    "",
    "-_.",                  // PHP's urlencode
    "-_.~",                 // RFC 3986, Go's QueryEscape, curl
    "-_.~/",                // Python's quote
    "-_.*",                 // HTML forms, Java
    "-_.!*()",              // .NET's UrlEncode
    "-_.~!*'()",            // encodeURIComponent
    "-_.~!*'();/?:@&=+$,#", // encodeURI
    "-_.~!*'()$&+,%",       // userinfo in the WHATWG URL standard
    "-_.~$&+,;=",           // userinfo in Go
];

/// The punctuation that common JSON encoders write as `\uXXXX`: none, Go, Gson, .NET.
const JSON_HEX_ESCAPED_SETS: [&str; 4] = ["", "<>&", "<>&'=", "<>&'+`\""];

/// How common XML and HTML encoders write `>`, `"` and `'`.
const XML_ENTITY_SETS: [[&str; 3]; 9] = [
    [">", "\"", "'"],
    [">", "&quot;", "'"],
    ["&gt;", "\"", "'"],
    ["&gt;", "&quot;", "'"],
    ["&gt;", "&quot;", "&apos;"],
    ["&gt;", "&quot;", "&#39;"],
    ["&gt;", "&quot;", "&#039;"],
    ["&gt;", "&quot;", "&#x27;"],
    ["&gt;", "&#34;", "&#39;"],
];

/// How shells and `shlex.quote` write `'` between single quotes.
const QUOTED_APOSTROPHES: [&str; 2] = ["'\\''", "'\"'\"'"];

/// The punctuation that shells precede with a backslash.
const SHELL_ESCAPED_SETS: [&str; 4] = [
    "\"$\\`",                    // between double quotes, as in `export -p`
    " !\"$&'()*,;<>?[\\]^`{|}",  // Bash's `printf %q`
    " !\"$&'()*,;<>?[\\]^`{|}~", // the same, with `~` after `=` or `:`
    " \"#$&'()*;<>?[\\]^`{|}~",  // Zsh's `printf %q`
];

/// How a string literal writes a byte that is not printable.
#[derive(Clone, Copy)]
enum ByteEscape {
    /// Python's `repr`.
    Hex,
    /// Bash's `$'…'`.
    Octal,
}

#[derive(Clone, Copy)]
enum Escaping {
    Percent {
        unreserved: &'static str,
        space_as_plus: bool,
        uppercase: bool,
    },
    Json {
        hex_escaped: &'static str,
        ascii_only: bool,
        uppercase: bool,
    },
    /// PHP's default: `\/`, and only ASCII.
    JsonWithSlash,
    /// A JSON document inside a JSON string.
    NestedJson,
    Xml([&'static str; 3]),
    SingleQuoted(&'static str),
    Backslash(&'static str),
    StringLiteral {
        byte_escape: ByteEscape,
        escapes_apostrophe: bool,
        ascii_only: bool,
    },
}

impl Escaping {
    fn list_all() -> Vec<Self> {
        let mut all = vec![Self::JsonWithSlash, Self::NestedJson];
        all.extend(XML_ENTITY_SETS.map(Self::Xml));
        all.extend(QUOTED_APOSTROPHES.map(Self::SingleQuoted));
        all.extend(SHELL_ESCAPED_SETS.map(Self::Backslash));
        for (byte_escape, escapes_apostrophe) in
            [(ByteEscape::Hex, false), (ByteEscape::Hex, true), (ByteEscape::Octal, true)]
        {
            let literal =
                |ascii_only| Self::StringLiteral { byte_escape, escapes_apostrophe, ascii_only };
            all.extend([false, true].map(literal));
        }
        for (flag, uppercase) in [(false, false), (false, true), (true, false), (true, true)] {
            let percent = |unreserved| Self::Percent { unreserved, space_as_plus: flag, uppercase };
            let json = |hex_escaped| Self::Json { hex_escaped, ascii_only: flag, uppercase };
            all.extend(PERCENT_UNRESERVED_SETS.map(percent));
            all.extend(JSON_HEX_ESCAPED_SETS.map(json));
        }
        all
    }

    fn escape(self, text: &str) -> String {
        let json = |ascii_only| Self::Json { hex_escaped: "", ascii_only, uppercase: false };
        let mut output = String::with_capacity(text.len() + 8);
        for character in text.chars() {
            if character.is_ascii_alphanumeric() {
                output.push(character);
                continue;
            }
            let mut buffer = [0; 4];
            let literal = &*character.encode_utf8(&mut buffer);
            match self {
                Self::Percent { space_as_plus: true, .. } if character == ' ' => output.push('+'),
                Self::Percent { unreserved, .. } if unreserved.contains(character) => {
                    output.push(character)
                }
                Self::Percent { uppercase, .. } => {
                    for byte in literal.bytes() {
                        push_hex(&mut output, "%", byte.into(), 2, uppercase);
                    }
                }
                Self::Json { hex_escaped, ascii_only, uppercase } => match character {
                    '\n' => output += "\\n",
                    '\r' => output += "\\r",
                    '\t' => output += "\\t",
                    _ if character < ' '
                        || hex_escaped.contains(character)
                        || ascii_only && !character.is_ascii() =>
                    {
                        for unit in literal.encode_utf16() {
                            push_hex(&mut output, "\\u", unit, 4, uppercase);
                        }
                    }
                    '"' | '\\' => output.extend(['\\', character]),
                    _ => output.push(character),
                },
                Self::JsonWithSlash if character == '/' => output += "\\/",
                Self::JsonWithSlash => output += &json(true).escape(literal),
                Self::NestedJson => output += &json(false).escape(&json(false).escape(literal)),
                Self::SingleQuoted(apostrophe) if character == '\'' => output += apostrophe,
                Self::Backslash(escaped) if escaped.contains(character) => {
                    output.extend(['\\', character])
                }
                Self::SingleQuoted(_) | Self::Backslash(_) => output.push(character),
                Self::StringLiteral { byte_escape, escapes_apostrophe, ascii_only } => {
                    match character {
                        '\n' | '\r' | '\t' | '\\' => output.extend(character.escape_default()),
                        '\'' if escapes_apostrophe => output += "\\'",
                        _ if character.is_ascii_control()
                            || ascii_only && !character.is_ascii() =>
                        {
                            output.extend(literal.bytes().map(|byte| match byte_escape {
                                ByteEscape::Hex => format!("\\x{byte:02x}"),
                                ByteEscape::Octal => format!("\\{byte:03o}"),
                            }))
                        }
                        _ => output.push(character),
                    }
                }
                Self::Xml([greater_than, quote, apostrophe]) => {
                    output += match character {
                        '&' => "&amp;",
                        '<' => "&lt;",
                        '>' => greater_than,
                        '"' => quote,
                        '\'' => apostrophe,
                        _ => literal,
                    }
                }
            }
        }
        output
    }
}

fn push_hex(output: &mut String, prefix: &str, value: u16, width: usize, uppercase: bool) {
    let written = match uppercase {
        true => write!(output, "{prefix}{value:0width$X}"),
        false => write!(output, "{prefix}{value:0width$x}"),
    };
    written.expect("writing to a String cannot fail");
}

/// The value as it is, with either line ending, and each of its lines.
pub fn build_literal_patterns(value: &str) -> Vec<Pattern> {
    list_spellings(value).iter().map(|text| Pattern::new(text, 0..text.len())).collect()
}

/// The literal patterns, their escaped forms and fragments, and the base64 of the whole value.
pub fn build_all_patterns(secret: &str, with_fragments: bool) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    let escapings = Escaping::list_all();
    let mut spellings = list_spellings(secret);
    // Programs expand the `\n` of a private key that is stored on one line.
    if secret.contains("\\n") {
        spellings.extend(list_spellings(&secret.replace("\\r\\n", "\n").replace("\\n", "\n")));
    }
    for text in spellings {
        let is_token = with_fragments && classify::is_token(&text);
        let mut add_form = |form: &str, escape: &dyn Fn(&str) -> String| {
            if is_token {
                let prefix_length = escape(&text[..MIN_FRAGMENT_LENGTH]).len();
                let suffix_length = escape(&text[text.len() - MIN_FRAGMENT_LENGTH..]).len();
                patterns.push(Pattern::new(form, 0..prefix_length));
                patterns.push(Pattern::new(form, form.len() - suffix_length..form.len()));
            } else {
                patterns.push(Pattern::new(form, 0..form.len()));
            }
        };
        add_form(&text, &str::to_owned);
        // Escapings that agree on the punctuation of `text` give the same form.
        let punctuation = BTreeSet::from_iter(text.chars().filter(|c| !c.is_ascii_alphanumeric()));
        let punctuation = String::from_iter(punctuation);
        let mut seen = BTreeSet::from([punctuation.clone()]);
        for escaping in escapings.iter().filter(|it| seen.insert(it.escape(&punctuation))) {
            add_form(&escaping.escape(&text), &|part| escaping.escape(part));
        }
    }
    if secret.trim().len() >= MIN_BASE64_SECRET_LENGTH {
        patterns.extend(build_base64_patterns(secret.trim().as_bytes()));
    }
    patterns
}

fn list_spellings(value: &str) -> BTreeSet<String> {
    let is_long = |text: &&str| text.chars().nth(MIN_SECRET_LENGTH - 1).is_some();
    let Some(whole) = [value.trim(), value].into_iter().find(is_long) else {
        return BTreeSet::new();
    };
    let unix = whole.replace("\r\n", "\n");
    let lines = unix.split(['\r', '\n']).map(str::trim).filter(is_long).map(str::to_owned);
    lines.chain([whole.to_owned(), unix.replace('\n', "\r\n"), unix.clone()]).collect()
}

/// The encoding depends on the offset of `secret` in the encoded data, modulo 3. Only characters
/// whose six bits all come from `secret` are required.
fn build_base64_patterns(secret: &[u8]) -> impl Iterator<Item = Pattern> {
    (0..3_usize).flat_map(move |offset| {
        let shifted = [&[0, 0][..offset], secret].concat();
        let (start, end) = ((offset * 8).div_ceil(6), shifted.len() * 8 / 6);
        [BASE64_STANDARD.encode(&shifted), BASE64_URL_SAFE.encode(&shifted)].map(|encoded| {
            Pattern { is_wrappable: true, ..Pattern::new(&encoded[start..], 0..end - start) }
        })
    })
}
