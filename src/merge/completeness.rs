//! Whether all legs are there, and which tests nobody ran.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::sources::Sources;
use super::{Expectation, WithSourceRun};
use crate::model::record::{
    MergedRun, Missing, Pairs, RunRecord, ShardIndex, SplitAssignment, Status, SuiteNode,
    TestEntry, in_brackets, without_shard,
};
use crate::store::run::Run;
use crate::text;

pub struct Gaps<'a> {
    pub missing: Option<Missing>,
    /// Entries for the tests that nobody ran and for their groups, so that every view shows them.
    pub unrun: Vec<WithSourceRun<'a, TestEntry>>,
}

/// The shards of one plan and one set of variants.
struct ShardSet<'a> {
    variants: Pairs,
    /// The TypeScript runner has none; its shards are known by their variant.
    plan: Option<&'a str>,
    total: u32,
    /// By index: the leg, and the given run that is or holds it.
    present: BTreeMap<u32, (&'a MergedRun, &'a Run)>,
}

pub fn check<'a>(
    sources: &Sources<'a>,
    expectation: &Expectation,
    notes: &mut Vec<String>,
) -> Result<Gaps<'a>> {
    let described: Vec<_> = sources.counted.iter().map(|run| MergedRun::of(&run.record)).collect();
    let mut held = Vec::new();
    for (facts, &run) in described.iter().zip(&sources.counted) {
        held.extend(facts.flattened().into_iter().map(|leg| (leg, run)));
    }
    let legs: Vec<_> = held.iter().map(|(leg, _)| *leg).collect();
    let (mut lines, mut paths, mut unrun) = (IndexSet::new(), IndexSet::new(), Vec::new());
    for missing in sources.counted.iter().filter_map(|run| run.record.missing()) {
        lines.extend(missing.legs.iter().cloned());
        paths.extend(missing.tests.iter().cloned());
    }

    let families = families(&held)?;
    for family in &families {
        let has_rival =
            families.iter().filter(|other| other.variants == family.variants).count() > 1;
        let absent = family.absent(has_rival);
        let is_whole = absent.is_empty();
        if has_rival && !is_whole {
            notes.push(
                "the shards are of different plans; all need the same Testfile, selection, \
                 number of shards and timings"
                    .to_owned(),
            );
        }
        lines.extend(absent);
        let Some((run, leaves)) = family.unrun(&sources.counted) else { continue };
        let tests = text::count(leaves.len(), "test") + &in_brackets(&family.variants);
        if is_whole && family.plan.is_none() {
            notes.push(format!("no shard ran {tests}; a filter may have left them out"));
            continue;
        }
        lines.extend(is_whole.then(|| format!("the results of {tests}")));
        let mut entries = Vec::new();
        run.record
            .suite
            .iter()
            .for_each(|root| add_placeholders(root, &leaves, family, &mut entries));
        unrun.extend(entries.into_iter().map(|value| WithSourceRun { value, from: run }));
        paths.extend(leaves.into_keys().map(str::to_owned));
    }
    notes.dedup();

    lines.extend(absent_from_jobs(&legs)?);
    lines.extend(sources.lost.iter().cloned());
    lines.extend(expectation.unmet(&legs, notes));
    let missing = Missing { legs: lines.into_iter().collect(), tests: paths.into_iter().collect() };
    Ok(Gaps { missing: Some(missing).filter(|missing| !missing.legs.is_empty()), unrun })
}

fn families<'a>(held: &[(&'a MergedRun, &'a Run)]) -> Result<Vec<ShardSet<'a>>> {
    let mut families: Vec<ShardSet> = Vec::new();
    for &(leg, holder) in held {
        leg.check_shard()?;
        let Some(position) = leg.shard_position() else { continue };
        let (variants, plan) = (without_shard(&leg.variants), leg.shard.as_ref().map(|s| &*s.plan));
        let known = families.iter().position(|family| {
            (&family.variants, family.plan, family.total) == (&variants, plan, position.total)
        });
        let index = known.unwrap_or_else(|| {
            families.push(ShardSet {
                variants,
                plan,
                total: position.total,
                present: BTreeMap::new(),
            });
            families.len() - 1
        });
        let present = &mut families[index].present;
        // Its verdict, and its stand-ins for the tests that nobody ran, cannot be taken back.
        if let Some((_, first)) = present.values().next()
            && !std::ptr::eq(*first, holder)
            && let Some(partial) =
                [*first, holder].iter().find(|run| run.record.missing().is_some())
        {
            bail!("{} is an incomplete merge; give its legs in its place", partial.record.id);
        }
        if let Some((twin, _)) = present.insert(position.index, (leg, holder))
            && plan.is_some()
        {
            bail!(
                "the runs {} and {} are both shard {position}; leave one out, or tell them apart \
                 with `start --variant KEY=VALUE`",
                twin.id,
                leg.id
            );
        }
    }
    Ok(families)
}

