//! The legs' tests and services, end to end. What several legs share appears once.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use anyhow::{Result, ensure};

use super::WithSourceRun;
use crate::model::record::{
    Pairs, ServiceEntry, SplitAssignment, TestEntry, Time, in_brackets, without_shard,
};
use crate::store::run::Run;

/// `unrun` are the stand-ins for what nobody ran.
pub fn tests<'a>(
    runs: &[&'a Run],
    unrun: Vec<WithSourceRun<'a, TestEntry>>,
    is_incomplete: bool,
) -> Result<Vec<WithSourceRun<'a, TestEntry>>> {
    let mut list = List { is_incomplete, ..List::default() };
    for &run in runs {
        let groups = run.record.group_paths();
        for test in &run.record.tests {
            let is_group = groups.contains(&*test.path);
            list.add(WithSourceRun { value: attributed(test, run), from: run }, is_group)?;
        }
    }
    for stand_in in unrun {
        let is_group = stand_in.value.error.is_none();
        list.add(stand_in, is_group)?;
    }
    Ok(list.tests)
}

pub fn services<'a>(runs: &[&'a Run], merge_start: Time) -> Vec<WithSourceRun<'a, ServiceEntry>> {
    let mut services = Vec::new();
    for &run in runs {
        for mut value in run.record.services.iter().cloned() {
            attribute(&mut value.origin, &mut value.variants, run);
            let delay = run.record.started_at.ms_since(merge_start);
            value.started_after_ms = value.started_after_ms.map(|ms| ms.saturating_add(delay));
            services.push(WithSourceRun { value, from: run });
        }
    }
    services
}

pub fn attributed(test: &TestEntry, run: &Run) -> TestEntry {
    let mut test = test.clone();
    attribute(&mut test.origin, &mut test.variants, run);
    // Several shards have a result for this path, and views tell results apart by their variants.
    if let Some(shard) = run.record.shard.as_ref().filter(|_| test.split.is_some()) {
        test.variants.insert("shard".to_owned(), shard.position().to_string());
    }
    test
}

/// The entries of a merged run say where they come from already.
fn attribute(origin: &mut Option<String>, variants: &mut Pairs, run: &Run) {
    if run.record.merged.is_none() {
        *origin = Some(run.record.id.clone());
        variants.clone_from(&run.record.variants);
    }
}

#[derive(Default)]
struct List<'a> {
    tests: Vec<WithSourceRun<'a, TestEntry>>,
    positions: HashMap<Key, usize>,
    is_incomplete: bool,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    path: String,
    /// Sorted.
    variants: Vec<(String, String)>,
    is_group: bool,
    share: Option<SplitAssignment>,
}

impl<'a> List<'a> {
    fn add(&mut self, mut test: WithSourceRun<'a, TestEntry>, is_group: bool) -> Result<()> {
        let mut variants = test.value.variants.clone();
        let mut share = None;
        // Tekton repeats the shard as a variant, which must not keep shared entries apart.
        if test.from.record.shard.is_some() {
            variants = without_shard(&variants);
            share.clone_from(&test.value.split);
        }
        if is_group {
            (test.value.origin, test.value.variants) = (None, variants.clone());
        }
        variants.sort_unstable_keys();
        let key = Key {
            path: test.value.path.clone(),
            variants: variants.into_iter().collect(),
            share,
            is_group,
        };
        let known = match self.positions.entry(key) {
            Entry::Occupied(known) => &mut self.tests[*known.get()],
            Entry::Vacant(place) => {
                place.insert(self.tests.len());
                self.tests.push(test);
                return Ok(());
            }
        };
        if is_group {
            fold_group(known, test);
        } else if std::ptr::eq(known.from, test.from) {
            // The TypeScript runner lets tests share a path.
            self.tests.push(test);
        } else {
            let shards = known.from.record.shard.as_ref().zip(test.from.record.shard.as_ref());
            // Shards of different plans overlap by accident; the verdict is then about the gaps.
            ensure!(
                shards.is_some_and(|(a, b)| a.plan == b.plan || self.is_incomplete),
                "the runs {} and {} both have the test {}{}; leave one out, or tell them apart \
                 with `start --variant KEY=VALUE`",
                known.from.record.id,
                test.from.record.id,
                test.value.path,
                in_brackets(&test.value.variants)
            );
            if test.value.status > known.value.status {
                *known = test;
            }
        }
        Ok(())
    }
}

fn fold_group<'a>(known: &mut WithSourceRun<'a, TestEntry>, other: WithSourceRun<'a, TestEntry>) {
    let (a, b) = (&known.value, &other.value);
    let started_at = a.started_at.into_iter().chain(b.started_at).min();
    let duration_ms = a.duration_ms.into_iter().chain(b.duration_ms).reduce(u64::saturating_add);
    // The first one's log is kept, unless another tells of a failure, as of its `setup`.
    if (b.status, b.error.is_some()) > (a.status, a.error.is_some()) {
        if b.error.is_some() {
            *known = other;
        } else {
            let first = &mut known.value;
            (first.status, first.tolerated, first.blocked) = (b.status, b.tolerated, b.blocked);
        }
    }
    (known.value.started_at, known.value.duration_ms) = (started_at, duration_ms);
}
