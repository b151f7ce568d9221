//! `testfile start --workers`, and the shard that each worker then runs.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::invocation::describe_invocation;
use super::load::LoadedSuite;
use super::{RunOptions, WorkerPool};
use super::{execution, select};
use crate::container::job::WorkerPoolConfig;
use crate::container::{Kind, job};
use crate::document::model::Program;
use crate::export::json_stream;
use crate::merge::{DEFAULT_SUFFIX, Expectation, merge};
use crate::model::record::ShardIndex;
use crate::plan::preview;
use crate::plan::selection::Selection;
use crate::plan::suite::Suite;
use crate::plan::timings::Timings;
use crate::process::Interrupts;
use crate::store::archive::{Staging, write_tgz};
use crate::store::history::History;
use crate::store::recorder::{INTERRUPTED_EXIT_CODE, RecordedRun};
use crate::store::retention::Retention;
use crate::store::revision::WorkTree;
use crate::store::run::Run;
use crate::store::run_lock::RunLock;
use crate::terminal::std_stream::StdStream;
use crate::view::console::display::Layout;
use crate::view::console::lines::Lines;
use crate::view::console::{self, summary};
use crate::view::output;
use crate::workers::{Console, Shards, leg_file};

const MAX_WARNINGS: usize = 10;

/// All that a worker needs besides the project and the environment. The selection is made
/// here, where the history and git are.
#[derive(Serialize, Deserialize)]
struct Assignment {
    options: RunOptions,
    /// The digest of the document and the number of its tests, which the worker must find too.
    suite: (String, usize),
    selection: Selection,
    timings: Timings,
    subject: Option<String>,
}

fn fingerprint(suite: &Suite) -> (String, usize) {
    (suite.document.digest.clone(), suite.nodes().len())
}

pub fn run(options: &RunOptions, loaded: &LoadedSuite, pool: &WorkerPool) -> Result<ExitCode> {
    let (suite, host) = (&loaded.suite, &loaded.host);
    ensure!(
        options.engine.is_none_or(|engine| engine == Kind::Kubernetes),
        "--workers are pods, so their --engine can only be kubernetes"
    );
    let (layout, runs_kept) = (options.layout()?, execution::runs_kept(&host.env)?);
    let (selection, timings) = options.selection.choose(loaded)?;
    if selection.is_empty() {
        return Ok(options.conclude(&execution::run(options, loaded, selection)?.run, loaded));
    }
    let assignment = Assignment {
        options: RunOptions {
            path: suite.file.file_name().unwrap_or_default().into(),
            json_stream: true,
            ..options.clone()
        },
        suite: fingerprint(suite),
        subject: host.subject.clone(),
        selection,
        timings,
    };
    let history = History::at(&suite.file)?;
    let staging = Staging::new(&history)?;
    let git_status = WorkTree::discover(suite.project_directory())
        .map(|tree| tree.start_status(options.report_file()))
        .inspect(|query| query.mark_run_start(staging.path()));
    let (mut legs, is_interrupted) =
        execution::block_on(gather(options, loaded, &assignment, pool, &staging))?;
    let interrupted = is_interrupted.then(|| ExitCode::from(INTERRUPTED_EXIT_CODE as u8));
    if legs.is_empty() {
        return interrupted.context("no worker has brought a run home");
    }
    // The workers have neither the subject nor the git directory.
    let revision = git_status.map(|git_status| git_status.finish(true));
    let invocation = describe_invocation(options, &host.env, &preview::secrets(suite, host));
    let tested = loaded.recheck_tested();
    tested.format_subject_warning().inspect(|warning| output::warn(warning));
    for Run { record, .. } in &mut legs {
        record.invocation = invocation.clone();
        (record.tested, record.git) = (Some(tested.clone()), revision.clone());
    }
    let merged = merge(legs, &Expectation::default(), DEFAULT_SUFFIX, &history)?;
    merged.notes.iter().for_each(|note| output::warn(note));
    let recorded = RecordedRun { run: merged.run, is_saved: true, troubles: Vec::new() };
    let run = &recorded.run;
    // Unlike other merges it is a run made here, and makes room like one.
    RunLock::create(&history, &run.record.id).iter_mut().for_each(|claim| claim.describe(run));
    let retention = Retention::start(history, runs_kept);
    show(layout, &recorded);
    retention.finish(&run.record);
    let exit_code = options.conclude(run, loaded);
    Ok(interrupted.unwrap_or(exit_code))
}

