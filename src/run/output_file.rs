//! Keeps an output flag from replacing a file that is not an earlier output of the same kind,
//! and from writing inside a stored run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use quick_xml::events::Event;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::attestation::bundle::{self, MAX_BUNDLE_MIB};
use crate::attestation::predicate::{PREDICATE_TYPE, Statement};
use crate::export::Reporter;
use crate::plan::timings::Timings;
use crate::store::identity::is_run_id;
use crate::store::run::RECORD_FILE;
use crate::text;
use crate::view::output::is_descriptor_path;

/// How many bytes at the start of a page or record are searched for its marker.
const HEAD_BYTES: u64 = 4096;
const MAX_LINK_COUNT: usize = 40;
const HTML_REPORT_MARKER: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:;";
const RECORD_KEYS: &[&str] = &["id", "startedAt", "status"];

/// For each command with `--json`, the top-level keys that identify its output. A signature of one
/// key matches only a file without other keys.
const JSON_SIGNATURES: &[(&str, &[&str])] = &[
    ("changes", &["gitRoot", "baseRef"]),
    ("diff", &["base", "compare", "newlyFailed"]),
    ("doctor", &["status", "checks"]),
    ("explain", &["run", "counts", "failures"]),
    ("github list", &["repo", "artifacts"]),
    ("gitlab list", &["project", "artifacts"]),
    ("inspect", &["path", "count", "tests"]),
    ("inspect run", RECORD_KEYS),
    ("repro", &["run", "test", "command"]),
    ("runs", &["runs"]),
    ("runs", &["considered", "flaky"]),
    ("s3 list", &["prefix", "archives"]),
    ("tags", &["order", "tags", "untagged"]),
    ("validate", &["path", "valid"]),
];

#[derive(Clone, Copy)]
pub enum OutputKind<'a> {
    /// What `--json` of this command writes.
    Json(&'a str),
    Report(Reporter),
    HtmlReport,
    Timings,
    Archive,
    Attestation,
}

/// Fails if `path` is inside a stored run, or is a regular file with content that is not an output of `kind`.
pub fn ensure_replaceable(path: &Path, kind: OutputKind) -> Result<()> {
    if is_descriptor_path(path) {
        return Ok(());
    }
    ensure!(
        !is_inside_stored_run(path),
        "refusing to write {}: it is inside a stored run; name an output file outside .testfile/runs",
        path.display()
    );
    let has_content = path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0);
    if !has_content {
        return Ok(());
    }
    let file = File::open(path)
        .with_context(|| format!("cannot read {} before replacing it", path.display()))?;
    ensure!(
        kind.matches_content(path, BufReader::new(file)),
        "refusing to replace {}: it is not {}; name another output file, or delete this one",
        path.display(),
        kind.describe()
    );
    Ok(())
}

/// Checks `path` both as written and with symlinks resolved, because a run or `runs` may be a link.
fn is_inside_stored_run(path: &Path) -> bool {
    let is_run_storage = |directory: &Path| {
        directory.ends_with(".testfile/runs")
            || (directory.file_name().is_some_and(|name| is_run_id(&name.to_string_lossy()))
                && directory.join(RECORD_FILE).is_file())
    };
    let Ok(path) = std::path::absolute(path) else { return false };
    // The target of a dangling link is created by writing to the link.
    let link_targets =
        std::iter::successors(Some(path), |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let resolve_links = |path: &Path| {
        path.ancestors().find_map(|ancestor| {
            Some(dunce::canonicalize(ancestor).ok()?.join(path.strip_prefix(ancestor).ok()?))
        })
    };
    (link_targets.take(MAX_LINK_COUNT))
        .flat_map(|path| [resolve_links(&path), Some(path)])
        .flatten()
        .any(|path| path_clean::clean(path).ancestors().skip(1).any(is_run_storage))
}

impl OutputKind<'_> {
    fn describe(self) -> String {
        let command = match self {
            Self::Json(command) => &format!("{command} --json"),
            Self::Report(Reporter::Junit) => return "a JUnit report".to_owned(),
            Self::Report(Reporter::Json) => "start --reporter json",
            Self::HtmlReport => "report",
            Self::Timings => "timings",
            Self::Archive => "archive pack",
            Self::Attestation => "attest",
        };
        format!("an earlier output of `testfile {command}`")
    }

    fn matches_content(self, path: &Path, mut file: BufReader<File>) -> bool {
        match self {
            Self::Json(command) => {
                let keys = read_json_keys(file);
                let mut signatures = JSON_SIGNATURES.iter().filter(|(name, _)| *name == command);
                signatures.any(|(_, signature)| matches_signature(&keys, signature))
            }
            Self::Report(Reporter::Json) => matches_signature(&read_json_keys(file), RECORD_KEYS),
            Self::Report(Reporter::Junit) => is_junit_report(file),
            Self::HtmlReport => head_contains(file, HTML_REPORT_MARKER),
            Self::Timings => serde_json::from_reader::<_, Timings>(file).is_ok(),
            Self::Archive if file.fill_buf().is_ok_and(|head| head.starts_with(b"PK")) => {
                is_run_zip(file)
            }
            Self::Archive => is_run_tgz(file).unwrap_or(false),
            Self::Attestation => {
                matches_signature(&read_json_keys(file), &["result", "configuration", "testfile"])
                    || is_test_result_bundle(path)
            }
        }
    }
}

