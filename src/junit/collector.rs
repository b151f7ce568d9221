//! From the reports that a test wrote to cases that are fit to keep: masked, short and placed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::reader::{self, DocumentKind};
use super::retries::RetryIndex;
use super::source_location::SourceLocator;
use crate::model::case::Case;
use crate::secrets::masker::Masker;
use crate::text;

const MAX_REPORT_MIB: u64 = 256;
const MAX_NAME_LEN: usize = 1000;
const MAX_MESSAGE_LEN: usize = 500;
const MAX_DETAILS_LEN: usize = 8000;
/// Finding a failure's file takes a few looks at the disk.
const FAILURES_LOCATED: usize = 1000;

pub struct Collector {
    pub project: PathBuf,
    pub workdir: PathBuf,
    pub masker: Masker,
    /// Whether the process that wrote the reports exited with 0.
    pub is_exit_success: bool,
}

#[derive(Default)]
pub struct Collected {
    pub cases: Vec<Case>,
    /// How many reports were parsed, including those without a case.
    pub report_count: usize,
    /// The reports that could not be read, and why.
    pub errors: Vec<String>,
}

/// Where a file was found, which decides whether it may be something other than a report.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReportOrigin {
    /// At `TESTFILE_JUNIT`: it must be a report.
    Variable,
    /// In a directory at `TESTFILE_JUNIT`: it may be XML with another root element.
    VariableDirectory,
    /// Among the artifacts: it is a report only if it starts with a report's root element.
    Artifact,
}

pub fn is_xml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"))
}

impl Collector {
    /// Reads a report, or the reports in a folder and below it.
    pub fn add(&self, path: &Path, name: &str, origin: ReportOrigin, into: &mut Collected) {
        if let Ok(entries) = fs::read_dir(path) {
            let is_wanted = |entry: &fs::DirEntry| {
                is_xml(&entry.path()) && entry.path().is_file()
                    || entry.file_type().is_ok_and(|kind| kind.is_dir())
            };
            let mut entries: Vec<_> = entries.flatten().filter(is_wanted).collect();
            entries.sort_by_key(fs::DirEntry::file_name);
            for entry in entries {
                let name = format!("{name}/{}", entry.file_name().to_string_lossy());
                self.add(&entry.path(), &name, ReportOrigin::VariableDirectory, into);
            }
            return;
        }
        match self.read_cases(path, origin) {
            Ok(None) => {}
            Ok(Some(cases)) => {
                into.report_count += 1;
                into.cases.extend(cases);
            }
            Err(cause) => {
                into.errors.push(format!("the JUnit report {name} is unreadable: {cause:.200}"));
            }
        }
    }

    /// `None` for a file that is not a report.
    fn read_cases(&self, path: &Path, origin: ReportOrigin) -> Result<Option<Vec<Case>>> {
        let found = fs::metadata(path)?;
        ensure!(found.is_file(), "it is no regular file");
        let is_oversize = found.len() > MAX_REPORT_MIB << 20;
        let places = SourceLocator { project: &self.project, workdir: &self.workdir };
        let (mut cases, mut retries, mut failures) = (Vec::new(), RetryIndex::default(), 0);
        let source =
            std::io::Read::take(File::open(path)?, if is_oversize { 4096 } else { found.len() });
        let read = reader::read(source, |case, suite| {
            retries.add_case(cases.len(), &case, suite);
            let mut case = self.tidy(case);
            failures += usize::from(case.status.is_bad());
            if case.status.is_bad() && failures <= FAILURES_LOCATED {
                places.locate(&mut case);
            } else {
                case.file = case.file.map(|file| places.relative(&file));
            }
            case.details = case.details.map(both_ends);
            cases.push(case);
        });
        match (&read, origin) {
            (Ok(DocumentKind::Report) | Err(_), _) => {}
            (Ok(DocumentKind::OtherXml), ReportOrigin::Variable) => {
                bail!("its root is neither <testsuites> nor <testsuite>")
            }
            (Ok(DocumentKind::OtherXml), _) | (_, ReportOrigin::Artifact) => return Ok(None),
            (Ok(DocumentKind::NotXml), _) => bail!("it holds no XML"),
        }
        ensure!(!is_oversize, "it is larger than the limit of {MAX_REPORT_MIB} MiB");
        read.map(|_| Some(retries.merge_retries(cases, self.is_exit_success)))
    }

    /// Masks before it cuts, which could leave a part of a secret.
    fn tidy(&self, case: Case) -> Case {
        // pytest spells the escape character out.
        let clean = |text: &str| {
            self.masker.text(&text::plain(&text::with_newlines(text).replace("#x1B[", "\x1b[")))
        };
        let short =
            |text: &str, length| console::truncate_str(text.trim(), length, "…").into_owned();
        let name = short(&clean(&case.name), MAX_NAME_LEN);
        let class = case.class.map(|class| short(&clean(&class), MAX_NAME_LEN));
        let details =
            case.details.map(|text| clean(&text).trim_matches('\n').trim_end().to_owned());
        // go-junit-report's message is always `Failed`.
        let message = case.message.map(|text| clean(&text)).filter(|text| text != "Failed");
        let first_line = message
            .iter()
            .chain(&details)
            .flat_map(|text| text.lines())
            .find(|line| !line.trim().is_empty());
        let summary = first_line.map(|line| short(line, MAX_MESSAGE_LEN));
        let details = details.filter(|text| !text.is_empty()).or(message);
        Case {
            class: class.filter(|class| *class != name),
            name,
            details: details.filter(|text| case.status.is_bad() && Some(text) != summary.as_ref()),
            message: summary,
            file: case.file.map(|file| clean(&file)),
            ..case
        }
    }
}

fn both_ends(text: String) -> String {
    if text.len() <= MAX_DETAILS_LEN {
        return text;
    }
    let head = text.floor_char_boundary(MAX_DETAILS_LEN / 2);
    let tail = text.ceil_char_boundary(text.len() - MAX_DETAILS_LEN / 2);
    format!("{}\n… {} bytes are left out …\n{}", &text[..head], tail - head, &text[tail..])
}
