//! The JUnit reports among a group's artifacts, which none of its leaves has read.

use crate::engine::Engine;
use crate::engine::attempt_outcome::ReportFailure;
use crate::engine::cases::Attempts;
use crate::engine::outcome::{Failure, Outcome};
use crate::model::event::{Source, Status};
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;
use crate::process::Exit;

const MAX_LOGGED_CASES: usize = 20;

impl Engine {
    /// Reads the reports that were written since `begin_attempt`. `outcome` is the group's so far.
    pub(in crate::engine) async fn check_group_reports(
        &self,
        group: TestId,
        scope: &Scope,
        outcome: &Outcome,
        mut attempts: Attempts,
    ) -> Result<(), Failure> {
        let failure =
            match self.evaluate_attempt(group, scope, &Exit::Code(0), &mut attempts).await? {
                Outcome::Bad(
                    failure @ Failure::Report(
                        ReportFailure::FailedCases { .. } | ReportFailure::Unreadable(_),
                    ),
                ) => failure,
                _ => return Ok(()),
            };
        let leaves = || self.suite.leaves_below(group);
        let is_explained =
            leaves().any(|leaf| self.leaves_with_failed_attempt.borrow().contains(&leaf));
        if !is_explained || matches!(outcome, Outcome::Bad(_)) {
            // Any of them may have written the report, and a cache hit would not write it again.
            self.revoke_cached_passes(leaves()).await;
        }
        if is_explained {
            return Ok(());
        }
        let failed = attempts.latest_cases().iter().filter(|case| case.status == Status::Failed);
        for case in failed.take(MAX_LOGGED_CASES) {
            self.output.note(&Source::Test(group), &format!("failed case: {}", case.title()));
        }
        Err(failure)
    }
}
