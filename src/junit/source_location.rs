//! Where in the project a case failed. Few writers say; most mention it in the failure's text.

use std::path::{Path, PathBuf};

use crate::fs::glob;
use crate::model::case::Case;
use crate::text;

/// Past this, a text is a dump and no stack trace.
const MENTIONS_TRIED: usize = 40;
const FOREIGN: [&str; 5] = ["node_modules", "site-packages", "dist-packages", ".cargo", ".rustup"];

pub struct SourceLocator<'a> {
    pub project: &'a Path,
    pub workdir: &'a Path,
}

impl SourceLocator<'_> {
    /// The first file of the project that the failure mentions with a line; if the report
    /// names the case's file, only that one.
    pub fn locate(&self, case: &mut Case) {
        let stated = case.file.as_deref().and_then(|file| self.find(file, None));
        let lines = || case.details.iter().chain(&case.message).flat_map(|text| text.lines());
        // A Python traceback quotes source code and values, which may look like locations.
        let is_python =
            lines().any(|line| line.starts_with("E   ") || parse_python_frame(line).is_some());
        let mentioned = lines()
            .flat_map(|line| {
                parse_python_frame(line)
                    .into_iter()
                    .chain(mentions(line).take_while(|_| !is_python))
            })
            .take(MENTIONS_TRIED)
            .filter_map(|(file, line)| Some((self.find(file, case.class.as_deref())?, line)))
            .find(|(file, _)| stated.as_ref().is_none_or(|stated| stated == file));
        match mentioned {
            Some((file, line)) => (case.file, case.line) = (Some(file), Some(line)),
            None => case.file = stated.or(case.file.take()),
        }
    }

    /// A file that the report states, without looking for it.
    pub fn relative(&self, file: &str) -> String {
        text::to_slash_path(&glob::relative(
            self.project,
            &path_clean::clean(self.workdir.join(file)),
        ))
    }

    fn find(&self, file: &str, class: Option<&str>) -> Option<String> {
        if file.split(['/', '\\']).any(|part| FOREIGN.contains(&part)) {
            return None;
        }
        let mut candidates = vec![self.workdir.join(file), self.project.join(file)];
        // A container sees the project in a top-level folder.
        let mounted = file.strip_prefix('/').and_then(|rest| rest.split_once('/'));
        candidates.extend(mounted.map(|(_, rest)| self.project.join(rest)));
        // Go and Java give a bare name, and the package as the class.
        if let Some(class) = class.filter(|_| !file.contains('/')) {
            let packages = class.match_indices('/').map(|(at, _)| &class[at + 1..]);
            candidates.extend(packages.map(|package| self.workdir.join(package).join(file)));
            let class: PathBuf =
                ["src", "test", "java"].into_iter().chain(class.split('.')).collect();
            candidates.push(self.workdir.join(class.with_file_name(file)));
        }
        candidates.into_iter().map(path_clean::clean).find_map(|path| {
            path.strip_prefix(self.project).ok().filter(|_| path.is_file()).map(text::to_slash_path)
        })
    }
}

fn parse_leading_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Python's `File "path", line 12`, or pytest's unindented `path.py:12: ...`.
fn parse_python_frame(line: &str) -> Option<(&str, u32)> {
    if let Some(rest) = line.trim_start_matches([' ', '|']).strip_prefix("File \"") {
        let (file, rest) = rest.split_once("\", line ")?;
        return Some((file, parse_leading_number(rest)?));
    }
    let (file, rest) = line.split_at(line.find(".py:")? + ".py".len());
    // pytest prefixes source lines with blanks or `>`, messages with `E`, and arguments with a name.
    let is_quoted_text = file.starts_with([' ', '\t', '>'])
        || file.starts_with("E ")
        || file.contains(" = ")
        || file.contains(": ");
    (!is_quoted_text).then_some((file, parse_leading_number(&rest[1..])?))
}

/// Each `path:12` of a line.
fn mentions(line: &str) -> impl Iterator<Item = (&str, u32)> {
    let words = line.split(|c: char| c.is_whitespace() || "()[]'\",".contains(c));
    words.filter_map(|word| {
        let word = word.trim_prefix("file://");
        let dot = word.find('.')?;
        let mut colons = word[dot..].match_indices(':').map(|(at, _)| dot + at);
        colons.find_map(|at| Some((&word[..at], parse_leading_number(&word[at + 1..])?)))
    })
}
