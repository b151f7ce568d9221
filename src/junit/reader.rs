//! Reads JUnit XML in its common dialects, as a stream. A suite's totals can add a failure
//! that no case reports; they never remove one.

use std::borrow::Cow;
use std::io::{BufReader, Read};

use anyhow::{Result, ensure};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use crate::model::case::Case;
use crate::model::record::Status;

/// The name of the case that represents a failure of the suite itself.
const SUITE_CASE_NAME: &str = "(suite)";
const FAILED_STATUSES: [&str; 9] = [
    "fail",
    "failed",
    "failure",
    "error",
    "errored",
    "aborted",
    "interrupted",
    "panicked",
    "timedout",
];
/// The children of a case that a suite's `failures` and `errors` may count.
const FAILURE_ELEMENTS: [&str; 6] =
    ["failure", "error", "flakyFailure", "flakyError", "rerunFailure", "rerunError"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DocumentKind {
    Report,
    OtherXml,
    /// It has no root element.
    NotXml,
}

/// The program that wrote a suite, as far as its cases are read differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Producer {
    Pytest,
    Gotestsum,
    Jest,
    /// The root is a `<testsuite>`, as Gradle writes it. Excludes Surefire, which names its schema.
    SingleSuite,
    #[default]
    Other,
}

/// The innermost `<testsuite>` or `<testsuites>` around a case.
#[derive(Default)]
pub struct SuiteInfo {
    /// Unique within the report.
    pub index: usize,
    pub name: Option<String>,
    pub producer: Producer,
    /// The `tests` attribute.
    pub declared_count: Option<usize>,
    declared_skipped_count: Option<usize>,
    declared_failure_count: usize,
    declared_error_count: usize,
    observed: ObservedFailures,
    depth: usize,
}

/// What the cases of a suite and of its nested suites report.
#[derive(Clone, Copy, Default)]
struct ObservedFailures {
    /// Includes the failed executions of flaky and todo cases.
    element_count: usize,
    has_failed_case: bool,
    has_gotestsum_suite: bool,
}

impl ObservedFailures {
    fn merge(&mut self, nested: Self) {
        self.element_count += nested.element_count;
        self.has_failed_case |= nested.has_failed_case;
        self.has_gotestsum_suite |= nested.has_gotestsum_suite;
    }
}

impl SuiteInfo {
    fn create_failed_case(&self, message: Option<String>) -> Case {
        let (name, class) = (SUITE_CASE_NAME.to_owned(), self.name.clone());
        Case { name, class, status: Status::Failed, message, ..Case::default() }
    }

    /// A failed case, if the suite's totals count a failure that no element accounts for.
    fn find_unreported_failure(&self) -> Option<Case> {
        let ObservedFailures { element_count, has_failed_case, has_gotestsum_suite } =
            self.observed;
        // gotestsum's `errors` counts the lines on stderr, such as linker warnings.
        let errors = if has_gotestsum_suite { 0 } else { self.declared_error_count };
        let failures = self.declared_failure_count;
        (!has_failed_case && failures.saturating_add(errors) > element_count).then(|| {
            self.create_failed_case(Some(format!(
                "the suite declares failures={failures} and errors={errors}, but has no failed case"
            )))
        })
    }
}

#[derive(Default)]
struct OpenCase {
    case: Case,
    depth: usize,
    /// It has CTest's attributes for a test that was skipped or could not start.
    is_ctest_not_run: bool,
    /// `node --test` writes the failure of a todo case, but does not count it.
    is_todo: bool,
    /// The failure that its attributes imply, for a case without a `<failure>` or `<error>`.
    implied_failure: Option<String>,
    failure_element_count: usize,
}