impl ShardSet<'_> {
    fn absent(&self, names_plan: bool) -> Vec<String> {
        let plan = self.plan.filter(|_| names_plan).map(|plan| format!(" of plan {plan}"));
        let rest = plan.unwrap_or_default() + &in_brackets(&self.variants);
        let absent = (1..=self.total).filter(|index| !self.present.contains_key(index));
        absent.map(|index| format!("shard {index}/{}{rest}", self.total)).collect()
    }

    /// What no run of these variants has, if anything, and a run that planned it.
    fn unrun<'a>(&self, counted: &[&'a Run]) -> Option<(&'a Run, Unrun<'a>)> {
        let is_member = |run: &Run| self.present.values().any(|(leg, _)| leg.id == run.record.id);
        let run = counted.iter().copied().find(|run| is_member(run))?;
        let kin = counted.iter().filter(|run| without_shard(&run.record.variants) == self.variants);
        let tests = || kin.clone().flat_map(|run| &run.record.tests);
        let ran: HashSet<_> = tests().map(|test| &*test.path).collect();
        let shares = tests().filter_map(|test| test.split.as_ref());
        let ran_files: HashSet<_> =
            shares.flat_map(|share| share.files.iter().map(|file| (&share.test, file))).collect();
        let mut splits: HashMap<&str, Vec<String>> = HashMap::new();
        for (test, files) in run.record.shard.iter().flat_map(|shard| &shard.files) {
            let files = files.iter().filter(|file| !ran_files.contains(&(test, file)));
            splits.insert(test, files.cloned().collect());
        }
        let mut unrun = Unrun::new();
        for path in planned_leaves(&run.record) {
            let parent = path.rsplit_once('/').map(|(parent, _)| parent);
            match [path].into_iter().chain(parent).find(|test| splits.contains_key(test)) {
                // Of several parts, the first stands for all the files.
                Some(test) => {
                    let files = splits.insert(test, Vec::new()).filter(|files| !files.is_empty());
                    let share = files.map(|files| SplitAssignment {
                        test: test.to_owned(),
                        files,
                        partial: false,
                    });
                    unrun.extend(share.map(|share| (path, Some(share))));
                }
                None if ran.contains(path) => {}
                None => unrun.extend([(path, None)]),
            }
        }
        (!unrun.is_empty()).then_some((run, unrun))
    }
}

/// Leaves by their paths; for one with a `split`, the files that are lacking.
type Unrun<'a> = IndexMap<&'a str, Option<SplitAssignment>>;

fn planned_leaves(record: &RunRecord) -> IndexSet<&str> {
    if let Some(planned) = record.shard.as_ref().and_then(|shard| shard.planned.as_ref()) {
        return planned.iter().map(String::as_str).collect();
    }
    let nodes = record.suite.iter().flat_map(SuiteNode::walk);
    nodes.filter(|node| node.kind.is_leaf()).map(|node| &*node.path).collect()
}

fn add_placeholders(node: &SuiteNode, leaves: &Unrun, family: &ShardSet, out: &mut Vec<TestEntry>) {
    let unrun = leaves.get(&*node.path);
    let cause = |share: &Option<SplitAssignment>| match share {
        Some(share) => format!("nobody ran {} of it", text::count(share.files.len(), "file")),
        None => "nobody ran it".to_owned(),
    };
    out.push(TestEntry {
        path: node.path.clone(),
        status: Status::Aborted,
        error: unrun.map(|share| cause(share) + ": a shard is missing from the merge"),
        split: unrun.cloned().flatten(),
        variants: family.variants.clone(),
        ..TestEntry::default()
    });
    let length = out.len();
    node.children.iter().for_each(|child| add_placeholders(child, leaves, family, out));
    if unrun.is_none() && out.len() == length {
        out.pop();
    }
}

/// Each job among the legs must have all of its own.
fn absent_from_jobs(legs: &[&MergedRun]) -> Result<Vec<String>> {
    let mut jobs: IndexMap<_, Vec<(ShardIndex, &MergedRun)>> = IndexMap::new();
    for &leg in legs {
        let Some((job, place)) = leg.ci.as_ref().and_then(|ci| Some((&ci.job, ci.leg?))) else {
            continue;
        };
        ensure!(place.is_valid(), "the run {} says that it is leg {place}", leg.id);
        jobs.entry((job, place.total)).or_default().push((place, leg));
    }
    // Where the legs are the shards, the missing ones are named already.
    jobs.retain(|_, legs| legs.iter().any(|(place, leg)| leg.shard_position() != Some(*place)));
    let mut absent = Vec::new();
    for ((job, total), legs) in jobs {
        let present: HashSet<_> = legs.iter().map(|(place, _)| place.index).collect();
        let job = job.as_ref().map_or_default(|job| format!(" of the job {job}"));
        let indices = (1..=total).filter(|index| !present.contains(index));
        absent.extend(indices.map(|index| format!("leg {index}/{total}{job}")));
    }
    Ok(absent)
}
