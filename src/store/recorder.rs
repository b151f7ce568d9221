//! Turns a run's events into its folder. Trouble in writing never stops the run.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use super::history::History;
use super::identity::generate_run_id;
use super::journal::{Change, JOURNAL_FILE, Journal};
use super::names::slug;
use super::remask::remask_run;
use super::run::{RECORD_FILE, Run};
use super::run_lock::RunLock;
use crate::model::event::{Event, ServiceRef, ServiceState, Source, TestResult};
use crate::model::record::{
    GitRevision, RunRecord, ServiceEntry, SplitAssignment, Status, SuiteNode, TestEntry, Tested,
    Time,
};
use crate::plan::dependency_graph::{DependencyGraph, Edges};
use crate::plan::selection::Selection;
use crate::plan::suite::{ROOT, Suite, TestId};
use crate::process::Stream;
use crate::secrets::masker::Masker;

pub const INTERRUPTED_EXIT_CODE: i32 = 130;

pub struct Recorder {
    history: History,
    suite: Arc<Suite>,
    run: Run,
    started: Instant,
    /// Absent if the run's folder could not be made.
    claim: Option<RunLock>,
    journal: Option<Journal>,
    /// Where each selected test stands in `tests`.
    positions: Vec<usize>,
    service_positions: HashMap<usize, usize>,
    logs: HashMap<LogKey, Log>,
    troubles: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LogKey {
    Test(TestId),
    Service(usize),
}

#[derive(Default)]
struct Log {
    /// Closed when its test ends; what it left running opens it again.
    file: Option<File>,
    /// The stream whose long line is only partly written.
    mid_line: Option<Stream>,
}

/// A finished run, and what could not be written of it.
pub struct RecordedRun {
    pub run: Run,
    pub is_saved: bool,
    pub troubles: Vec<String>,
}

impl Recorder {
    /// `record` holds what the command line and the host say about the run.
    pub fn begin(
        history: &History,
        suite: Arc<Suite>,
        selection: &Selection,
        record: RunRecord,
    ) -> Self {
        let mut positions = vec![0; suite.nodes().len()];
        selection.tests().enumerate().for_each(|(position, id)| positions[id] = position);
        let path = |id: TestId| suite[id].path.clone();
        let share = |id: TestId| {
            let files = selection.files.get(&id).filter(|_| suite[id].kind.is_leaf())?;
            let test = suite.split_of(id)?;
            let partial = selection.partial.contains(&test);
            Some(SplitAssignment { test: path(test), files: files.clone(), partial })
        };
        let whole_suite = Selection::whole(&suite);
        let graph = DependencyGraph::new(&suite, &whole_suite, Edges::All);
        let record = RunRecord {
            started_at: Time::now(),
            status: Status::Aborted,
            exit_code: INTERRUPTED_EXIT_CODE,
            cancelled: true,
            selected: selection
                .leaves(&suite)
                .filter(|_| selection.is_narrowed)
                .map(path)
                .collect(),
            shard: selection.shard.clone(),
            suite: Some(outline(&suite, &graph, ROOT)),
            tests: selection
                .tests()
                .map(|id| TestEntry { path: path(id), split: share(id), ..TestEntry::default() })
                .collect(),
            ..record
        };
        let mut recorder = Self {
            history: history.clone(),
            suite,
            run: Run { directory: history.runs_directory(), record },
            started: Instant::now(),
            claim: None,
            journal: None,
            positions,
            service_positions: HashMap::new(),
            logs: HashMap::new(),
            troubles: Vec::new(),
        };
        let opened = recorder.open_directory();
        recorder.check(opened, &history.runs_directory().display().to_string());
        recorder
    }

    fn open_directory(&mut self) -> io::Result<()> {
        let (history, run) = (&self.history, &mut self.run);
        let claim = loop {
            run.record.id = generate_run_id(run.record.started_at);
            run.directory = history.run_directory(&run.record.id);
            history.prepare()?;
            if !run.directory.exists() {
                match RunLock::create(history, &run.record.id) {
                    Err(error)
                        if error.kind() == ErrorKind::AlreadyExists
                            && history.claims_directory().is_dir() => {}
                    claim => break claim?,
                }
            }
        };
        fs::create_dir(&run.directory)?;
        self.claim.insert(claim).describe(run);
        self.journal = Some(Journal::create(run, self.suite.document.name.as_deref())?);
        Ok(())
    }

    pub fn is_recording(&self) -> bool {
        self.journal.is_some()
    }

    pub fn id(&self) -> &str {
        &self.run.record.id
    }