/// Passes each case to `accept`, with its text as written. An error is from inside a report.
pub fn read(source: impl Read, mut accept: impl FnMut(Case, &SuiteInfo)) -> Result<DocumentKind> {
    // A stray byte in a test's output must not cost the whole report.
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(source);
    let mut reader = Reader::from_reader(BufReader::with_capacity(64 << 10, text));
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let (mut buffer, mut depth, mut suite_count) = (Vec::new(), 0_usize, 0);
    let mut suites: Vec<SuiteInfo> = Vec::new();
    let mut open: Option<OpenCase> = None;
    let mut is_in_cause = false;
    loop {
        buffer.clear();
        let event = match reader.read_event_into(&mut buffer) {
            Ok(Event::Eof) | Err(_) if suite_count == 0 => return Ok(DocumentKind::NotXml),
            event => event?,
        };
        let mut add = |text: &str| {
            if let Some(OpenCase { case, .. }) = open.as_mut().filter(|_| is_in_cause) {
                case.details.get_or_insert_default().push_str(text);
            }
        };
        match event {
            Event::Start(tag) => {
                depth += 1;
                match (tag.local_name().as_ref(), &mut open) {
                    ("testsuites" | "testsuite", None) => {
                        suites.push(begin_suite(&tag, suite_count, depth, suites.last()));
                        suite_count += 1;
                    }
                    _ if suite_count == 0 => return Ok(DocumentKind::OtherXml),
                    ("testcase", None) => open = Some(begin_case(&tag, depth)),
                    ("failure" | "error", None) => {
                        open =
                            suites.last().filter(|suite| depth == suite.depth + 1).map(|suite| {
                                let case = suite.create_failed_case(attribute(&tag, "message"));
                                OpenCase { case, depth, ..OpenCase::default() }
                            });
                        is_in_cause = open.is_some();
                    }
                    ("property", None)
                        if attribute(&tag, "name").as_deref() == Some("go.version") =>
                    {
                        if let Some(suite) = suites.last_mut() {
                            suite.producer = Producer::Gotestsum;
                            suite.observed.has_gotestsum_suite = true;
                        }
                    }
                    (_, Some(open)) if depth == open.depth + 1 => is_in_cause = apply(&tag, open),
                    _ => {}
                }
            }
            Event::End(_) => {
                if let Some(open) = open.take_if(|open| open.depth == depth) {
                    let mut outside_root = SuiteInfo::default();
                    let suite = suites.last_mut().unwrap_or(&mut outside_root);
                    suite.observed.element_count += open.failure_element_count;
                    let case = finish_case(open, suite);
                    suite.observed.has_failed_case |= case.status.is_bad();
                    accept(case, suite);
                }
                if let Some(mut suite) = suites.pop_if(|suite| suite.depth == depth) {
                    if let Some(case) = suite.find_unreported_failure() {
                        suite.observed.has_failed_case = true;
                        accept(case, &suite);
                    }
                    if let Some(parent) = suites.last_mut() {
                        parent.observed.merge(suite.observed);
                    }
                }
                depth = depth.saturating_sub(1);
                is_in_cause &= open.as_ref().is_some_and(|open| depth > open.depth);
            }
            Event::Text(text) => add(&text),
            Event::CData(text) => add(&text),
            Event::GeneralRef(name) => add(&unescaped(&format!("&{};", &*name))),
            Event::Eof => {
                ensure!(depth == 0, "it is cut off");
                return Ok(DocumentKind::Report);
            }
            _ => {}
        }
    }
}

fn begin_suite(
    tag: &BytesStart,
    index: usize,
    depth: usize,
    parent: Option<&SuiteInfo>,
) -> SuiteInfo {
    let name = attribute(tag, "name");
    let is_testsuite = tag.local_name().as_ref() == "testsuite";
    let producer = match (parent.map(|parent| parent.producer), name.as_deref()) {
        (Some(inherited @ (Producer::Pytest | Producer::Jest)), _) => inherited,
        (None, Some("pytest tests")) | (_, Some("pytest")) => Producer::Pytest,
        (None, Some("jest tests")) => Producer::Jest,
        (None, _) if is_testsuite && attribute(tag, "xsi:noNamespaceSchemaLocation").is_none() => {
            Producer::SingleSuite
        }
        _ => Producer::Other,
    };
    let parse_count = |key| attribute(tag, key)?.trim().parse::<usize>().ok();
    SuiteInfo {
        index,
        name,
        producer,
        declared_count: parse_count("tests"),
        declared_skipped_count: parse_count("skipped"),
        declared_failure_count: parse_count("failures").unwrap_or(0),
        declared_error_count: parse_count("errors").unwrap_or(0),
        observed: ObservedFailures::default(),
        depth,
    }
}

fn begin_case(tag: &BytesStart, depth: usize) -> OpenCase {
    // Surefire writes `1,234.5`, and in some locales `0,5`.
    let seconds = attribute(tag, "time").and_then(|time| {
        time.replace(',', if time.contains('.') { "" } else { "." }).parse::<f64>().ok()
    });
    // CTest writes `disabled`; GoogleTest writes `notrun`, and always a `result`.
    let status = attribute(tag, "status");
    let is_disabled = matches!(status.as_deref(), Some("disabled" | "notrun"));
    let mut case = Case {
        name: attribute(tag, "name").unwrap_or_default(),
        class: attribute(tag, "classname"),
        status: if is_disabled { Status::Skipped } else { Status::Passed },
        message: is_disabled.then(|| "disabled".to_owned()),
        duration_ms: seconds
            .filter(|seconds| (0.0..1e9).contains(seconds))
            .map(|seconds| (seconds * 1000.0).round() as u64),
        file: attribute(tag, "file"),
        line: attribute(tag, "line").and_then(|line| line.parse().ok()),
        ..Case::default()
    };
    let is_ctest_not_run = status.as_deref() == Some("notrun")
        && attribute(tag, "result").is_none()
        && case.class.as_ref() == Some(&case.name);
    let mut implied_failure = status
        .filter(|status| FAILED_STATUSES.iter().any(|failed| status.eq_ignore_ascii_case(failed)))
        .map(|status| format!("the case has status=\"{status}\""));
    // pytest names a case only once it has a result; `pytest.exit` or an interrupt prevents that.
    if case.class.is_none() && matches!(tag.try_get_attribute("name"), Ok(None)) {
        case.name = "(unnamed)".to_owned();
        implied_failure.get_or_insert_with(|| "the run was aborted during this case".to_owned());
    }
    OpenCase { case, depth, is_ctest_not_run, implied_failure, ..OpenCase::default() }
}

