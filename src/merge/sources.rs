//! Which of the given runs count: not an earlier attempt, and not an earlier merge of the same legs.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::{WithSourceRun, entries, provenance};
use crate::model::record::{MergedRun, TestEntry};
use crate::store::archive::check_id;
use crate::store::run::Run;

#[derive(Default)]
pub struct Sources<'a> {
    pub counted: Vec<&'a Run>,
    pub superseded: Vec<WithSourceRun<'a, MergedRun>>,
    /// Legs that only an ignored merge holds, as lines for people.
    pub lost: Vec<String>,
    pub notes: Vec<String>,
}

/// A run that is not merged, given by itself or as a part of one that is.
struct Leg<'a> {
    facts: MergedRun,
    holder: &'a Run,
    leaves: HashSet<&'a str>,
}

/// Drops a run that is given twice. Runs of different machines can draw the same id; as it names
/// their folders in the merge, the later one is renamed.
pub fn deduplicate_run_ids(runs: &mut Vec<Run>) -> Result<()> {
    ensure!(!runs.is_empty(), "there are no runs to merge");
    let mut distinct: Vec<Run> = Vec::new();
    for run in runs.drain(..) {
        check_id(&run.record.id).with_context(|| format!("in {}", run.directory.display()))?;

        if !distinct.iter().any(|known| known.record == run.record) {
            distinct.push(run);
        }
    }
    let mut taken = HashSet::new();
    for run in &mut distinct {
        let drawn = run.record.id.clone();
        let mut number = 1;
        while !taken.insert(run.record.id.to_lowercase()) {
            number += 1;
            run.record.id = format!("{drawn}-{number}");
        }
    }
    *runs = distinct;
    Ok(())
}

impl<'a> Sources<'a> {
    pub fn choose(runs: &'a [Run]) -> Result<Self> {
        let is_direct = |run: &&Run| run.record.merged.is_none();
        let direct: Vec<_> = runs.iter().filter(is_direct).flat_map(Leg::all_in).collect();
        let mut sources = Self::default();
        for leg in &direct {
            if direct.iter().any(|later| leg.is_superseded_by(later)) {
                sources.supersede(leg.as_superseded());
            }
        }
        for run in runs {
            let counts = if is_direct(&run) {
                !sources.superseded.iter().any(|attempt| std::ptr::eq(attempt.from, run))
            } else {
                sources.consider_merge(run, &direct)
            };
            sources.counted.extend(counts.then_some(run));
        }
        let all_attempts = direct.iter().map(|leg| leg.holder).chain(sources.counted.clone());
        provenance::ensure_same_commit(&all_attempts.collect::<Vec<_>>())?;
        provenance::ensure_consistent_shards(&sources.counted)?;
        sources.notes.extend(provenance::list_revision_warnings(&sources.counted));
        sources.superseded.sort_by_key(|attempt| attempt.value.started_at);
        Ok(sources)
    }

    /// Whether this merged run counts. If not, it may still be the last trace of earlier attempts,
    /// as a job that is run again replaces its artifact.
    fn consider_merge(&mut self, run: &'a Run, direct: &[Leg]) -> bool {
        let id = &run.record.id;
        for attempt in run.record.merged.iter().flat_map(|merged| &merged.superseded) {
            self.supersede(WithSourceRun { value: attempt.clone(), from: run });
        }
        let (given, others): (Vec<_>, Vec<_>) = Leg::all_in(run)
            .into_iter()
            .partition(|leg| direct.iter().any(|direct| leg.is_same_work(direct)));
        if given.is_empty() {
            return true;
        }
        self.notes.push(format!("the merged run {id} is ignored, as its legs are given directly"));
        for leg in given.iter().filter(|leg| direct.iter().any(|later| leg.is_superseded_by(later)))
        {
            self.supersede(leg.as_superseded());
        }
        let describe =
            |leg: &Leg| format!("{}, which only the ignored {id} holds", leg.facts.title());
        self.lost.extend(others.iter().map(describe));
        false
    }

    fn supersede(&mut self, attempt: WithSourceRun<'a, MergedRun>) {
        if !self.superseded.iter().any(|known| known.value.id == attempt.value.id) {
            self.superseded.push(attempt);
        }
    }
}

impl<'a> Leg<'a> {
    fn all_in(holder: &'a Run) -> Vec<Self> {
        let leaves: Vec<_> = holder.record.leaves().collect();
        let leg = |facts: &MergedRun| {
            let own = leaves.iter().filter(|leaf| is_from(leaf, holder, facts));
            Self { facts: facts.clone(), holder, leaves: own.map(|leaf| &*leaf.path).collect() }
        };
        MergedRun::of(&holder.record).flattened().into_iter().map(leg).collect()
    }

    /// Equal variants are not enough: two runs of different tests must both count.
    fn is_same_work(&self, other: &Leg) -> bool {
        let (ours, theirs) = (&self.facts, &other.facts);
        let jobs = ours.ci.as_ref().zip(theirs.ci.as_ref());
        let is_same_place = ours.variants == theirs.variants
            && ours.shard_position() == theirs.shard_position()
            && jobs.is_none_or(|(a, b)| (&a.job, a.leg) == (&b.job, b.leg));
        is_same_place
            && (self.leaves.is_empty()
                || (ours.shard.is_some() && ours.shard == theirs.shard)
                || !self.leaves.is_disjoint(&other.leaves))
    }

    fn is_superseded_by(&self, later: &Leg) -> bool {
        let pipelines = self.facts.ci.as_ref().zip(later.facts.ci.as_ref());
        self.facts.attempt() < later.facts.attempt()
            && pipelines.is_some_and(|(a, b)| a.run == b.run)
            && self.is_same_work(later)
    }

    fn as_superseded(&self) -> WithSourceRun<'a, MergedRun> {
        let faults = self.holder.record.faults();
        let own = faults.filter(|test| is_from(test, self.holder, &self.facts));
        let failures = own.map(|test| entries::attributed(test, self.holder));
        let value = MergedRun { failures: failures.collect(), ..self.facts.clone() };
        WithSourceRun { value, from: self.holder }
    }
}

fn is_from(test: &TestEntry, holder: &Run, leg: &MergedRun) -> bool {
    holder.record.merged.is_none() || test.origin.as_ref() == Some(&leg.id)
}
