//! Divides a selection among machines. Each computes the same plan from the same inputs, and
//! keeps its own part of it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use sha2::{Digest, Sha256};

use super::dependency_graph::{DependencyGraph, Edges, Extent};
use super::selection::Selection;
use super::split;
use super::suite::{Kind, Suite, TestId};
use super::timings::{Timings, median};
use crate::document::model::ShardRule;
use crate::model::shard::{Shard, ShardIndex};

/// Keeps what the shard at `position` runs.
pub fn narrow(selection: &mut Selection, suite: &Suite, position: ShardIndex, timings: &Timings) {
    let whole = selection.clone();
    let plan = Plan::new(suite, &whole, position.total, timings);
    let runs_here = plan.tests_of(|shard| shard == position.index - 1);
    let runs_elsewhere = plan.tests_of(|shard| shard != position.index - 1);
    let is_shared = |&leaf: &TestId| position.total > 1 && runs_here[leaf] && runs_elsewhere[leaf];
    selection.narrow(suite, |leaf| runs_here[leaf]);
    let elsewhere = plan.files_not_of(position.index - 1);
    split::narrow(selection, suite, |test, file| !elsewhere.contains(&(test, file)));
    selection.left_behind = left_behind(suite, &whole, &runs_here);
    let is_whole_suite = whole.tests().count() == suite.nodes().len();
    selection.shard = Some(Shard {
        index: position.index,
        total: position.total,
        plan: plan.fingerprint(),
        planned: (!is_whole_suite)
            .then(|| whole.leaves(suite).map(|leaf| suite[leaf].path.clone()).collect()),
        shared: whole
            .leaves(suite)
            .filter(is_shared)
            .map(|leaf| suite[leaf].path.clone())
            .collect(),
        files: whole
            .files
            .iter()
            .map(|(&id, files)| (suite[id].path.clone(), files.clone()))
            .collect(),
    });
}

/// Gives each weight a bin, counted from 0: the heaviest first, each to the lightest bin.
/// Equal weights are thus dealt in turn.
pub fn deal(weights: &[u64], bins: u32) -> Vec<u32> {
    let mut order: Vec<_> = (0..weights.len()).collect();
    order.sort_by_key(|&item| Reverse(weights[item]));
    let mut loads: BinaryHeap<_> = (0..bins).map(|bin| Reverse((0, bin))).collect();
    let mut chosen = vec![0; weights.len()];
    for item in order {
        if let Some(mut lightest) = loads.peek_mut() {
            let Reverse((load, bin)) = &mut *lightest;
            // What takes no measurable time must not all pile up in one bin.
            *load += weights[item].max(1);
            chosen[item] = *bin;
        }
    }
    chosen
}

struct Plan<'a> {
    suite: &'a Suite,
    selection: &'a Selection,
    graph: DependencyGraph<'a>,
    total: u32,
    /// The tests marked `each`.
    everywhere: Vec<TestId>,
    units: Vec<Unit<'a>>,
    owners: Vec<u32>,
}

/// What is dealt out: a leaf, a group that stays together, or one file of a `split`.
#[derive(Clone, Copy, serde::Serialize)]
struct Unit<'a> {
    test: TestId,
    file: Option<&'a str>,
}

/// For whose sake a test runs.
#[derive(Clone, Copy, PartialEq)]
enum UnitOwner {
    Nobody,
    Unit(usize),
    Several,
}

impl<'a> Plan<'a> {
    fn new(suite: &'a Suite, selection: &'a Selection, total: u32, timings: &Timings) -> Self {
        let graph = DependencyGraph::new(suite, selection, Edges::Required);
        let has_rule = |id: TestId, rule| suite[id].written.shard == Some(rule);
        let everywhere: Vec<_> =
            selection.tests().filter(|&id| has_rule(id, ShardRule::Each)).collect();
        // These run wherever they are wanted, so dealing them out would only repeat them.
        let mut follows = vec![false; suite.nodes().len()];
        let needed = selection.tests().flat_map(|id| graph.get_prerequisites(id));
        needed.chain(everywhere.iter().copied()).for_each(|id| follows[id] = true);
        let mut dealt: Vec<_> = selection
            .leaves(suite)
            .filter(|&leaf| !suite.lineage(leaf).any(|id| follows[id]))
            .map(|leaf| {
                let bundles = suite.lineage(leaf).filter(|&id| has_rule(id, ShardRule::Together));
                bundles.last().or(suite.split_of(leaf)).unwrap_or(leaf)
            })
            .collect();
        dealt.dedup();
        let mut units = Vec::new();
        for test in dealt {
            match selection.files.get(&test).filter(|_| !has_rule(test, ShardRule::Together)) {
                Some(files) => {
                    units.extend(files.iter().map(|file| Unit { test, file: Some(file) }))
                }
                None => units.push(Unit { test, file: None }),
            }
        }
        let mut plan =
            Self { suite, selection, graph, total, everywhere, units, owners: Vec::new() };
        plan.owners = deal(&plan.weights(timings), total);
        plan
    }

