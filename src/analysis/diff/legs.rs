//! Pairs the entries of two records by test and leg.

use std::collections::HashSet;

use indexmap::IndexMap;

use crate::analysis::catalog::{Variants, sample_variants};
use crate::analysis::lookup;
use crate::model::record::{RunRecord, TestEntry};

/// The entries of one test on one leg. Shards give several; a test that did not run may have none.
#[derive(Default)]
pub struct EntryPair<'a> {
    pub older: Vec<&'a TestEntry>,
    pub newer: Vec<&'a TestEntry>,
}

/// Groups entries by `lookup::case_owner` and by variants. If the records share no set of
/// variants, as when the user compares two platforms, variants are ignored.
/// The order is that of `newer`, then of `older`.
pub fn pair_entries<'a>(
    older: &'a RunRecord,
    newer: &'a RunRecord,
) -> IndexMap<(&'a str, Variants), EntryPair<'a>> {
    let list_variants = |record: &RunRecord| -> HashSet<Variants> {
        record.tests.iter().map(|test| sample_variants(&record.variants, &test.variants)).collect()
    };
    let shares_variants = !list_variants(older).is_disjoint(&list_variants(newer));
    let get_key = |record: &RunRecord, test: &'a TestEntry| {
        let variants = shares_variants.then(|| sample_variants(&record.variants, &test.variants));
        (lookup::case_owner(test), variants.unwrap_or_default())
    };
    let mut pairs = IndexMap::<_, EntryPair>::new();
    for test in &newer.tests {
        pairs.entry(get_key(newer, test)).or_default().newer.push(test);
    }
    for test in &older.tests {
        pairs.entry(get_key(older, test)).or_default().older.push(test);
    }
    pairs
}

/// Whether `test` ran only some files of its `split`, and no other entry of `record` the rest.
pub fn has_partial_files(record: &RunRecord, test: &TestEntry) -> bool {
    test.split
        .as_ref()
        .is_some_and(|share| share.partial || record.shard.is_some() || record.missing().is_some())
}
