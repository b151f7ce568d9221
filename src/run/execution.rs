//! One run, put together: the engine, with the recorder and the display listening.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::OptionFuture;
use tempfile::TempDir;
use tokio::time::sleep_until;

use super::RunOptions;
use super::invocation::describe_invocation;
use super::load::{LoadedSuite, describe_override};
use crate::container::Kind;
use crate::engine::{Engine, Settings};
use crate::env::Env;
use crate::export::cdevents::{Address, CdEvents};
use crate::export::json_stream;
use crate::model::event::Event;
use crate::model::record::{FromEnvironment, Pairs, RunRecord};
use crate::plan::selection::Selection;
use crate::plan::{lint, preview};
use crate::process::{Backpressure, Interrupts, Supervisor};
use crate::secrets::registry::SecretRegistry;
use crate::store::history::History;
use crate::store::journal;
use crate::store::recorder::{RecordedRun, Recorder};
use crate::store::retention::Retention;
use crate::store::revision::WorkTree;
use crate::view::console::display::{Display, Layout};
use crate::view::console::summary;
use crate::view::output;

/// The hidden command that runs the watchdog.
pub const GUARD_COMMAND: &str = "__guard";
const RUNS_KEPT: usize = 50;
/// Launchers such as `timeout` and `npm` deliver one request twice, to us and to our group.
pub const SAME_INTERRUPT: Duration = Duration::from_millis(50);
/// How long an interrupted run waits for someone to read its last words.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// What a CI system changes about a run.
#[derive(Clone, Debug, Default)]
pub struct CiRunOptions {
    /// In place of the one beside the Testfile.
    pub history: Option<History>,
    /// How long after an interrupt everything is killed, as by a second one.
    pub kill_after: Option<Duration>,
    /// Is told the run's folder before the first test starts.
    pub run_listener: Option<fn(&Path)>,
    /// The directory whose git revision is recorded, if the tests run in a copy of it.
    pub original_directory: Option<PathBuf>,
    /// Somebody else sums the run up.
    pub omits_summary: bool,
}

pub fn run(
    options: &RunOptions,
    loaded: &LoadedSuite,
    selection: Selection,
) -> Result<RecordedRun> {
    block_on(execute_run(options, loaded, selection))
}

/// Runs work that drives an engine.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4096)
        .build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, work);
    // A cancelled test may have left a thread hashing its inputs.
    runtime.shutdown_background();
    result
}

/// If the runner is killed, its guard finishes the run `id` and clears its scratch files.
pub fn supervisor(
    history: &History,
    id: &str,
    spare: Option<&TempDir>,
    backlog: Arc<Backpressure>,
) -> Result<Rc<Supervisor>> {
    let mut guard: Vec<OsString> =
        vec![GUARD_COMMAND.into(), history.directory.clone().into(), id.into()];
    guard.extend(spare.map(|spare| spare.path().into()));
    Supervisor::new(&guard, backlog).context("cannot start the process that guards the run")
}

/// Where tests find their lists of files and leave their reports, even in a read-only project.
pub fn scratch_directory(history: &History, id: &str) -> (PathBuf, Option<TempDir>) {
    let usual = history.junit_directory(id);
    let spare = std::fs::create_dir_all(&usual).err().and_then(|_| tempfile::tempdir().ok());
    (spare.as_ref().map_or(usual, |spare| spare.path().join(id)), spare)
}

pub fn settings(options: &RunOptions, loaded: &LoadedSuite, history: &History) -> Settings {
    Settings {
        host: loaded.host.clone(),
        fail_fast: options.fail_fast,
        max_parallel: options.max_parallel.map(usize::from),
        // An earlier pass says nothing about this subject.
        ignore_cache: options.no_cache || loaded.host.subject.is_some(),
        cache_directory: history.cache_directory(),
        ..Settings::default()
    }
}

