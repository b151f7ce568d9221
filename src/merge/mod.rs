//! Makes one run of the legs of a pipeline. It is green only if they all are, and all are there.

pub mod balance;
mod completeness;
mod empty_splits;
mod entries;
mod expectation;
mod files;
mod needs;
mod provenance;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};

pub use expectation::Expectation;
use sources::Sources;

use crate::model::record::{
    Ci, Merged, MergedRun, Missing, Pairs, RunRecord, Status, TestEntry, Time,
};
use crate::store::archive::{Staging, check_id};
use crate::store::history::History;
use crate::store::identity::MergeIdentity;
use crate::store::recorder::INTERRUPTED_EXIT_CODE;
use crate::store::run::Run;

pub const DEFAULT_SUFFIX: &str = "merged";

pub struct Merge {
    /// In the history. `record.merged` says what is missing and which attempts do not count.
    pub run: Run,
    /// What the user should know, whatever the verdict.
    pub notes: Vec<String>,
}

/// Adds the merge of `runs` to `history`, or finds it there. An incomplete merge is a failed run;
/// an error means that these runs do not belong together, and that nothing was written.
pub fn merge(
    mut runs: Vec<Run>,
    expectation: &Expectation,
    suffix: &str,
    history: &History,
) -> Result<Merge> {
    check_id(suffix).context("the suffix is unfit for an id")?;
    sources::deduplicate_run_ids(&mut runs)?;
    let mut sources = Sources::choose(&runs)?;
    let mut notes = std::mem::take(&mut sources.notes);
    let gaps = completeness::check(&sources, expectation, &mut notes)?;
    let mut record = describe(&sources, gaps.missing);
    let mut tests = entries::tests(&sources.counted, gaps.unrun, record.missing().is_some())?;
    let mut services = entries::services(&sources.counted, record.started_at);

    let attempt = record.ci.as_ref().and_then(|ci| ci.attempt).filter(|&attempt| attempt > 1);
    let attempt = attempt.map_or_default(|attempt| format!("-a{attempt}"));
    let identity = MergeIdentity::of(&record);
    let stem = format!("{}{attempt}-{}", record.started_at.id_prefix(), identity.compute_digest());
    // A leg's clock may be ahead of this machine's.
    let last_leg_ms =
        runs.iter().map(|run| run.record.merged_at.unwrap_or(run.record.started_at).ms()).max();
    record.merged_at = Some(Time::now().max(Time::from_ms(last_leg_ms.unwrap_or(0) + 1)));
    let find_place = || place(history, &stem, suffix, &identity);
    if let Place::WithSourceRun(mut run) = find_place() {
        if history.latest()?.directory != run.directory {
            run.record.merged_at = record.merged_at;
            run.replace_record()?;
        }
        return Ok(Merge { run: *run, notes });
    }

    let staging = Staging::new(history)?;
    let directory = staging.directory("merged")?;
    let mut superseded = sources.superseded;
    files::gather(&directory, &mut tests, &mut services, &mut superseded)?;
    record.services = services.into_iter().map(|service| service.value).collect();
    record.tests = tests.into_iter().map(|test| test.value).collect();
    let offset = |test: &mut TestEntry| {
        test.started_after_ms = test.started_at.map(|start| start.ms_since(record.started_at));
    };
    record.tests.iter_mut().for_each(offset);
    empty_splits::fail_empty_splits(&mut record);
    record.merged.get_or_insert_default().superseded =
        superseded.into_iter().map(|attempt| attempt.value).collect();

    let name = sources.counted.iter().find_map(|run| run.read_suite_name());
    let mut run = Run { directory, record };
    // Another merge may take the id in the meantime.
    loop {
        match find_place() {
            Place::WithSourceRun(run) => return Ok(Merge { run: *run, notes }),
            Place::Free(id) => run.record.id = id,
        }
        run.save(name.as_deref())?;
        if staging.add(&run.directory, &run.record.id)?.is_new {
            run.directory = history.run_directory(&run.record.id);
            return Ok(Merge { run, notes });
        }
    }
}

/// A part of the merged record, and the run in whose folder its files lie.
struct WithSourceRun<'a, T> {
    value: T,
    from: &'a Run,
}

