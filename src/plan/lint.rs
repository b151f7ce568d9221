//! Static checks for a Testfile that would skip or pass a test by mistake.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexSet;

use super::shell_statements::ignores_failed_line;
use super::suite::{Suite, TestId};
use crate::document::LoadResult;
use crate::document::model::{Body, Code};
use crate::document::template::Reference;
use crate::text;

/// Fails if an `if` reads a `matrix` or `ports` key that has no default and is declared nowhere.
pub fn check_condition_keys(suite: &Suite) -> LoadResult<()> {
    let matrix_keys = LazyCell::new(|| -> IndexSet<&str> {
        let matrices = suite.nodes().iter().filter(|node| node.test().is_none());
        (matrices.filter_map(|node| node.written.matrix.as_deref()))
            .flat_map(|matrix| {
                matrix.variables.keys().chain(matrix.include.iter().flat_map(|row| row.keys()))
            })
            .map(|key| &**key)
            .collect()
    });
    let port_keys = LazyCell::new(|| -> IndexSet<&str> {
        suite.contexts().flat_map(|context| context.ports.keys()).map(String::as_str).collect()
    });
    for test in suite.nodes().iter().map(|node| &node.written) {
        let references = test.condition.iter().flat_map(|condition| condition.text.references());
        for Reference { scope, key, .. } in references.filter(|found| found.default.is_none()) {
            let declared = match scope {
                "matrix" => &*matrix_keys,
                "ports" => &*port_keys,
                _ => continue,
            };
            if !declared.contains(key) {
                return Err(test.span.error(format!(
                    "`if` reads `{scope}.{key}`, which the suite does not declare (if it is \
                     optional, write `${{{{ {scope}.{key} || '' }}}}`){}",
                    text::suggestion(key, declared.iter().copied())
                )));
            }
        }
    }
    Ok(())
}

/// A warning for each `command` of `tests` or their hooks in which a failed line goes unnoticed.
pub fn describe_multiline_commands(
    suite: &Suite,
    tests: impl Iterator<Item = TestId>,
) -> Vec<String> {
    let is_multiline = |code: &Code| !code.is_script && ignores_failed_line(code.text.as_written());
    let (mut warnings, mut reported) = (Vec::new(), HashSet::new());
    for id in tests {
        // The instances of a matrix and the parts of a `split` share one definition.
        let owner = &suite[suite.split_of(id).unwrap_or(id)];
        let test = &suite[id].written;
        let body = match &test.body {
            Body::Leaf(leaf)
                if leaf.shell.as_ref().is_none_or(|it| is_posix_shell(it.as_written())) =>
            {
                Some(&leaf.code)
            }
            _ => None,
        };
        let [setup, teardown] =
            [&test.setup, &test.teardown].map(|hook| hook.as_ref().map(|hook| &hook.code));
        for (key, code) in
            [("setup.command", setup), ("command", body), ("teardown.command", teardown)]
        {
            if code.is_some_and(is_multiline) && reported.insert((Arc::as_ptr(&owner.written), key))
            {
                // Under a `shell`, `script` does not set `-e` either.
                let has_shell =
                    key == "command" && suite[id].leaf().is_some_and(|leaf| leaf.shell.is_some());
                let remedy = if has_shell { "" } else { "use `script`, or " };
                warnings.push(format!(
                    "{}: `{key}` has statements on several lines, and only the last one sets its \
                     exit code; {remedy}start with `set -e`",
                    text::one_line(&owner.path)
                ));
            }
        }
    }
    warnings
}

/// A `shell` with arguments is excluded, because they may set `-e`.
fn is_posix_shell(shell: &str) -> bool {
    matches!(shell.rsplit('/').next(), Some("sh" | "bash" | "dash" | "ksh" | "zsh"))
}
