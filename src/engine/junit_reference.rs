//! Whether a leaf names `TESTFILE_JUNIT`, and is therefore expected to write a report there.

use crate::plan::scope::JUNIT_VARIABLE;
use crate::plan::suite::{Suite, TestId};

/// Searches the leaf's code, `shell`, `env` and `container.env`. Inherited variables do not count,
/// because they also reach leaves that write no report.
pub fn references_junit_variable(suite: &Suite, id: TestId) -> bool {
    let Some(leaf) = suite[id].leaf() else { return false };
    // A part has no keys of its own.
    let test = &suite[suite.split_of(id).unwrap_or(id)].written;
    let container_env = test.container.iter().flat_map(|container| container.common.env.values());
    let mut values = test.context.env.values().chain(container_env).chain(&leaf.shell);
    let code_lines = leaf.code.text.as_written().lines();
    code_lines.filter(|line| !line.trim_start().starts_with('#')).any(contains_variable_name)
        || values.any(|value| contains_variable_name(value.as_written()))
}

fn contains_variable_name(text: &str) -> bool {
    let mut previous_word = "";
    text.split_inclusive(|c: char| !is_name_character(c)).any(|word| {
        let name = word.trim_end_matches(|c| !is_name_character(c));
        let prefix = std::mem::replace(&mut previous_word, word);
        // cmd's `%name%` and PowerShell's `$env:name` ignore letter case.
        name == JUNIT_VARIABLE
            || name.eq_ignore_ascii_case(JUNIT_VARIABLE)
                && (prefix.ends_with('%') || prefix.eq_ignore_ascii_case("env:"))
    })
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
