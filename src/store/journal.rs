//! Results as they come, so that a killed runner still leaves a readable run.
//!
//! The first line is the record with every test `aborted`; each later line replaces
//! a part of it. The journal goes once `run.yaml` is there.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::run::{DRAFT_FILE, Run, decode_own_json};
use crate::model::record::{Pairs, RunRecord, ServiceEntry, TestEntry, Time};

pub const JOURNAL_FILE: &str = "journal.jsonl";
const MAX_RESERVE: usize = 4 << 20;
const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Opening<'a> {
    name: Option<Cow<'a, str>>,
    record: Cow<'a, RunRecord>,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Environment { env: Pairs, ports: IndexMap<String, u16> },
    Test(usize, TestEntry),
    Service(usize, ServiceEntry),
}

impl Change {
    pub fn apply(self, record: &mut RunRecord) {
        fn put<T>(list: &mut Vec<T>, position: usize, entry: T) {
            match list.get_mut(position) {
                Some(known) => *known = entry,
                None => list.push(entry),
            }
        }
        match self {
            Self::Environment { env, ports } => (record.env, record.ports) = (env, ports),
            Self::Test(position, entry) => put(&mut record.tests, position, entry),
            Self::Service(position, entry) => put(&mut record.services, position, entry),
        }
    }
}

pub struct Journal(File);

impl Journal {
    pub fn create(run: &Run, suite_name: Option<&str>) -> io::Result<Self> {
        let mut journal = Self(File::create_new(run.directory.join(JOURNAL_FILE))?);
        let length = journal.write(&Opening {
            name: suite_name.map(Cow::Borrowed),
            record: Cow::Borrowed(&run.record),
        })?;
        // Room for the record, in case a test fills the disk.
        fs::write(
            run.directory.join(DRAFT_FILE),
            vec![b'\n'; (4 * length + 4096).min(MAX_RESERVE)],
        )?;
        Ok(journal)
    }

    pub fn append(&mut self, change: &Change) -> io::Result<()> {
        self.write(change).map(drop)
    }

    fn write(&mut self, value: &impl Serialize) -> io::Result<usize> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.0.write_all(&line).map(|()| line.len())
    }
}

/// Updates the journal's mtime until it is dropped. `read` takes that as the end of a killed run,
/// which may have had no event for a long time.
pub async fn run_heartbeat(run_directory: PathBuf) {
    let path = run_directory.join(JOURNAL_FILE);
    loop {
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        // A failure only makes the duration of a killed run too short.
        let journal = File::options().write(true).open(&path);
        let _ = journal.and_then(|journal| journal.set_modified(SystemTime::now()));
    }
}

/// The run so far, and its suite's name. A test that is running has a start and is `aborted`.
pub fn read(directory: &Path) -> Result<(Run, Option<String>)> {
    let file = File::open(directory.join(JOURNAL_FILE))?;
    let last_change = Time(file.metadata()?.modified()?.try_into()?);
    let mut lines = BufReader::new(file).lines().map_while(Result::ok);
    let opening: Opening = lines
        .next()
        .and_then(|line| decode_own_json(&line))
        .context("the journal has no opening")?;
    let mut run = Run { directory: directory.to_owned(), record: opening.record.into_owned() };
    // The last line may be cut off.
    lines
        .filter_map(|line| decode_own_json::<Change>(&line))
        .for_each(|change| change.apply(&mut run.record));
    run.record.duration_ms = last_change.ms_since(run.record.started_at);
    Ok((run, opening.name.map(Cow::into_owned)))
}

/// Turns the journal of a runner that is gone into an aborted run.
pub fn recover(directory: &Path) -> Result<Run> {
    let (mut run, name) = read(directory)?;
    let record = &mut run.record;
    for test in record.tests.iter_mut().filter(|test| test.is_unfinished()) {
        test.error = Some("the runner was killed".to_owned());
        test.duration_ms =
            test.started_after_ms.map(|offset| record.duration_ms.saturating_sub(offset));
    }
    let logs = record
        .tests
        .iter_mut()
        .map(|test| &mut test.log)
        .chain(record.services.iter_mut().map(|service| &mut service.log));
    for log in logs {
        log.take_if(|log| !directory.join(log).exists());
    }
    // Where nothing can be written, the run is still there to be read.
    if run.save(name.as_deref()).is_ok() {
        let _ = fs::remove_file(directory.join(JOURNAL_FILE));
    }
    Ok(run)
}
