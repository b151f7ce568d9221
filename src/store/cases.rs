//! The cases of a test, as its own JUnit reports tell them.
//!
//! The record has the counts. The rest is a file with a line of JSON per case, failures
//! first, so that a view of what failed reads only the start of it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use super::run::Run;
pub use crate::model::case::Case;
pub use crate::model::event::CaseCounts;
use crate::model::record::{Status, TestEntry};
use crate::text;

impl CaseCounts {
    pub fn total(&self) -> usize {
        self.passed + self.failed + self.skipped
    }
}

/// Every case of a test, failures first. A missing or damaged file gives fewer.
pub fn read(run: &Run, test: &TestEntry) -> impl Iterator<Item = Case> + use<> {
    read_file(test.cases.as_ref().and_then(|cases| run.file(&cases.file)).as_deref())
}

pub fn failed(run: &Run, test: &TestEntry) -> impl Iterator<Item = Case> + use<> {
    read(run, test).take_while(|case| case.status.is_bad())
}

/// Such as ` (till::rounds and 2 more cases)`, or nothing, to append to a failure.
pub fn failed_in_brief(run: &Run, test: &TestEntry) -> String {
    let Some((first, counts)) = failed(run, test).next().zip(test.cases.as_ref()) else {
        return String::new();
    };
    match counts.failed.saturating_sub(1) {
        0 => format!(" ({})", first.title()),
        more => format!(" ({} and {})", first.title(), text::count(more, "more case")),
    }
}

pub fn read_file(path: Option<&Path>) -> impl Iterator<Item = Case> + use<> {
    let file = path.and_then(|path| File::open(path).ok());
    let lines = file.into_iter().flat_map(|file| BufReader::new(file).lines());
    lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok())
}

/// The cases in the text of such a file.
pub fn decode(lines: &str) -> Vec<Case> {
    lines.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub(super) fn write(
    mut out: impl Write,
    cases: impl IntoIterator<Item = impl serde::Serialize>,
) -> io::Result<()> {
    for case in cases {
        serde_json::to_writer(&mut out, &case)?;
        out.write_all(b"\n")?;
    }
    Ok(())
}

pub fn store(run_directory: &Path, slug: &str, mut cases: Vec<Case>) -> io::Result<CaseCounts> {
    cases.sort_by_key(|case| (!case.status.is_bad(), !case.flaky));
    let file = format!("cases/{slug}.jsonl");
    fs::create_dir_all(run_directory.join("cases"))?;
    let mut out = BufWriter::with_capacity(64 << 10, File::create(run_directory.join(&file))?);
    write(&mut out, &cases)?;
    out.flush()?;
    let count = |status| cases.iter().filter(|case| case.status == status).count();
    Ok(CaseCounts {
        passed: count(Status::Passed),
        failed: count(Status::Failed),
        skipped: count(Status::Skipped),
        flaky: cases.iter().filter(|case| case.flaky).count(),
        incomplete: false,
        file,
    })
}
