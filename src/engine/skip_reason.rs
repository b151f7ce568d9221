//! The reason that is recorded for a skipped test, with a hint on unforwarded variables.

use std::collections::BTreeSet;

use super::Engine;
use super::attempt_outcome::describe_skipped_cases;
use super::condition_hint::describe_misspelled_constants;
use super::outcome::{Outcome, Skip};
use crate::document::condition::Condition;
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;
use crate::store::cases::Case;

impl Engine {
    /// Also shows the reason on the console if it has a hint.
    pub(super) fn explain_false_condition(
        &self,
        id: TestId,
        condition: &Condition,
        scope: &Scope,
    ) -> String {
        let mut reason = format!("skipped: `if: {}` is false", condition.text.as_written());
        let unforwarded = self.describe_unforwarded(condition.text.referenced_keys("env"), scope);
        let hint =
            unforwarded.unwrap_or_default() + &describe_misspelled_constants(condition, scope);
        if !hint.is_empty() {
            reason.push_str(&hint);
            self.output.notice(&format!("{}: {reason}", self.suite[id].path));
        }
        reason
    }

    /// `None` unless the leaf's cases made it `skipped`. Skipped cases are shown on the console.
    pub(super) fn explain_skipped_leaf(
        &self,
        id: TestId,
        outcome: &Outcome,
        cases: &[Case],
        scope: &Scope,
    ) -> Option<String> {
        match outcome {
            Outcome::Skipped(Skip::NoCases) => Some("skipped: its files have no case".to_owned()),
            Outcome::Skipped(Skip::AllCases) => {
                let messages = cases.iter().filter_map(|case| case.message.as_deref());
                let words = messages
                    .flat_map(|message| message.split(|c: char| !c.is_alphanumeric() && c != '_'))
                    .filter(|word| word.len() > 1 && !word.contains(char::is_lowercase));
                let hint = self.describe_unforwarded(words, scope).unwrap_or_default();
                let reason = describe_skipped_cases(cases) + &hint;
                self.output.notice(&format!("{}: {reason}", self.suite[id].path));
                Some(reason)
            }
            _ => None,
        }
    }

    /// Names those of `names` that the host has and `scope` lacks, never their values.
    fn describe_unforwarded<'a>(
        &self,
        names: impl Iterator<Item = &'a str>,
        scope: &Scope,
    ) -> Option<String> {
        let host_env = &self.settings.host.env;
        let is_unforwarded =
            |name: &&str| scope.env.get(name).is_none() && host_env.non_empty(name).is_some();
        let names = Vec::from_iter(names.filter(is_unforwarded).collect::<BTreeSet<_>>());
        (!names.is_empty()).then(|| {
            let names = names.join(", ");
            format!(" (set on the host but not forwarded: {names}; add `forwardEnv: [{names}]`)")
        })
    }
}