/// Gives the legs that came home, and whether the user interrupted.
async fn gather(
    options: &RunOptions,
    loaded: &LoadedSuite,
    assignment: &Assignment,
    pool: &WorkerPool,
    staging: &Staging,
) -> Result<(Vec<Run>, bool)> {
    let (suite, host, selection) = (&loaded.suite, &loaded.host, &assignment.selection);
    let (layout, secrets) = (options.layout()?, preview::secrets(suite, host));
    let mut interrupts = Interrupts::listen().context("cannot listen for signals")?;
    let lines =
        Lines { suite: suite.clone(), palette: layout.people().palette(), is_verbose: true };
    let leaves = selection.leaves(suite).count();
    let (size, image) = (pool.size, pool.image.trim());
    let console = Console::start(lines, layout, size, leaves, secrets.log_masker())?;
    let shards = Shards::new((suite, host, selection), assignment, size, staging, &console)?;
    let [stop, force] = &[(); 2].map(|()| CancellationToken::new());
    let crew = WorkerPoolConfig {
        size,
        image,
        needs_rights: starts_containers(suite, selection),
        stop,
        force,
    };
    let listen = async {
        interrupts.next().await;
        console.notice("stopping the workers; interrupt again to remove them at once");
        stop.cancel();
        let _ = tokio::time::timeout(execution::SAME_INTERRUPT, async {
            loop {
                interrupts.next().await;
            }
        })
        .await;
        interrupts.next().await;
        force.cancel();
        std::future::pending().await
    };
    let work = async {
        let ended = job::run(&host.env, &crew, &shards).await;
        force.run_until_cancelled(console.finish()).await;
        ended
    };
    let (done, mut troubles) = tokio::select! {
        ended = work => ended,
        never = listen => never,
    };
    let (legs, lacking) = shards.legs();
    troubles.extend(
        lacking.iter().take(MAX_WARNINGS).map(|(number, why)| format!("worker {number}: {why}")),
    );
    troubles.iter().for_each(|trouble| output::warn(trouble));
    match done {
        Err(cause) if legs.is_empty() => bail!("cannot run the workers: {cause}"),
        Err(cause) => output::warn(&cause),
        Ok(()) => {}
    }
    Ok((legs, stop.is_cancelled()))
}

fn starts_containers(suite: &Suite, selection: &Selection) -> bool {
    let tests = || selection.tests().map(|id| &suite[id].written);
    let contexts = tests().map(|test| &test.context).chain([&suite.document.context]);
    let mut services = contexts.flat_map(|context| context.services.values());
    tests().any(|test| test.container.is_some())
        || services.any(|service| matches!(service.program, Program::Container(_)))
}

fn show(layout: Layout, recorded: &RecordedRun) {
    let mut people = layout.people();
    let (mut text, palette) = (String::new(), people.palette());
    summary::failures(&recorded.run, palette, &mut text);
    people.write(format!("{text}\n{}", console::merge::render(&recorded.run, palette)).as_bytes());
    if layout == Layout::JsonStream {
        let mut last_event = Vec::new();
        json_stream::write_end(recorded, &mut last_event);
        StdStream::stdout().write(&last_event);
    }
}

/// In a worker's pod.
pub fn run_shard(assignment: &Path, position: ShardIndex) -> Result<ExitCode> {
    let assignment: Assignment = serde_json::from_slice(&std::fs::read(assignment)?)?;
    let hosting = execution::CiRunOptions { omits_summary: true, ..Default::default() };
    let options = RunOptions { hosting, ..assignment.options };
    let mut loaded = options.load()?;
    ensure!(
        fingerprint(&loaded.suite) == assignment.suite,
        "the suite is not the same here; does it include a file that git ignores?"
    );
    loaded.host.subject = assignment.subject;
    let mut selection = assignment.selection;
    select::deal(&mut selection, &loaded.suite, Some(position), &assignment.timings);
    let RecordedRun { run, is_saved, .. } = execution::run(&options, &loaded, selection)?;
    if is_saved {
        write_tgz(&run, BufWriter::new(File::create(leg_file())?))?;
    }
    Ok(ExitCode::from(run.record.exit_code as u8))
}
