//! `needs`: the results of the jobs that a merge job waited for, as GitHub's `toJSON(needs)`.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::Deserialize;

use crate::model::record::MergedRun;
use crate::text;

#[derive(Clone, Debug, Default)]
pub struct NeededJobs(BTreeMap<String, NeededJob>);

#[derive(Clone, Debug, Deserialize)]
struct NeededJob {
    /// `success`, `failure`, `cancelled` or `skipped`.
    result: String,
}

impl NeededJobs {
    /// The error does not quote `json`, which includes the jobs' outputs.
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map(Self).map_err(|_| {
            anyhow!(
                "invalid `needs`: expected a JSON object with a `result` for each job; \
                 pass ${{{{ toJSON(needs) }}}}"
            )
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A line for each unsuccessful job whose result no leg explains. A passed leg is not enough,
    /// since the job may have failed before a second run.
    pub(super) fn list_missing_runs(
        &self,
        legs: &[&MergedRun],
        notes: &mut Vec<String>,
    ) -> Vec<String> {
        let mut missing = Vec::new();
        for (name, job) in &self.0 {
            let is_of_job =
                |leg: &&&MergedRun| leg.ci.as_ref().is_some_and(|ci| ci.job.as_ref() == Some(name));
            let has_failed_leg = legs.iter().filter(is_of_job).any(|leg| leg.status.is_bad());
            let (name, result) = (text::one_line(name), text::one_line(&job.result));
            match &*result {
                "success" => {}
                "skipped" => notes.push(format!("the needed job {name} was skipped")),
                _ if has_failed_leg => {}
                _ => missing
                    .push(format!("a failed run of the job {name}, which ended with `{result}`")),
            }
        }
        missing
    }
}
