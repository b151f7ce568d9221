//! The catalog as the index keeps it.

use anyhow::Result;

use super::{Subject, Summary};
use crate::store::history::History;

pub fn load(history: &History) -> Option<(Vec<Subject>, Vec<Summary>)> {
    let (subjects, runs): (Vec<Subject>, Vec<Summary>) =
        postcard::from_bytes(&history.index().summaries()?).ok()?;
    let is_sound = |run: &Summary| {
        run.outcomes.iter().all(|outcome| {
            (outcome.subject as usize) < subjects.len()
                && outcome.origin.is_none_or(|origin| usize::from(origin) < run.origins.len())
        })
    };
    runs.iter().all(is_sound).then_some((subjects, runs))
}

pub fn save(history: &History, subjects: &[Subject], runs: &[Summary]) -> Result<()> {
    history.index().keep_summaries(&postcard::to_vec(&(subjects, runs))?)
}
