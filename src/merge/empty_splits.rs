//! Fails a `split` test if no shard reported a case. A shard cannot judge that by itself.

use std::collections::HashMap;

use crate::model::record::{RunRecord, Status, TestEntry, without_shard};

const ERROR: &str =
    "no shard's JUnit report has a case; set `allowEmpty: true` if that is intended";

/// Sorted, and without the variant `shard`.
type Variants = Vec<(String, String)>;

/// Updates the leaves of each such test, their groups, and the status of the merged `record`.
pub fn fail_empty_splits(record: &mut RunRecord) {
    let mut leaf_indices: HashMap<(String, Variants), Vec<usize>> = HashMap::new();
    for (index, entry) in record.tests.iter().enumerate() {
        if let Some(share) = &entry.split {
            leaf_indices.entry((share.test.clone(), get_variants(entry))).or_default().push(index);
        }
    }
    for ((_, variants), indices) in leaf_indices {
        if indices.iter().all(|&index| is_empty_share(&record.tests[index])) {
            indices.into_iter().for_each(|index| fail_leaf(record, index, &variants));
        }
    }
}

fn get_variants(entry: &TestEntry) -> Variants {
    let mut variants: Variants = without_shard(&entry.variants).into_iter().collect();
    variants.sort_unstable();
    variants
}

/// With `allowEmpty` the leaf has passed. With `partial`, the files left out may have cases.
fn is_empty_share(entry: &TestEntry) -> bool {
    entry.status == Status::Skipped
        && entry.cases.as_ref().is_some_and(|cases| cases.total() == 0)
        && entry.split.as_ref().is_some_and(|share| !share.partial)
}

fn fail_leaf(record: &mut RunRecord, index: usize, variants: &Variants) {
    let leaf_path = &record.tests[index].path;
    let lineage = record.suite.as_ref().and_then(|root| root.find_with_ancestors(leaf_path));
    let lineage = lineage.unwrap_or_default();
    // The root has no parent that could tolerate its failure.
    let below_root = &lineage[..lineage.len().saturating_sub(1)];
    let tolerating_index = below_root.iter().position(|node| node.continue_on_error);
    let tolerated = tolerating_index.is_some();
    let failed_nodes = &lineage[..tolerating_index.map_or(lineage.len(), |index| index + 1)];
    for (entry_index, entry) in record.tests.iter_mut().enumerate() {
        if entry_index == index {
            (entry.error, entry.reason) = (Some(ERROR.to_owned()), None);
        } else if !failed_nodes.iter().skip(1).any(|group| group.path == entry.path)
            || get_variants(entry) != *variants
        {
            continue;
        }
        (entry.status, entry.tolerated, entry.blocked) = (Status::Failed, tolerated, false);
    }
    if !tolerated {
        (record.status, record.exit_code) = (Status::Failed, 1);
    }
}
