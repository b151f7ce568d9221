//! `testfile ci` and `testfile ci merge`: a whole CI job, which ends by publishing whatever happened.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};

use super::transfer;
use crate::analysis::timings;
use crate::attestation::predicate;
use crate::ci::private_copy::PrivateCopy;
use crate::ci::settings::{Command, Flags, Settings};
use crate::ci::{self, Job, JobResult, Step, System};
use crate::doctor::{self, Health, Subject};
use crate::document;
use crate::env::Env;
use crate::merge::{DEFAULT_SUFFIX, balance, merge};
use crate::model::record::{Ci, MergedRun, RunRecord};
use crate::plan::preview;
use crate::remote::s3::{self, Bucket};
use crate::run::RunOptions;
use crate::run::execution::CiRunOptions;
use crate::run::load::LoadedSuite;
use crate::run::select::SelectionOptions;
use crate::store::archive::Staging;
use crate::store::history::History;
use crate::store::run::Run;
use crate::terminal::std_stream::StdStream;
use crate::view::console;
use crate::view::output;

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    later: Option<Later>,
    #[command(flatten)]
    flags: Flags,
    #[arg(long, hide = true)]
    step: Option<Step>,
}

// The jobs that follow the tests.
#[derive(Debug, clap::Subcommand)]
enum Later {
    /// Merge the legs of this pipeline run, publish the result, and exit with its verdict
    Merge(Flags),
    /// Push the runs of this pipeline run to --s3
    Upload(Flags),
}

pub fn run(args: &Args) -> ExitCode {
    let env = Env::of_host();
    let system = &*ci::detect(&env, args.step);
    let (flags, command) = match &args.later {
        Some(Later::Merge(flags)) => (flags, Some(Command::Merge)),
        Some(Later::Upload(flags)) => (flags, Some(Command::Upload)),
        None => (&args.flags, None),
    };
    system.open();
    let mut ending = JobResult::default();
    let done = Settings::read(flags, command, &env, system).and_then(|settings| {
        let worked = match settings.command {
            _ if args.step == Some(Step::Post) => {
                ending.run = system.unpublished_run();
                Ok(())
            }
            Command::Start => test(&settings, system, &mut ending),
            Command::Merge => merge_legs(&settings, system, &mut ending),
            Command::Upload => upload(&settings, system),
            Command::Install => Ok(()),
        };
        match ending.run.as_ref().map(predicate::write_into).transpose() {
            Ok(file) => ending.predicate = file.flatten(),
            Err(error) => system.warn(&format!("{error:#}")),
        }
        worked.and(publish(&ending, &settings, system))
    });
    if let Err(error) = done {
        output::report_error(&error);
        ending.error = Some(output::mask_env_secrets(&format!("{error:#}")));
        ending.exit_code = ending.exit_code.max(1);
    }
    system.close(&ending);
    ExitCode::from(ending.exit_code)
}

fn test(settings: &Settings, system: &dyn System, ending: &mut JobResult) -> Result<()> {
    let job = system.job();
    build_run_options(settings, &job).ensure_report_is_replaceable()?;
    let file = document::locate(&settings.path)?;
    let history = History::at(&file)?;
    let needs_copy = job.shares_checkout && settings.shard.is_some();
    let copy = needs_copy.then(|| PrivateCopy::around(&file)).transpose()?;

    let mut loaded = LoadedSuite::from(copy.as_ref().map_or(&file, |copy| &copy.testfile), &[])?;
    loaded.host.env.withhold_from_wildcards(|name| system.is_private(name));
    let bucket_keys = settings.s3.iter().flat_map(|_| &s3::SECRET_VARIABLES);
    let tokens =
        job.tokens.iter().chain(bucket_keys).filter_map(|name| loaded.host.env.non_empty(name));
    loaded.host.credentials.extend(tokens.map(str::to_owned).chain(settings.token.clone()));
    settings.engine.iter().for_each(|engine| loaded.host.env.set("TESTFILE_ENGINE", engine.name()));
    loaded.set_subject(settings.subject.as_deref(), file.parent().unwrap_or(&file))?;
    let hosting = CiRunOptions {
        history: Some(history.clone()),
        original_directory: file.parent().map(Into::into),
        kill_after: job.kill_after,
        run_listener: system.run_listener(),
        ..CiRunOptions::default()
    };
    let options = RunOptions { hosting, ..build_run_options(settings, &job) };
    let selection = options.selection.select(&loaded)?;
    if settings.doctor {
        let (suite, host) = (&loaded.suite, &loaded.host);
        examine(
            Subject { suite, host, selection: &selection, asks_every_engine: false },
            &history,
        )?;
    }
    let recorded = crate::run::execution::run(&options, &loaded, selection)?;
    ending.exit_code = recorded.run.record.exit_code as u8;
    let reported = options.write_report(&recorded.run, loaded.suite.document.name.as_deref());
    ending.run = recorded.is_saved.then_some(recorded.run);
    reported
}

fn build_run_options(settings: &Settings, job: &Job) -> RunOptions {
    let ci = Ci { leg: job.leg.filter(|leg| leg.total > 1), ..job.ci.clone() };
    let branch = job.labels.iter().find(|(key, _)| *key == "branch");
    RunOptions {
        path: settings.path.clone(),
        fail_fast: settings.fail_fast,
        max_parallel: settings.max_parallel,
        variants: settings.variants.clone(),
        labels: settings.labels.clone(),
        subject: settings.subject.clone(),
        cdevents: settings.cdevents.clone(),
        reporter: settings.reporter,
        output: settings.output.clone(),
        selection: SelectionOptions {
            filters: settings.filters.clone(),
            changed: settings.changed,
            changed_since: settings.changed_since.clone(),
            ci_branch: Some(branch.and_then(|(_, name)| name.clone()).unwrap_or_default()),
            shard: settings.shard,
            timings: settings.timings.clone(),
            ..SelectionOptions::default()
        },
        ci: Some(ci).filter(|ci| *ci != Ci::default()),
        ..RunOptions::default()
    }
}

