//! Merges the `<testcase>` elements that some producers write for each execution of a retried case.
//!
//! Jest, Vitest, `node --test` and others allow distinct cases of one name, and a pipe can hide
//! their exit status. So equal names count as a retry only in the formats listed here.

use std::collections::HashMap;

use super::reader::{Producer, SuiteInfo};
use crate::model::case::Case;
use crate::model::record::Status;

/// The indices of a report's cases, by suite and title.
#[derive(Default)]
pub struct RetryIndex {
    suites: HashMap<usize, SuiteExecutions>,
}

#[derive(Default)]
struct SuiteExecutions {
    is_pytest: bool,
    declared_count: Option<usize>,
    indices_by_title: HashMap<String, Vec<usize>>,
}

impl RetryIndex {
    /// `case` must be neither masked nor truncated yet: both can make distinct names equal.
    pub fn add_case(&mut self, index: usize, case: &Case, suite: &SuiteInfo) {
        let is_candidate = match suite.producer {
            Producer::Pytest | Producer::Gotestsum => true,
            Producer::SingleSuite => {
                case.class.is_some()
                    && case.class == suite.name
                    && case.file.is_none()
                    && is_function_name(&case.name)
            }
            Producer::Jest | Producer::Other => false,
        };
        if is_candidate {
            let executions = self.suites.entry(suite.index).or_default();
            executions.is_pytest = suite.producer == Producer::Pytest;
            executions.declared_count = suite.declared_count;
            executions.indices_by_title.entry(case.title()).or_default().push(index);
        }
    }

    /// Keeps the last execution of each retried case, and marks it as flaky if it passed.
    pub fn merge_retries(self, mut cases: Vec<Case>, is_exit_success: bool) -> Vec<Case> {
        let mut retried: Vec<&[usize]> = Vec::new();
        for suite in self.suites.values() {
            let element_count = suite.indices_by_title.values().map(Vec::len).sum::<usize>();
            let has_uncounted = suite.declared_count.is_some_and(|count| count < element_count);
            for indices in suite.indices_by_title.values().filter(|indices| indices.len() > 1) {
                let statuses: Vec<_> = indices.iter().map(|&index| cases[index].status).collect();
                let is_retried = if suite.is_pytest {
                    // pytest-rerunfailures writes a failed execution as an empty element, which
                    // the suite's `tests` attribute does not count.
                    let earlier = &statuses[..statuses.len() - 1];
                    has_uncounted && earlier.iter().all(|status| *status == Status::Passed)
                } else {
                    // gotestsum repeats a parent test for each of its failed subtests.
                    let failure_count = statuses.iter().take_while(|s| s.is_bad()).count();
                    let later = &statuses[failure_count..];
                    failure_count > 0 && later.iter().all(|status| *status == Status::Passed)
                };
                retried.extend(is_retried.then_some(indices.as_slice()));
            }
        }
        let mut is_superseded = vec![false; cases.len()];
        for &index in retried.iter().flat_map(|indices| &indices[..indices.len() - 1]) {
            is_superseded[index] = true;
        }
        // If no other failure explains a non-zero exit status, the producer counted these.
        let has_failure = |superseded: bool| {
            (cases.iter().zip(&is_superseded))
                .any(|(case, flag)| case.status.is_bad() && *flag == superseded)
        };
        if !is_exit_success && has_failure(true) && !has_failure(false) {
            return cases;
        }
        for &index in retried.iter().filter_map(|indices| indices.last()) {
            cases[index].flaky = cases[index].status == Status::Passed;
        }
        let mut flags = is_superseded.into_iter();
        cases.retain(|_| flags.next() == Some(false));
        cases
    }
}

/// A function's name is unique in its class. A display name such as `[1] empty` is not.
fn is_function_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && (name.ends_with("()") || !name.contains(char::is_whitespace))
}