fn matches_signature(keys: &[String], signature: &[&str]) -> bool {
    signature.iter().all(|expected| keys.iter().any(|key| key == expected))
        && (signature.len() > 1 || keys.len() == 1)
}

/// The top-level keys of a JSON object. Streams the file, and accepts one that an interrupted
/// command truncated. Empty for any other content.
fn read_json_keys(file: impl Read) -> Vec<String> {
    struct KeyCollector<'a>(&'a mut Vec<String>);

    impl<'de> Visitor<'de> for KeyCollector<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some(key) = map.next_key()? {
                self.0.push(key);
                map.next_value::<IgnoredAny>()?;
            }
            Ok(())
        }
    }

    let (mut keys, mut json) = (Vec::new(), serde_json::Deserializer::from_reader(file));
    match json.deserialize_map(KeyCollector(&mut keys)).and_then(|()| json.end()) {
        Err(error) if !error.is_eof() => Vec::new(),
        _ => keys,
    }
}

/// Accepts the report of any tool: `ci` defaults to `junit.xml`, which test frameworks write too.
fn is_junit_report(file: impl BufRead) -> bool {
    let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(file.take(HEAD_BYTES)), Vec::new());
    loop {
        match xml.read_event_into(&mut buffer) {
            Ok(Event::Start(root) | Event::Empty(root)) => {
                return matches!(root.name().as_ref(), "testsuites" | "testsuite");
            }
            Ok(Event::Decl(_) | Event::Comment(_) | Event::PI(_)) => {}
            Ok(Event::Text(text)) if text.trim_ascii().is_empty() => {}
            _ => return false,
        }
    }
}

fn head_contains(file: impl Read, marker: &str) -> bool {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head).is_ok()
        && String::from_utf8_lossy(&head).contains(marker)
}

fn is_run_record(file: impl Read) -> bool {
    head_contains(file, "startedAt")
}

fn is_run_zip(file: BufReader<File>) -> bool {
    zip::ZipArchive::new(file)
        .is_ok_and(|mut zip| zip.by_name(RECORD_FILE).is_ok_and(is_run_record))
}

/// True if the first entry is a directory that contains a record and all other entries.
fn is_run_tgz(file: impl BufRead) -> io::Result<bool> {
    let mut archive = tar::Archive::new(MultiGzDecoder::new(file));
    let (mut root, mut has_record) = (None, false);
    for entry in archive.entries()? {
        let entry = entry?;
        let path = entry.path()?.into_owned();
        let Ok(name) = path.strip_prefix(root.get_or_insert_with(|| path.clone())) else {
            return Ok(false);
        };
        has_record |= name == RECORD_FILE && is_run_record(entry);
    }
    Ok(has_record)
}

fn is_test_result_bundle(path: &Path) -> bool {
    (text::read_file(path, MAX_BUNDLE_MIB).ok())
        .and_then(|content| bundle::read_unverified_statement(&content))
        .and_then(|statement| serde_json::from_slice::<Statement<IgnoredAny>>(&statement).ok())
        .is_some_and(|statement| statement.predicate_type == PREDICATE_TYPE)
}