/// Shows only what is wrong.
fn examine(subject: Subject, history: &History) -> Result<()> {
    let masker = preview::secrets(subject.suite, subject.host).log_masker();
    let report = doctor::examine(Ok(subject), history);
    let palette = StdStream::stderr().palette();
    let mut failures = String::new();
    for check in report.checks.iter().filter(|check| check.status != Health::Ok) {
        match check.status {
            Health::Fail => failures += &super::doctor::row(check, palette),
            _ => output::say(masker.text(&super::doctor::row(check, palette)).trim_end()),
        }
    }
    if !failures.is_empty() {
        bail!(
            "this machine cannot run the tests; `doctor: false` would try anyway\n{}",
            masker.text(failures.trim_end())
        );
    }
    Ok(())
}

fn merge_legs(settings: &Settings, system: &dyn System, ending: &mut JobResult) -> Result<()> {
    build_run_options(settings, &system.job()).ensure_report_is_replaceable()?;
    // The job needs no checkout, so the project's folder may not be there.
    if !settings.path.exists() {
        fs::create_dir_all(&settings.path)
            .with_context(|| format!("cannot create {}", settings.path.display()))?;
    }
    let history = History::at(&settings.path)?;
    let scratch = Staging::new(&history)?;
    let mut legs = system.legs(&history, settings, scratch.path())?;
    legs.retain(|leg| leg.record.merged.is_none());
    ensure!(!legs.is_empty(), "found nothing to merge: no job of this pipeline run has left a run");
    legs.sort_by_cached_key(|Run { record, .. }| {
        let place = record.ci.as_ref().map(|ci| (ci.job.clone(), ci.leg));
        (place, record.shard.as_ref().map(|shard| shard.index), MergedRun::of(record).label())
    });
    let merged = merge(legs.clone(), &settings.expect, DEFAULT_SUFFIX, &history)?;
    merged.notes.iter().for_each(|note| system.warn(note));
    let mut run = merged.run;

    if settings.expect.is_empty() {
        ending.remarks.push(
            "`expect` is not set, so a job that left no run at all would go unnoticed.".to_owned(),
        );
    }
    let timings = timings::of_run(&run);
    if let Some(whole) = run.record.merged.as_ref().filter(|merged| merged.missing.is_none()) {
        let counts = |leg: &&RunRecord| whole.runs.iter().any(|counted| counted.id == leg.id);
        let records: Vec<_> = legs.iter().map(|leg| &leg.record).filter(counts).collect();
        ending.remarks.extend(balance::remark(&records, &timings));
    }
    let timings = serde_json::to_string_pretty(&timings)? + "\n";
    fs::write(run.directory.join(balance::TIMINGS_FILE), timings)
        .context("cannot write the timings")?;
    // So that a later attempt of this job can tell its own earlier result from another job's.
    let job = system.job();
    let options = build_run_options(settings, &job);
    let commit = run.record.ci.take().and_then(|legs| legs.commit);
    run.record.ci = options.ci.clone().map(|own| Ci { commit: commit.or(own.commit), ..own });
    add_labels(&mut run.record, settings, &job);
    let name = run.read_suite_name();
    run.save(name.as_deref())?;

    let mut people = options.layout()?.people();
    let remarks: String = ending.remarks.iter().map(|remark| format!("note: {remark}\n")).collect();
    people.write((remarks + &console::merge::render(&run, people.palette())).as_bytes());
    ending.exit_code = u8::from(run.record.exit_code != 0);
    options.write_report(ending.run.insert(run), name.as_deref())
}

/// The user's labels replace those of the legs. What the system says of this job only fills gaps.
fn add_labels(merged: &mut RunRecord, settings: &Settings, job: &Job) {
    for (key, value) in &settings.labels {
        let is_derived =
            job.labels.iter().any(|(own, said)| own == key && said.as_ref() == Some(value));
        if !(is_derived && merged.labels.contains_key(key)) {
            let [key, value] = [key, value].map(|text| output::mask_env_secrets(text));
            merged.labels.insert(key, value);
        }
    }
}

/// Unlike a push beside the tests, this one fails the job if it fails: it is all that the job does.
fn upload(settings: &Settings, system: &dyn System) -> Result<()> {
    let url = settings.s3.as_ref().context("set `s3` to the s3://BUCKET/PREFIX to push to")?;
    let history = History::at(&settings.path)?;
    let scratch = Staging::new(&history)?;
    let runs = system.legs(&history, settings, scratch.path())?;
    if runs.is_empty() {
        output::say("this pipeline run has recorded no run");
        return Ok(());
    }
    transfer::interruptible(async {
        let bucket = Bucket::open(url).await?;
        for run in &runs {
            output::say(&format!("pushed {}", bucket.push(run).await?));
        }
        Ok(())
    })
}

fn publish(ending: &JobResult, settings: &Settings, system: &dyn System) -> Result<()> {
    if ending.run.as_ref().is_some_and(|run| system.defers(run)) {
        return Ok(());
    }
    if let Some((run, url)) = ending.run.as_ref().zip(settings.s3.as_ref()) {
        match transfer::interruptible(async { Bucket::open(url).await?.push(run).await }) {
            Ok(address) => output::say(&format!("pushed {address}")),
            Err(error) => system.warn(&format!("the run was not pushed to S3: {error:#}")),
        }
    }
    system.publish(ending, settings)
}
