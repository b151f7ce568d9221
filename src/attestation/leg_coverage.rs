//! Which legs of a merge selected only a part of the suite.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::model::record::{MergedRun, Pairs, RunRecord, SuiteNode, without_shard};

/// All legs with the same `variants`, so a set of shards counts as one. A `split` is one test.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NarrowedLeg {
    pub variants: BTreeMap<String, String>,
    pub selected_count: usize,
    pub suite_count: usize,
}

pub fn find_narrowed_legs(record: &RunRecord) -> Vec<NarrowedLeg> {
    let splits: HashSet<_> =
        record.tests.iter().filter_map(|test| Some(test.split.as_ref()?.test.as_str())).collect();
    let get_test_path = |path: &String| match path.rsplit_once('/') {
        Some((parent, _)) if splits.contains(parent) => parent.to_owned(),
        _ => path.clone(),
    };
    let get_key = |variants: &Pairs| BTreeMap::from_iter(without_shard(variants));
    let legs = record.merged.iter().flat_map(|merged| &merged.runs).flat_map(MergedRun::flattened);
    let mut selections: BTreeMap<_, _> =
        legs.map(|leg| (get_key(&leg.variants), HashSet::new())).collect();
    for test in record.leaves() {
        if let Some(selection) = selections.get_mut(&get_key(&test.variants)) {
            selection.insert(get_test_path(&test.path));
        }
    }
    let leaves = record.suite.iter().flat_map(SuiteNode::walk).filter(|node| node.kind.is_leaf());
    let suite_count = leaves.map(|node| get_test_path(&node.path)).collect::<HashSet<_>>().len();
    (selections.into_iter())
        .map(|(variants, paths)| NarrowedLeg { variants, selected_count: paths.len(), suite_count })
        .filter(|leg| leg.selected_count < suite_count)
        .collect()
}
