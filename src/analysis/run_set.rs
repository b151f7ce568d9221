//! The results of a filtered set of runs, in which each leg counts once.

use std::collections::{HashMap, HashSet};

use super::catalog::{Catalog, Outcome, Subject, Summary, Variants};
use super::filter::RunFilter;

pub struct RunSet<'a> {
    pub catalog: &'a Catalog,
    /// Newest first.
    pub runs: Vec<&'a Summary>,
    /// A merged run matches if any leg does; only the results of those legs are in the set.
    variant_filter: Vec<(String, String)>,
}

/// One result of one test.
#[derive(Clone, Copy)]
pub struct Point<'a> {
    pub run: &'a Summary,
    /// The index in the record's `tests`.
    pub position: usize,
    pub subject: &'a Subject,
    pub outcome: &'a Outcome,
}

impl<'a> RunSet<'a> {
    pub fn all(catalog: &'a Catalog) -> Self {
        Self { catalog, runs: catalog.all(), variant_filter: Vec::new() }
    }

    pub fn matching(catalog: &'a Catalog, filter: &RunFilter) -> Self {
        Self { catalog, runs: catalog.matching(filter), variant_filter: filter.variants.clone() }
    }

    /// Every result once, newest first. A leg's results come from its own run if that is in the
    /// set, else from the newest merged run that contains it.
    pub fn distinct_results(&self) -> impl Iterator<Item = Point<'a>> {
        let mut sources: HashMap<&str, &str> =
            self.runs.iter().map(|run| (&*run.id, &*run.id)).collect();
        self.runs.iter().flat_map(move |&run| {
            let is_counted = run.origins.iter().map(|leg| {
                self.matches_variants(&leg.variants)
                    && *sources.entry(&leg.id).or_insert(&run.id) == run.id
            });
            self.filter_results(run, is_counted.collect())
        })
    }

    /// The results of `run` that match the variant filter, even if another run has them too.
    pub fn results_of(&self, run: &'a Summary) -> impl Iterator<Item = Point<'a>> {
        let is_counted = run.origins.iter().map(|leg| self.matches_variants(&leg.variants));
        self.filter_results(run, is_counted.collect())
    }

    /// `is_counted` has an element for each of `run.origins`.
    fn filter_results(
        &self,
        run: &'a Summary,
        is_counted: Vec<bool>,
    ) -> impl Iterator<Item = Point<'a>> {
        let catalog = self.catalog;
        // A merged group has no origin; it counts if a leg with its variants does.
        let counted_legs = run.origins.iter().zip(&is_counted).filter(|(_, counted)| **counted);
        let counted_variants: HashSet<Variants> = counted_legs
            .map(|(leg, _)| leg.variants.clone().into_iter().filter(|it| it.0 != "shard").collect())
            .collect();
        let points = run.outcomes.iter().enumerate().map(move |(position, outcome)| Point {
            run,
            position,
            subject: catalog.subject(outcome),
            outcome,
        });
        points.filter(move |Point { subject, outcome, .. }| match outcome.origin {
            Some(leg) => is_counted[usize::from(leg)],
            None if run.origins.is_empty() => true,
            None if subject.is_group => counted_variants.contains(&subject.variants),
            None => self.matches_variants(&subject.variants),
        })
    }

    fn matches_variants(&self, variants: &Variants) -> bool {
        let matches = |(key, value): &(String, String)| variants.get(key) == Some(value);
        self.variant_filter.is_empty() || self.variant_filter.iter().any(matches)
    }
}