    pub fn record(&self) -> &RunRecord {
        &self.run.record
    }

    pub fn directory(&self) -> &Path {
        &self.run.directory
    }

    pub fn set_git_revision(&mut self, revision: GitRevision) {
        self.run.record.git = Some(revision);
    }

    pub fn set_tested(&mut self, tested: Tested) {
        self.troubles.extend(tested.format_subject_warning());
        self.run.record.tested = Some(tested);
    }

    pub fn on(&mut self, event: &Event) {
        match event {
            Event::Prepared { env, ports } => {
                self.change(Change::Environment { env: env.clone(), ports: ports.clone() })
            }
            Event::TestStarted { test, at } => {
                let entry = TestEntry {
                    log: Some(self.test_log(*test)),
                    duration_ms: Some(0),
                    ..self.entry(*test, Some(*at))
                };
                self.change(Change::Test(self.positions[*test], entry));
            }
            Event::TestEnded { test, result } => self.end_test(*test, result),
            Event::Service { service, state, error } => {
                self.change_service(service, *state, error.clone())
            }
            Event::Output { source, stream, text } => self.append(source, *stream, text),
            Event::Notice(_) => {}
        }
    }

    fn entry(&self, test: TestId, started: Option<Instant>) -> TestEntry {
        let offset =
            started.map(|at| at.saturating_duration_since(self.started).as_millis() as u64);
        TestEntry {
            path: self.suite[test].path.clone(),
            started_at: offset.map(|offset| {
                Time::from_ms(self.run.record.started_at.ms() + offset.cast_signed())
            }),
            started_after_ms: offset,
            split: self.run.record.tests[self.positions[test]].split.clone(),
            ..TestEntry::default()
        }
    }

    fn end_test(&mut self, test: TestId, result: &TestResult) {
        let entry = TestEntry {
            status: result.status,
            duration_ms: result.timing.map(|timing| timing.duration.as_millis() as u64),
            cached: result.cached,
            error: result.error.clone(),
            attempts: Some(result.attempts).filter(|&attempts| attempts > 1),
            tolerated: result.tolerated,
            blocked: result.blocked,
            reason: result.reason.clone(),
            log: self.close_log(LogKey::Test(test)).then(|| self.test_log(test)),
            artifacts: result.artifacts.clone(),
            cases: result.cases.clone(),
            ..self.entry(test, result.timing.map(|timing| timing.started))
        };
        self.change(Change::Test(self.positions[test], entry));
    }

    fn change_service(&mut self, service: &ServiceRef, state: ServiceState, error: Option<String>) {
        if state == ServiceState::Pending {
            return;
        }
        let position =
            *self.service_positions.entry(service.id).or_insert(self.run.record.services.len());
        let may_have_log = !state.is_final() || self.close_log(LogKey::Service(service.id));
        let known = self.run.record.services.get(position);
        let now = self.started.elapsed().as_millis() as u64;
        let start = known.and_then(|known| known.started_after_ms).unwrap_or(now);
        let entry = ServiceEntry {
            name: service.name.clone(),
            started_after_ms: Some(start),
            startup_ms: (known.and_then(|known| known.startup_ms))
                .or((state == ServiceState::Ready).then_some(now - start)),
            duration_ms: (known.and_then(|known| known.duration_ms))
                .or(state.is_final().then_some(now - start)),
            status: Some(if state.is_final() { state.name() } else { "aborted" }.to_owned()),
            error,
            owner: service.owner.map(|owner| self.suite[owner].path.clone()),
            log: may_have_log.then(|| service_log(service)),
            ..ServiceEntry::default()
        };
        self.change(Change::Service(position, entry));
    }

    fn change(&mut self, change: Change) {
        if let Some(journal) = &mut self.journal {
            let appended = journal.append(&change);
            self.check(appended, "the run's journal");
        }
        change.apply(&mut self.run.record);
    }

    fn test_log(&self, test: TestId) -> String {
        format!("tests/{}.log", slug(&self.suite[test].path, test))
    }

    /// Whether there is such a log.
    fn close_log(&mut self, key: LogKey) -> bool {
        self.logs.get_mut(&key).map(|log| log.file = None).is_some()
    }

    fn append(&mut self, source: &Source, stream: Stream, text: &str) {
        if self.claim.is_some() {
            let appended = self.try_append(source, stream, text);
            self.check(appended, "every log in full");
        }
    }