async fn execute_run(
    options: &RunOptions,
    loaded: &LoadedSuite,
    selection: Selection,
) -> Result<RecordedRun> {
    let suite = &loaded.suite;
    let (layout, runs_kept) = (options.layout()?, runs_kept(&loaded.host.env)?);
    let engine = Kind::pinned(options.engine, &loaded.host.env).map_err(anyhow::Error::msg)?;
    let sink = options.cdevents.as_deref().or(loaded.host.env.get("TESTFILE_CDEVENTS_URL"));
    let sink = sink.filter(|url| !url.trim().is_empty()).map(Address::parse).transpose()?;
    let mut secrets = preview::secrets(suite, &loaded.host);
    for (key, value) in options.labels.iter().chain(&options.variants) {
        secrets.add_label(key, value);
    }
    let record = describe(options, loaded, &secrets);
    let history = options.hosting.history.clone().map_or_else(|| History::at(&suite.file), Ok)?;
    for warning in lint::describe_multiline_commands(suite, selection.tests()) {
        output::warn(&secrets.log_masker().text(&warning));
    }
    let backlog = Arc::new(Backpressure::default());
    let mut interrupts = Interrupts::listen().context("cannot listen for signals")?;
    let (display, palette) = Display::start(
        suite,
        selection.leaves(suite).count(),
        layout,
        options.verbose,
        backlog.clone(),
    )?;
    for setting in &record.from_environment.overrides {
        display.show(Event::Notice(describe_override(setting)));
    }

    let directory =
        options.hosting.original_directory.as_deref().unwrap_or(suite.project_directory());
    let start_status = || Some(WorkTree::discover(directory)?.start_status(options.report_file()));
    let git_status = loaded.git_status.take().or_else(start_status);
    let record = RunRecord { git: git_status.as_ref().map(|query| query.head.clone()), ..record };
    let recorder = Recorder::begin(&history, suite.clone(), &selection, record);
    git_status.iter().for_each(|query| query.mark_run_start(recorder.directory()));
    tokio::task::spawn_local(journal::run_heartbeat(recorder.directory().to_owned()));
    options.hosting.run_listener.inspect(|listener| listener(recorder.directory()));
    let (scratch, spare) = scratch_directory(&history, recorder.id());
    let supervisor = supervisor(&history, recorder.id(), spare.as_ref(), backlog)?;
    let mut settings = Settings {
        engine,
        run_directory: recorder.directory().to_owned(),
        ..settings(options, loaded, &history)
    };
    settings.host.junit_directory = scratch;
    let bus =
        sink.map(|sink| CdEvents::begin(sink, suite.clone(), recorder.record())).transpose()?;
    let retention = recorder.is_recording().then(|| Retention::start(history, runs_kept));
    let recorder = Rc::new(RefCell::new(Some(recorder)));
    let listener = {
        let (recorder, display, bus) = (recorder.clone(), display.clone(), bus.clone());
        Rc::new(move |event| {
            recorder.borrow_mut().iter_mut().for_each(|recorder| recorder.on(&event));
            bus.iter().for_each(|bus| bus.on(&event));
            display.show(event);
        })
    };
    let engine = Engine::new(suite.clone(), selection, settings, secrets, supervisor, listener);
    run_until_done(&engine, &mut interrupts, options.hosting.kill_after).await;
    let mut recorder = recorder.take().context("the run was finished twice")?;
    recorder.remask(&engine.build_late_masker());
    if let Some(git_status) = git_status.filter(|_| !engine.is_interrupted()) {
        let is_required = options.ci.is_some() || loaded.host.subject.is_some();
        recorder.set_git_revision(git_status.finish(is_required));
    }
    recorder.set_tested(loaded.recheck_tested());
    let recorded = recorder.finish(engine.is_interrupted(), engine.secret_names());

    let mut last_event = Vec::new();
    if layout == Layout::JsonStream {
        json_stream::write_end(&recorded, &mut last_event);
    }
    let summary = (!options.hosting.omits_summary)
        .then(|| summary::render(&recorded, &engine.describe_daemons(), palette));
    let shown = tokio::select! {
        shown = display.finish(summary.unwrap_or_default(), last_event) => shown,
        _ = interrupts.next() => Ok(()),
        () = tokio::time::sleep(OUTPUT_DRAIN_TIMEOUT), if engine.is_interrupted() => Ok(()),
    };
    let unshown = shown.err().map(|error| format!("cannot write the output: {error}"));
    recorded.troubles.iter().chain(&unshown).for_each(|trouble| output::warn(trouble));
    if let Some(bus) = bus {
        bus.finish(&recorded.run.record).await.inspect(|trouble| output::warn(trouble));
    }
    if let Some(retention) = retention {
        retention.finish(&recorded.run.record);
    }
    Ok(recorded)
}

pub async fn run_until_done(
    engine: &Rc<Engine>,
    interrupts: &mut Interrupts,
    mut kill_after: Option<Duration>,
) {
    let mut run = pin!(engine.run());
    let mut last: Option<Instant> = None;
    loop {
        let kill_time = last.zip(kill_after).map(|(interrupted, grace)| interrupted + grace);
        tokio::select! {
            biased;
            interrupt = interrupts.next() => if engine.handles_signal(interrupt)
                && last.is_none_or(|last| last.elapsed() > SAME_INTERRUPT)
            {
                last = Some(Instant::now());
                engine.interrupt();
            },
            Some(()) = OptionFuture::from(kill_time.map(|at| sleep_until(at.into()))) => {
                kill_after = None;
                engine.interrupt();
            }
            () = &mut run => return,
        }
    }
}

/// What the command line and the host say about the run.
fn describe(options: &RunOptions, loaded: &LoadedSuite, secrets: &SecretRegistry) -> RunRecord {
    let env = &loaded.host.env;
    let masker = secrets.masker();
    let masked = |pairs: &Pairs| {
        pairs.iter().map(|(key, value)| (masker.text(key), masker.text(value))).collect()
    };
    let user = ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "BUILDKITE_BUILD_CREATOR"]
        .iter()
        .find_map(|name| env.non_empty(name));
    let host_name = || {
        gethostname::gethostname()
            .into_string()
            .ok()
            .filter(|name| !matches!(name.as_str(), "" | "localhost"))
    };
    RunRecord {
        machine: user.map(str::to_owned).or_else(host_name),
        variants: masked(&options.variants),
        labels: masked(&options.labels),
        ci: options.ci.clone(),
        tested: Some(loaded.tested()),
        invocation: describe_invocation(options, env, secrets),
        from_environment: FromEnvironment {
            variables: env.below("TESTFILE_ENV_").map(|(name, _)| name.to_owned()).collect(),
            secrets: secrets.list_received_names(),
            overrides: loaded.masked_overrides(secrets),
        },
        ..RunRecord::default()
    }
}

pub fn runs_kept(env: &Env) -> Result<usize> {
    let Some(text) = env.non_empty("TESTFILE_KEEP_RUNS") else { return Ok(RUNS_KEPT) };
    text.trim()
        .parse()
        .ok()
        .filter(|&runs| runs > 0)
        .with_context(|| format!("TESTFILE_KEEP_RUNS is `{text}`; expected a number from 1"))
}