fn finish_case(open: OpenCase, suite: &SuiteInfo) -> Case {
    let mut case = open.case;
    if open.implied_failure.is_some() && open.failure_element_count == 0 {
        (case.status, case.message) = (Status::Failed, open.implied_failure);
    }
    // jest-junit writes a todo case like a passed one, and leaves it out of the suite's totals.
    if suite.producer == Producer::Jest
        && case.status == Status::Passed
        && suite.declared_count.is_some()
        && suite.declared_count == suite.declared_skipped_count
    {
        (case.status, case.message) = (Status::Skipped, Some("todo".to_owned()));
    }
    Case { flaky: case.flaky && case.status == Status::Passed, ..case }
}

/// Whether the text of this child of a case tells why the case did not pass.
fn apply(tag: &BytesStart, open: &mut OpenCase) -> bool {
    open.failure_element_count +=
        usize::from(FAILURE_ELEMENTS.contains(&tag.local_name().as_ref()));
    let (case, mut message) = (&mut open.case, attribute(tag, "message"));
    match (tag.local_name().as_ref(), case.status) {
        ("failure", Status::Skipped) if open.is_todo => return false,
        ("failure" | "error", Status::Failed) => {
            case.details.get_or_insert_default().push_str("\n\n");
            return true;
        }
        ("failure" | "error", _) => case.status = Status::Failed,
        // CTest fails a test that could not start, as for a missing executable, but writes it as skipped.
        ("skipped", _)
            if open.is_ctest_not_run
                && message.as_ref().is_some_and(|text| !text.starts_with("SKIP_")) =>
        {
            case.status = Status::Failed;
        }
        ("skipped", Status::Passed | Status::Skipped) => {
            let kind = attribute(tag, "type");
            open.is_todo = kind.as_deref() == Some("todo");
            // Without a reason, `node --test` writes `true`.
            if message.as_deref() == Some("true") {
                message = kind;
            }
            case.status = Status::Skipped;
        }
        (name, _) => {
            case.flaky |= matches!(name, "flakyFailure" | "flakyError");
            return false;
        }
    }
    (case.message, case.details) = (message, None);
    true
}

fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let found = tag.try_get_attribute(name).ok()??;
    let value = unescaped(&found.value).into_owned();
    (!value.trim().is_empty()).then_some(value)
}

/// Entities that the file declares are never expanded.
fn unescaped(text: &str) -> Cow<'_, str> {
    unescape(text).unwrap_or(Cow::Borrowed(text))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use quick_xml::escape::escape;

    use super::*;

    fn cases(xml: &[u8]) -> Result<Vec<Case>> {
        let mut cases = Vec::new();
        ensure!(read(xml, |case, _| cases.push(case))? == DocumentKind::Report);
        Ok(cases)
    }

    #[test]
    fn a_byte_order_mark_is_obeyed_and_a_stray_byte_is_replaced() {
        let xml = "\u{feff}<testsuite><testcase name='é'/></testsuite>";
        let wide: Vec<_> = xml.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let stray = b"<testsuite><testcase name='\xe9'/></testsuite>";
        for (bytes, name) in [(xml.as_bytes(), "é"), (&wide, "é"), (stray, "\u{fffd}")] {
            assert_eq!(cases(bytes).unwrap()[0].name, name);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

        #[test]
        fn any_text_survives_and_any_cut_is_noticed(text in "x\\PC{0,30}", cut in any::<prop::sample::Index>()) {
            let escaped = escape(&text);
            let xml = format!(
                "<testsuite><testcase name=\"{escaped}\"><error>{escaped}</error></testcase></testsuite>"
            );
            let read = cases(xml.as_bytes()).unwrap();
            prop_assert_eq!((&read[0].name, read[0].details.as_ref()), (&text, Some(&text)));
            prop_assert!(cases(&xml.as_bytes()[..cut.index(xml.len())]).is_err());
        }
    }
}