    fn try_append(&mut self, source: &Source, stream: Stream, text: &str) -> io::Result<()> {
        let key = match source {
            Source::Test(test) => LogKey::Test(*test),
            Source::Service(service) => LogKey::Service(service.id),
        };
        let mut file = match self.logs.get_mut(&key).and_then(|log| log.file.take()) {
            Some(file) => file,
            None => self.open_log(source)?,
        };
        let log = self.logs.entry(key).or_default();
        if log.mid_line.is_some_and(|unfinished| unfinished != stream) {
            file.write_all(b"\n")?;
        }
        log.mid_line = (!text.ends_with('\n')).then_some(stream);
        log.file.insert(file).write_all(text.as_bytes())
    }

    fn open_log(&mut self, source: &Source) -> io::Result<File> {
        let (reference, slot) = match source {
            Source::Test(test) => (
                self.test_log(*test),
                self.run.record.tests.get_mut(self.positions[*test]).map(|entry| &mut entry.log),
            ),
            Source::Service(service) => {
                let position = self.service_positions.get(&service.id);
                (
                    service_log(service),
                    position.map(|&position| &mut self.run.record.services[position].log),
                )
            }
        };
        let path = self.run.directory.join(&reference);
        let open = || File::options().create(true).append(true).open(&path);
        let file = open().or_else(|_| {
            // Tests keep many logs open; they can all be opened again.
            self.logs.values_mut().for_each(|log| log.file = None);
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            open()
        })?;
        if let Some(slot) = slot {
            *slot = Some(reference);
        }
        Ok(file)
    }

    fn check(&mut self, result: io::Result<()>, what: &str) {
        if let Some(trouble) = result.err().map(|error| format!("cannot write {what}: {error}"))
            && !self.troubles.contains(&trouble)
        {
            self.troubles.push(trouble);
        }
    }

    /// Applies `masker`, which holds the secrets that became known during the run, to all that
    /// is stored so far.
    pub fn remask(&mut self, masker: &Masker) {
        if masker.is_empty() {
            return;
        }
        self.logs.values_mut().for_each(|log| log.file = None);
        let remasked = remask_run(&mut self.run, masker);
        self.troubles.extend(remasked.errors);
        for (index, note) in remasked.notes {
            self.troubles.push(format!("{}: {note}", self.run.record.tests[index].path));
            if let Some(test) = self.positions.iter().position(|&position| position == index) {
                self.append(&Source::Test(test), Stream::System, &format!("# {note}\n"));
            }
        }
    }

    /// `secrets` are the names that got a secret value.
    pub fn finish(mut self, interrupted: bool, secrets: Vec<String>) -> RecordedRun {
        let record = &mut self.run.record;
        let passed = record.tests.first().is_none_or(|root| !root.status.is_bad());
        (record.status, record.exit_code) = match (passed, interrupted) {
            (true, false) => (Status::Passed, 0),
            (true, true) => (Status::Passed, INTERRUPTED_EXIT_CODE),
            (false, true) => (Status::Aborted, INTERRUPTED_EXIT_CODE),
            (false, false) => (Status::Failed, 1),
        };
        record.cancelled = interrupted;
        record.duration_ms = self.started.elapsed().as_millis() as u64;
        record.from_environment.secrets = secrets;
        self.logs.clear();
        self.journal = None;
        if let Some(claim) = &mut self.claim {
            // A test may have cleaned the project, this folder included.
            let _ = self.history.prepare().and_then(|()| fs::create_dir_all(&self.run.directory));
            let name = self.suite.document.name.as_deref();
            let mut saved = self.run.save(name);
            // On a full disk, the journal's room may be what the record lacks.
            if fs::remove_file(self.run.directory.join(JOURNAL_FILE)).is_ok() && saved.is_err() {
                saved = self.run.save(name);
            }
            self.troubles.extend(saved.err().map(|error| format!("{error:#}")));
            claim.describe(&self.run);
        }
        RecordedRun {
            is_saved: self.run.directory.join(RECORD_FILE).exists(),
            run: self.run,
            troubles: self.troubles,
        }
    }
}

fn service_log(service: &ServiceRef) -> String {
    format!("services/{}.log", slug(&service.name, service.id))
}

fn outline(suite: &Suite, graph: &DependencyGraph, id: TestId) -> SuiteNode {
    let node = &suite[id];
    SuiteNode {
        name: node.name.clone(),
        path: node.path.clone(),
        kind: node.kind,
        tags: node.written.tags.clone(),
        matrix: node
            .matrix
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()))
            .collect(),
        services: node.service_names(),
        continue_on_error: node.continues_on_error(),
        prerequisites: graph.get_prerequisites(id).map(|id| suite[id].path.clone()).collect(),
        children: node.children.iter().map(|&child| outline(suite, graph, child)).collect(),
    }
}