/// Everything but the tests and services.
fn describe(sources: &Sources, missing: Option<Missing>) -> RunRecord {
    let records = || sources.counted.iter().map(|run| &run.record);
    // A run of no tests has resolved neither its `env` nor its ports.
    let working = || records().filter(|record| !record.tests.is_empty());
    let worst = records().map(|record| record.status).max().unwrap_or_default();
    let status = if missing.is_some() { Status::Failed } else { worst.max(Status::Passed) };
    let cancelled = records().any(|record| record.cancelled);
    let mut labels = Pairs::new();
    for (key, value) in records().flat_map(|record| &record.labels) {
        labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    let selected: IndexSet<_> = working().flat_map(|record| &record.selected).collect();
    let env = common(working().map(|record| &record.env));
    let leg = |record: &RunRecord| {
        let mut own = record.env.clone();
        own.retain(|name, _| !env.contains_key(name));
        MergedRun { env: own, ..MergedRun::of(record) }
    };
    RunRecord {
        started_at: records().map(|record| record.started_at).min().unwrap_or_default(),
        duration_ms: records().map(|record| record.duration_ms).fold(0, u64::saturating_add),
        status,
        exit_code: match status {
            Status::Passed => 0,
            Status::Aborted if cancelled => INTERRUPTED_EXIT_CODE,
            _ => 1,
        },
        cancelled,
        variants: common(records().map(|record| &record.variants)),
        labels,
        ci: common_ci(records().filter_map(|record| record.ci.as_ref()).collect()),
        tested: provenance::merge_tested(&sources.counted),
        git: provenance::merge_revisions(&sources.counted),
        merged: Some(Merged {
            runs: records().map(leg).collect(),
            variants: variant_values(records()),
            missing,
            superseded: sources.superseded.iter().map(|attempt| attempt.value.clone()).collect(),
            ..Merged::default()
        }),
        env,
        ports: common(working().map(|record| &record.ports)),
        selected: if working().any(is_whole_suite) {
            Vec::new()
        } else {
            selected.into_iter().cloned().collect()
        },
        suite: records().find_map(|record| record.suite.clone()),
        ..RunRecord::default()
    }
}

/// The TypeScript runner says so by naming the root.
fn is_whole_suite(record: &RunRecord) -> bool {
    match record.selected.as_slice() {
        [] => true,
        [only] => record.tests.first().is_some_and(|root| root.path == *only),
        _ => false,
    }
}

/// The pairs that all maps have.
fn common<'a, K: Clone + Hash + Eq + 'a, V: Clone + PartialEq + 'a>(
    mut maps: impl Iterator<Item = &'a IndexMap<K, V>>,
) -> IndexMap<K, V> {
    let mut common = maps.next().cloned().unwrap_or_default();
    maps.for_each(|map| common.retain(|key, value| map.get(key) == Some(value)));
    common
}

fn common_ci(all: Vec<&Ci>) -> Option<Ci> {
    let first = all.first()?;
    Some(Ci {
        commit: all.iter().find_map(|ci| ci.commit.clone()),
        run: first.run.clone().filter(|_| all.iter().all(|ci| ci.run == first.run)),
        attempt: all.iter().filter_map(|ci| ci.attempt).max(),
        ..Ci::default()
    })
    .filter(|ci| *ci != Ci::default())
}

fn variant_values<'a>(
    records: impl Iterator<Item = &'a RunRecord>,
) -> BTreeMap<String, Vec<String>> {
    let mut values: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
    for record in records {
        for (key, value) in &record.variants {
            values.entry(key).or_default().insert(value);
        }
        for (key, inner) in record.merged.iter().flat_map(|merged| &merged.variants) {
            values.entry(key).or_default().extend(inner);
        }
    }
    let owned = |values: BTreeSet<&String>| values.into_iter().cloned().collect();
    values.into_iter().map(|(key, values)| (key.clone(), owned(values))).collect()
}

enum Place {
    /// By this very merge, made earlier.
    WithSourceRun(Box<Run>),
    Free(String),
}

fn place(history: &History, stem: &str, suffix: &str, identity: &MergeIdentity) -> Place {
    let mut id = format!("{stem}-{suffix}");
    for number in 2.. {
        let directory = history.run_directory(&id);
        if !directory.exists() {
            break;
        }
        // A merge by the TypeScript runner has no report, and checked nothing.
        if let Ok(run) = Run::open(&directory)
            && run.record.junit.is_some()
            && MergeIdentity::of(&run.record) == *identity
        {
            return Place::WithSourceRun(Box::new(run));
        }
        id = format!("{stem}-{number}-{suffix}");
    }
    Place::Free(id)
}
