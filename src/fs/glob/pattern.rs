//! One pattern, as a small automaton over path segments.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use super::Purpose;

const MAX_ALTERNATIVES: usize = 1000;
const MAX_SEGMENTS: usize = 100;
/// The glob library panics on a pattern that is too large for it.
const MAX_BYTES: usize = 4096;

/// Tools write these beside the sources, and validate them against the sources.
const PYTHON_CACHES: [&str; 4] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

pub enum Segment {
    Literal(String),
    Wildcard { matcher: GlobMatcher, dot_names: bool },
    AnyDepth { dot_names: bool },
}

pub struct Pattern {
    pub negated: bool,
    pub purpose: Purpose,
    /// The folder that the leading `../`, or an absolute pattern, starts from.
    pub root: PathBuf,
    pub segments: Vec<Segment>,
}

/// The segments that may come next, one bit each; the bit after the last means "matched".
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Positions(u128);

impl Positions {
    fn has(self, index: usize) -> bool {
        self.0 >> index & 1 == 1
    }
}

/// Refuses what the dialect lacks, since it would otherwise silently match nothing.
pub fn check_syntax(text: &str) -> Result<(), String> {
    Pattern::parse(Path::new(""), text, Purpose::Entries).map(drop)
}

impl Pattern {
    /// One pattern per `{a,b}` alternative.
    pub fn parse(base: &Path, text: &str, purpose: Purpose) -> Result<Vec<Self>, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("the glob `{text:.40}…` is past the limit of {MAX_BYTES} bytes"));
        }
        let unsupported =
            |what| Err(format!("the glob `{text}` uses {what}, which is not supported"));
        if ["?(", "*(", "+(", "@(", "!("].iter().any(|opening| text.contains(opening)) {
            return unsupported("an extglob");
        }
        if text.contains("[[:") || text.contains(":]]") {
            return unsupported("a POSIX class");
        }
        let mut braced = text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        if braced.any(|inner| inner.contains("..") && !inner.contains(',')) {
            return unsupported("a range");
        }
        let body = text.strip_prefix('!');
        alternatives(&body.unwrap_or(text).replace('\\', "/"))
            .and_then(|texts| {
                texts
                    .iter()
                    .map(|text| Self::parse_one(base, text, purpose, body.is_some()))
                    .collect()
            })
            .map_err(|cause| format!("the glob `{text}` is not valid: {cause}"))
    }

    fn parse_one(base: &Path, text: &str, purpose: Purpose, negated: bool) -> Result<Self, String> {
        let mut root = base.to_path_buf();
        let mut segments = Vec::new();
        for component in path_clean::clean(text).components() {
            match component {
                Component::CurDir => {}
                Component::Normal(part) => {
                    segments.push(segment(&part.to_string_lossy(), purpose)?)
                }
                outwards => root.push(outwards),
            }
        }
        if segments.len() > MAX_SEGMENTS {
            return Err(format!("it has more than {MAX_SEGMENTS} segments"));
        }
        let names_a_directory =
            text.ends_with('/') || matches!(segments.last(), None | Some(Segment::Literal(_)));
        if purpose != Purpose::Entries && names_a_directory {
            segments.push(Segment::AnyDepth { dot_names: true });
        }
        Ok(Self { negated, purpose, root: path_clean::clean(root), segments })
    }

    pub fn start(&self) -> Positions {
        self.skip_any_depth(1)
    }

    /// `**` may stand for no folder at all.
    fn skip_any_depth(&self, mut bits: u128) -> Positions {
        for (index, segment) in self.segments.iter().enumerate() {
            if Positions(bits).has(index) && matches!(segment, Segment::AnyDepth { .. }) {
                bits |= 2 << index;
            }
        }
        Positions(bits)
    }

    /// The segments at `positions`.
    pub fn expected(&self, positions: Positions) -> impl Iterator<Item = (usize, &Segment)> {
        self.segments.iter().enumerate().filter(move |(index, _)| positions.has(*index))
    }

    /// Where the pattern stands after `name`; `wildcards` is off for entering a linked folder.
    pub fn step(&self, positions: Positions, name: &OsStr, wildcards: bool) -> Positions {
        let is_dot_name = name.as_encoded_bytes().starts_with(b".");
        let is_internal = name == ".git" || name == ".testfile";
        let is_derived =
            self.purpose.is_for_sources() && PYTHON_CACHES.iter().any(|it| name == *it);
        let wildcards = wildcards && !is_derived;
        let admits = |dot_names: bool| wildcards && (!is_dot_name || (dot_names && !is_internal));
        let mut next = 0;
        for (index, segment) in self.expected(positions) {
            next |= match segment {
                Segment::Literal(literal) if name == literal.as_str() => 2 << index,
                Segment::Wildcard { matcher, dot_names }
                    if admits(*dot_names) && matcher.is_match(name) =>
                {
                    2 << index
                }
                Segment::AnyDepth { dot_names } if admits(*dot_names) => 1 << index,
                _ => 0,
            };
        }
        self.skip_any_depth(next)
    }

    pub fn is_match(&self, positions: Positions) -> bool {
        positions.has(self.segments.len())
    }

    pub fn after(&self, path: &Path) -> Positions {
        let Ok(below) = path.strip_prefix(&self.root) else { return Positions(0) };
        below.iter().fold(self.start(), |positions, name| self.step(positions, name, true))
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.is_match(self.after(path))
    }

    pub fn can_match_below(&self, directory: &Path) -> bool {
        self.root.starts_with(directory) || self.after(directory).0 != 0
    }

    /// The absolute path up to the first wildcard.
    pub fn get_literal_prefix(&self) -> PathBuf {
        let mut prefix = self.root.clone();
        prefix.extend(self.segments.iter().map_while(|segment| match segment {
            Segment::Literal(name) => Some(name),
            _ => None,
        }));
        prefix
    }

    /// Whether everything below `folder` matches, so that an exclusion can skip it unread.
    pub fn covers(&self, directory: &Path) -> bool {
        matches!(self.segments.last(), Some(Segment::AnyDepth { dot_names: true }))
            && self.after(directory).has(self.segments.len() - 1)
    }
}

