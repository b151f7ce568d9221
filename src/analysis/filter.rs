//! Which runs a listing shows.

use anyhow::{Context, Result, bail};

use super::catalog::Summary;
use crate::model::record::{Pairs, Status, Time};
use crate::text;

/// A run must satisfy each kind that is given, through any one of its values.
#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub statuses: Vec<Status>,
    /// Each `KEY=VALUE`, or `KEY` if any value will do.
    pub labels: Vec<String>,
    pub variants: Vec<(String, String)>,
    pub since: Option<Time>,
    /// Words that must all occur in the id, start, status, machine, labels or variants.
    pub text: String,
}

impl RunFilter {
    pub fn parse(statuses: &[String], labels: &[String], variants: &[String]) -> Result<Self> {
        Ok(Self {
            statuses: statuses.iter().map(|name| status(name)).collect::<Result<_>>()?,
            labels: labels.to_vec(),
            variants: parse_variants(variants)?,
            ..Self::default()
        })
    }

    pub fn admits(&self, run: &Summary) -> bool {
        fn any<T>(values: &[T], holds: impl Fn(&T) -> bool) -> bool {
            values.is_empty() || values.iter().any(holds)
        }
        any(&self.statuses, |status| *status == run.status)
            && any(&self.labels, |label| has_label(&run.labels, label))
            && any(&self.variants, |pair| run.all_variants.contains(pair))
            && self.since.is_none_or(|since| run.started_at >= since)
            && (self.text.is_empty() || has_words(&searchable(run), &self.text))
    }
}

pub fn has_label(labels: &Pairs, wanted: &str) -> bool {
    match text::pair(wanted) {
        Some((key, value)) => labels.get(&key) == Some(&value),
        None => labels.contains_key(wanted.trim()),
    }
}

pub fn parse_variants(variants: &[String]) -> Result<Vec<(String, String)>> {
    let parse = |variant: &String| {
        text::pair(variant).with_context(|| format!("the variant `{variant}` is not KEY=VALUE"))
    };
    variants.iter().map(parse).collect()
}

/// Whether all `words` occur in `text`, ignoring case.
pub fn has_words(text: &str, words: &str) -> bool {
    let text = text.to_lowercase();
    words.to_lowercase().split_whitespace().all(|word| text.contains(word))
}

fn searchable(run: &Summary) -> String {
    let pairs = run.labels.iter().chain(run.all_variants.iter().map(|(key, value)| (key, value)));
    let pairs: String = pairs.map(|(key, value)| format!(" {key}={value}")).collect();
    let machine = run.machine.as_deref().unwrap_or_default();
    format!("{} {} {} {machine}{pairs}", run.id, run.started_at, run.status.name())
}

fn status(name: &str) -> Result<Status> {
    Ok(match &*name.trim().to_lowercase() {
        "passed" => Status::Passed,
        "failed" => Status::Failed,
        "aborted" => Status::Aborted,
        _ => bail!("`{name}` is not a status of a run; expected passed, failed or aborted"),
    })
}
