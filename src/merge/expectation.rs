//! `--expect` and `--needs`: the legs that the user says a merge must have.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};

use super::needs::NeededJobs;
use crate::model::legs::MAX_LEGS;
use crate::model::record::{MergedRun, Pairs, describe_pairs};

#[derive(Clone, Debug, Default)]
pub struct Expectation {
    count: Option<usize>,
    variants: IndexMap<String, IndexSet<String>>,
    needed_jobs: NeededJobs,
}

impl Expectation {
    /// Each text is a number of legs, or `key=a,b`.
    pub fn parse(texts: &[String]) -> Result<Self> {
        let mut expectation = Self::default();
        for text in texts {
            expectation.add(text).with_context(|| {
                format!("cannot expect `{text}`: give a number of legs from 1, or KEY=A,B")
            })?;
        }
        let sizes = expectation.variants.values().map(IndexSet::len);
        ensure!(
            sizes.fold(1, usize::saturating_mul) <= MAX_LEGS as usize,
            "more than the limit of {MAX_LEGS} legs are expected"
        );
        Ok(expectation)
    }

    /// `json` is GitHub's `toJSON(needs)`.
    pub fn with_needs(self, json: Option<&str>) -> Result<Self> {
        Ok(Self {
            needed_jobs: json.map(NeededJobs::parse).transpose()?.unwrap_or_default(),
            ..self
        })
    }

    fn add(&mut self, text: &str) -> Option<()> {
        let Some((key, values)) = text.split_once('=') else {
            self.count = Some(text.trim().parse().ok().filter(|&count| count > 0)?);
            return Some(());
        };
        let key = Some(key.trim()).filter(|key| !key.is_empty())?;
        let known = self.variants.entry(key.to_owned()).or_default();
        let values = values.split(',').map(str::trim).filter(|value| !value.is_empty());
        known.extend(values.map(str::to_owned));
        (!known.is_empty()).then_some(())
    }

    pub fn is_empty(&self) -> bool {
        self.count.is_none() && self.variants.is_empty() && self.needed_jobs.is_empty()
    }

    /// What `legs` lack, a line each.
    pub(super) fn unmet(&self, legs: &[&MergedRun], notes: &mut Vec<String>) -> Vec<String> {
        let mut unmet = self.unmet_variants(legs);
        unmet.extend(self.needed_jobs.list_missing_runs(legs, notes));
        match self.count {
            Some(count) if count > legs.len() => {
                unmet.push(format!("{} of the {count} legs expected", count - legs.len()));
            }
            Some(count) if count < legs.len() => notes.push(format!(
                "there are {} legs but only {count} are expected, so a missing one could go unnoticed",
                legs.len()
            )),
            _ => {}
        }
        unmet
    }

    /// Keys that some leg has together are the sides of a matrix, which must be full.
    fn unmet_variants(&self, legs: &[&MergedRun]) -> Vec<String> {
        let present: Vec<_> = legs.iter().map(|leg| leg.distinctions()).collect();
        let keys_of = |pairs: &Pairs| -> Vec<_> {
            self.variants.keys().filter(|key| pairs.contains_key(*key)).collect()
        };
        let mut matrices: BTreeSet<_> = present.iter().map(keys_of).collect();
        for key in self.variants.keys() {
            if !matrices.iter().flatten().any(|known| *known == key) {
                matrices.insert(vec![key]);
            }
        }
        let is_present = |wanted: &Pairs| {
            present.iter().any(|leg| wanted.iter().all(|(key, value)| leg.get(key) == Some(value)))
        };
        let wanted = matrices.iter().flat_map(|keys| self.combinations(keys));
        wanted.filter(|wanted| !is_present(wanted)).map(|wanted| describe_pairs(&wanted)).collect()
    }

    fn combinations(&self, keys: &[&String]) -> Vec<Pairs> {
        keys.iter().fold(vec![Pairs::new()], |shorter, &key| {
            let longer = |pairs: Pairs| {
                self.variants[key].iter().map(move |value| {
                    pairs.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
                })
            };
            shorter.into_iter().flat_map(longer).collect()
        })
    }
}