fn segment(text: &str, purpose: Purpose) -> Result<Segment, String> {
    let dot_names = purpose == Purpose::Inputs || text.starts_with('.');
    if text == "**" {
        return Ok(Segment::AnyDepth { dot_names });
    }
    if !text.contains(['*', '?', '[']) {
        return Ok(Segment::Literal(text.to_owned()));
    }
    let glob = GlobBuilder::new(text)
        .case_insensitive(cfg!(any(windows, target_os = "macos")))
        .build()
        .map_err(|error| error.kind().to_string())?;
    Ok(Segment::Wildcard { matcher: glob.compile_matcher(), dot_names })
}

/// Braces are expanded here because an alternative may span several segments.
fn alternatives(text: &str) -> Result<Vec<String>, String> {
    let mut pending = vec![text.to_owned()];
    let mut expanded = Vec::new();
    while let Some(text) = pending.pop() {
        match text.split_once('{') {
            None => expanded.push(text),
            Some((head, tail)) => {
                let (choices, rest) = choices(tail).ok_or("a `{` is not closed")?;
                pending.extend(choices.into_iter().map(|choice| [head, choice, rest].concat()));
            }
        }
        if pending.len() + expanded.len() > MAX_ALTERNATIVES {
            return Err(format!("it has more than {MAX_ALTERNATIVES} alternatives"));
        }
    }
    expanded.sort();
    expanded.dedup();
    Ok(expanded)
}

/// Of the text after a `{`: its own choices, with inner braces left whole, and what follows its `}`.
fn choices(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut choices, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, mark) in text.match_indices(['{', ',', '}']) {
        match (mark, depth) {
            ("{", _) => depth += 1,
            (_, 0) => {
                choices.push(&text[start..at]);
                start = at + 1;
                if mark == "}" {
                    return Some((choices, &text[start..]));
                }
            }
            ("}", _) => depth -= 1,
            _ => {}
        }
    }
    None
}
