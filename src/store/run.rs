//! One run folder: reading and writing its record, and finding the files that it names.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde_saphyr::Error;
use serde_saphyr::budget::BudgetBreach;

use super::truncation;
use crate::document::MAX_DEPTH;
use crate::junit::writer;
use crate::model::record::RunRecord;
use crate::{STACK_BYTES, text};

pub const RECORD_FILE: &str = "run.yaml";
/// Becomes `run.yaml` once it is whole.
pub(super) const DRAFT_FILE: &str = "run.yaml.draft";
pub(super) const JUNIT_FILE: &str = "junit.xml";
pub(super) const MAX_RECORD_MIB: u64 = 256;
const HEADER: &str =
    "# yaml-language-server: $schema=https://testfile.dev/next/testrun.schema.json\n";

#[derive(Clone, Debug)]
pub struct Run {
    pub directory: PathBuf,
    pub record: RunRecord,
}

impl Run {
    pub fn open(directory: &Path) -> Result<Self> {
        let path = directory.join(RECORD_FILE);
        let mut record =
            read_record(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if record.id.is_empty() {
            record.id = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
        }
        Ok(Self { directory: directory.to_owned(), record })
    }

    /// The file that the record refers to, unless it is missing or lies outside the run.
    pub fn file(&self, reference: &str) -> Option<PathBuf> {
        file_in(&self.directory, reference)
    }

    pub fn write_junit(&self, suite_name: Option<&str>, out: &mut impl Write) -> io::Result<()> {
        let content = writer::RunContent {
            record: &self.record,
            read_cases: &|leaf| Box::new(super::cases::read(self, leaf)),
            read_log_excerpt: &|leaf| super::logs::ends(&self.file(leaf.log.as_ref()?)?).ok(),
        };
        writer::write(&content, suite_name, out)
    }

    /// The Testfile's `name`, which `junit.xml` holds and the record does not.
    pub fn read_suite_name(&self) -> Option<String> {
        writer::read_suite_name(&self.file(self.record.junit.as_ref()?)?)
    }

    /// Writes `junit.xml` and then the record, which is written even if the first fails.
    pub fn save(&mut self, suite_name: Option<&str>) -> Result<()> {
        let junit = self.write_file(JUNIT_FILE, |out| self.write_junit(suite_name, out));
        self.record.junit = junit.is_ok().then(|| JUNIT_FILE.to_owned());
        if junit.is_err() {
            let _ = fs::remove_file(self.directory.join(JUNIT_FILE));
        }
        self.write_record(DRAFT_FILE)?;
        junit
    }

    /// Rewrites `run.yaml` of a run that other processes may be reading or rewriting.
    pub fn replace_record(&self) -> Result<()> {
        let draft_name = format!("{DRAFT_FILE}-{:x}", fastrand::u64(..));
        self.write_record(&draft_name)
    }

    fn write_record(&self, draft_name: &str) -> Result<()> {
        self.write_file(draft_name, |out| write_yaml(&self.record, out))?;
        let path = self.directory.join(RECORD_FILE);
        fs::rename(self.directory.join(draft_name), &path)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Overwrites in place, so that room reserved for the file is used.
    fn write_file(
        &self,
        name: &str,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.directory.join(name);
        let attempt = || {
            let file = File::options().write(true).create(true).truncate(false).open(&path)?;
            let mut out = BufWriter::with_capacity(64 << 10, file);
            write(&mut out)?;
            let mut file = out.into_inner()?;
            let length = file.stream_position()?;
            file.set_len(length)
        };
        attempt().with_context(|| format!("cannot write {}", path.display()))
    }
}

/// As `Run::file`, without the record.
pub fn file_in(directory: &Path, reference: &str) -> Option<PathBuf> {
    let mut path = directory.to_owned();
    let mut is_file = false;
    for part in Path::new(reference).components() {
        let Component::Normal(name) = part else { return None };
        path.push(name);
        is_file = fs::symlink_metadata(&path).ok().filter(|found| !found.is_symlink())?.is_file();
    }
    is_file.then_some(path)
}

/// Threads for reading this many records, each of which recurses through its suite.
pub fn readers(records: usize) -> Result<rayon::ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = rayon::ThreadPoolBuilder::new().num_threads(records.clamp(1, cores));
    Ok(threads.stack_size(STACK_BYTES).build()?)
}

pub(super) fn read_record(path: &Path) -> Result<RunRecord> {
    let yaml = text::read_file(path, MAX_RECORD_MIB)?;
    let record = parse(&yaml)?;
    truncation::check_complete(&yaml, &record, || path.with_file_name(JUNIT_FILE).is_file())?;
    Ok(record)
}

fn parse(yaml: &str) -> Result<RunRecord> {
    let most_bytes = (MAX_RECORD_MIB << 20) as usize;
    // No record has more values than this.
    let values = most_bytes / 8;
    // A merged record of the TypeScript runner has an alias per test, to a few short values.
    // What aliases may add goes by the file's size, so that a small file is quickly refused.
    let size = yaml.len().max(16 << 10);
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: size },
        budget: serde_saphyr::budget! {
            max_events: values,
            max_nodes: values,
            max_aliases: values,
            max_anchors: values,
            max_total_scalar_bytes: size.saturating_mul(64).min(most_bytes),
            // A test with a matrix is two nodes, each a map in a list.
            max_depth: 4 * MAX_DEPTH + 10,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(yaml, options).map_err(|error| {
        match error.original_error() {
            Error::AliasReplayLimitExceeded { .. }
            | Error::Budget { breach: BudgetBreach::ScalarBytes { .. }, .. } => {
                anyhow!("its aliases expand past the limit for a file of its size")
            }
            _ => anyhow!("{error}"),
        }
    })
}

pub(super) fn decode_own_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    let mut json = serde_json::Deserializer::from_str(text);
    // The suite nests deeper than the default allows, and is our own writing.
    json.disable_recursion_limit();
    T::deserialize(&mut json).ok()
}

fn write_yaml(record: &RunRecord, out: &mut impl Write) -> io::Result<()> {
    out.write_all(HEADER.as_bytes())?;
    let options =
        serde_saphyr::ser_options! { compact_list_indent: false, prefer_block_scalars: false };
    serde_saphyr::to_io_writer_with_options(out, record, options).map_err(io::Error::other)
}