    /// A unit weighs what runs for its sake alone, which may include prerequisites.
    fn weights(&self, timings: &Timings) -> Vec<u64> {
        let mut sakes = vec![[UnitOwner::Nobody; 2]; self.suite.nodes().len()];
        let everywhere = self.everywhere.iter().map(|&id| (id, UnitOwner::Several));
        let units = self.units.iter().enumerate().map(|(number, unit)| {
            (
                unit.test,
                if unit.file.is_some() { UnitOwner::Several } else { UnitOwner::Unit(number) },
            )
        });
        for (start, sake) in everywhere.chain(units) {
            self.graph.walk(start, |id, extent| {
                let known = &mut sakes[id][extent as usize];
                let joint = if [UnitOwner::Nobody, sake].contains(known) {
                    sake
                } else {
                    UnitOwner::Several
                };
                std::mem::replace(known, joint) != joint
            });
        }
        let sole_unit = |id: TestId| match sakes[id][Extent::Itself as usize] {
            UnitOwner::Unit(unit) => Some(unit),
            _ => None,
        };
        let mut times = Vec::new();
        for leaf in
            self.selection.leaves(self.suite).filter(|&id| self.suite.split_of(id).is_none())
        {
            let time = timings.tests.get(&self.suite[leaf].path).copied();
            times.extend(sole_unit(leaf).map(|unit| (unit, time)));
        }
        for (&test, files) in &self.selection.files {
            let first = self.units.partition_point(|unit| unit.test < test);
            let is_dealt =
                self.units.get(first).is_some_and(|unit| unit.test == test && unit.file.is_some());
            for (number, time) in
                timings.of_files(&self.suite[test].path, files).into_iter().enumerate()
            {
                let unit = if is_dealt { Some(first + number) } else { sole_unit(test) };
                times.extend(unit.map(|unit| (unit, time)));
            }
        }
        let mut weights = vec![0; self.units.len()];
        if let Some(usual) = median(times.iter().filter_map(|(_, time)| *time)) {
            times
                .iter()
                .for_each(|&(unit, time)| weights[unit] += u64::from(time.unwrap_or(usual)));
        }
        weights
    }

    fn files_not_of(&self, shard: u32) -> HashSet<(TestId, &'a str)> {
        let others = self.units.iter().zip(&self.owners).filter(|(_, owner)| **owner != shard);
        others.filter_map(|(unit, _)| Some((unit.test, unit.file?))).collect()
    }

    /// For every test, whether it runs on one of the shards that `is_included`, with all that is selected below it.
    fn tests_of(&self, is_included: impl Fn(u32) -> bool) -> Vec<bool> {
        let mut seen = vec![[false; 2]; self.suite.nodes().len()];
        let own = self.units.iter().zip(&self.owners).filter(|(_, owner)| is_included(**owner));
        for &start in own.map(|(unit, _)| &unit.test).chain(&self.everywhere) {
            self.graph
                .walk(start, |id, extent| !std::mem::replace(&mut seen[id][extent as usize], true));
        }
        seen.iter().map(|seen| seen[Extent::Subtree as usize]).collect()
    }

    fn fingerprint(&self) -> String {
        let tests: Vec<_> = self
            .selection
            .tests()
            .map(|id| {
                (id, &self.suite[id].path, self.graph.get_prerequisites(id).collect::<Vec<_>>())
            })
            .collect();
        let facts =
            (self.total, tests, &self.selection.files, &self.everywhere, &self.units, &self.owners);
        hex::encode(&Sha256::digest(serde_json::to_vec(&facts).unwrap_or_default())[..8])
    }
}

/// For the children of sequences: an earlier leaf that would have run but for the sharding.
fn left_behind(suite: &Suite, whole: &Selection, runs_here: &[bool]) -> HashMap<TestId, TestId> {
    let mut found = HashMap::new();
    for sequence in whole.tests().filter(|&id| suite[id].kind == Kind::Sequence) {
        let mut absent = None;
        for child in whole.children(suite, sequence) {
            found.extend(absent.map(|absent| (child, absent)));
            let mut leaves = suite.leaves_below(child).filter(|&leaf| whole.includes(leaf));
            absent = absent.or_else(|| leaves.find(|&leaf| !runs_here[leaf]));
        }
    }
    found
}

/// What to add to the cause of a failure that sharding may have brought about.
pub fn advice(selection: &Selection, suite: &Suite, failed: TestId) -> Option<String> {
    let absent = suite.lineage(failed).find_map(|id| selection.left_behind.get(&id))?;
    Some(format!(
        "{} comes earlier in the sequence but went to another shard; if it is needed here, \
         mark it `shard: each`, or the sequence `shard: together`",
        suite[*absent].path
    ))
}
