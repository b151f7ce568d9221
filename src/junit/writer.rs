//! A run as JUnit XML, written one case at a time.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::{Writer, XmlVersion};

use crate::model::case::Case;
use crate::model::record::{RunRecord, Status, TestEntry, in_brackets};
use crate::text;

/// A record, and access to the files that it refers to.
pub struct RunContent<'a> {
    pub record: &'a RunRecord,
    pub read_cases: &'a dyn Fn(&TestEntry) -> Box<dyn Iterator<Item = Case>>,
    /// The start and the end of a test's log.
    pub read_log_excerpt: &'a dyn Fn(&TestEntry) -> Option<String>,
}

pub fn write(run: &RunContent, suite_name: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    let record = run.record;
    let gaps = completeness_case(record);
    let leaves: Vec<_> = record.leaves().chain(&gaps).collect();
    let count = |is_counted: fn(Status) -> bool| {
        let of_leaf = |leaf: &&TestEntry| {
            let cases = leaf.cases.clone().unwrap_or_default();
            let counts = [
                (leaf.status, 1),
                (Status::Passed, cases.passed),
                (Status::Failed, cases.failed),
                (Status::Skipped, cases.skipped),
            ];
            counts.into_iter().filter(|(status, _)| is_counted(*status)).map(|(_, count)| count)
        };
        leaves.iter().flat_map(of_leaf).sum::<usize>().to_string()
    };
    let totals = [
        ("tests", count(|_| true)),
        ("failures", count(Status::is_bad)),
        ("skipped", count(|status| status == Status::Skipped)),
        ("time", seconds(record.duration_ms)),
    ];
    let totals = || totals.iter().map(|(key, value)| (*key, value.as_str()));
    let root = record
        .suite
        .as_ref()
        .map(|root| &root.path)
        .or(record.tests.first().map(|root| &root.path));
    let root = root.and_then(|path| path.split('/').next()).unwrap_or("testfile");

    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suites = xml
        .create_element("testsuites")
        .with_attribute(("name", &*clean(suite_name.unwrap_or("testfile"))));
    suites.with_attributes(totals()).write_inner_content(|xml| {
        xml.create_element("testsuite")
            .with_attribute(("name", &*clean(root)))
            .with_attributes(totals())
            .with_attribute(("timestamp", &*record.started_at.to_string()))
            .write_inner_content(|xml| {
                leaves.iter().try_for_each(|leaf| {
                    write_case(run, leaf, xml)?;
                    write_inner_cases(run, leaf, xml)
                })
            })
            .map(drop)
    })?;
    out.write_all(b"\n")
}

/// The `suite_name` with which `write` wrote `file`.
pub fn read_suite_name(file: &Path) -> Option<String> {
    let mut xml = quick_xml::Reader::from_file(file).ok()?;
    let mut buffer = Vec::new();
    loop {
        match xml.read_event_into(&mut buffer).ok()? {
            Event::Start(root) => {
                let name = root.try_get_attribute("name").ok()??;
                return Some(name.normalized_value(XmlVersion::Implicit1_0).ok()?.into_owned());
            }
            Event::Eof => return None,
            _ => {}
        }
    }
}

/// The report of an incomplete merge must not look green.
fn completeness_case(record: &RunRecord) -> Option<TestEntry> {
    let missing = record.missing()?;
    Some(TestEntry {
        path: "merge/complete".to_owned(),
        status: Status::Failed,
        error: Some(format!("missing: {}", missing.legs.join("; "))),
        ..TestEntry::default()
    })
}

fn write_case(run: &RunContent, leaf: &TestEntry, xml: &mut Writer<impl Write>) -> io::Result<()> {
    let (class, name) = leaf.path.rsplit_once('/').unwrap_or((&leaf.path, &leaf.path));
    let case = xml.create_element("testcase").with_attributes([
        ("name", &*clean(&format!("{name}{}", in_brackets(&leaf.variants)))),
        ("classname", &*clean(class)),
        ("time", &*seconds(leaf.duration_ms.unwrap_or(0))),
    ]);
    match leaf.status {
        Status::Passed => case.write_empty(),
        Status::Skipped => {
            case.write_inner_content(|xml| xml.create_element("skipped").write_empty().map(drop))
        }
        bad => case.write_inner_content(|xml| {
            let log = (run.read_log_excerpt)(leaf);
            let evidence = clean(log.as_deref().or(leaf.error.as_deref()).unwrap_or(bad.name()));
            xml.create_element("failure")
                .with_attribute(("message", bad.name()))
                .write_text_content(BytesText::new(&evidence))
                .map(drop)
        }),
    }
    .map(drop)
}

/// The cases that the leaf's own reports gave, with its path as their class.
fn write_inner_cases(
    run: &RunContent,
    leaf: &TestEntry,
    xml: &mut Writer<impl Write>,
) -> io::Result<()> {
    let mut seen = HashMap::new();
    for case in (run.read_cases)(leaf) {
        // GitLab drops a case whose name it has seen.
        let name = match *seen.entry(case.title()).and_modify(|times| *times += 1).or_insert(1) {
            1 => case.title(),
            times => format!("{} ({times})", case.title()),
        };
        let attributes = [
            ("name", Some(name)),
            ("classname", Some(format!("{}{}", leaf.path, in_brackets(&leaf.variants)))),
            ("time", Some(seconds(case.duration_ms.unwrap_or(0)))),
            ("file", case.file),
            ("line", case.line.map(|line| line.to_string())),
        ];
        let element = attributes
            .iter()
            .filter_map(|(key, value)| Some((*key, clean(value.as_ref()?))))
            .fold(xml.create_element("testcase"), |element, (key, value)| {
                element.with_attribute((key, &*value))
            });
        if case.status == Status::Passed {
            element.write_empty()?;
            continue;
        }
        let message = clean(case.message.as_deref().unwrap_or(case.status.name()));
        let details = case.details.as_deref().map_or_else(|| message.clone(), clean);
        element.write_inner_content(|xml| {
            xml.create_element(if case.status.is_bad() { "failure" } else { "skipped" })
                .with_attribute(("message", &*message))
                .write_text_content(BytesText::new(&details))
                .map(drop)
        })?;
    }
    Ok(())
}

/// Without colour codes and the characters that XML 1.0 forbids.
fn clean(text: &str) -> String {
    let mut text = text::plain(text);
    text.retain(|c| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..));
    text
}

fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
}
