//! Warnings about a run that may pass without testing what was intended.

use serde_json::json;

use super::{PASSED, create_project};

#[test]
fn a_multiline_command_without_errexit_gets_one_warning() {
    for (keys, expected_count) in [
        (json!({"command": "false\ntrue", "matrix": {"n": [1, 2]}}), 1),
        (json!({"setup": {"command": "false\ntrue"}}), 1),
        (json!({"command": "set -e\ntrue\ntrue"}), 0),
        (json!({"setup": {"script": "true\ntrue"}}), 0),
    ] {
        let project = create_project(PASSED, keys.clone());
        for subcommand in ["validate", "start"] {
            let stderr = project.testfile(&[subcommand]).success().stderr;
            assert_eq!(stderr.matches("use `script`").count(), expected_count, "{keys}: {stderr}");
        }
    }
}

#[test]
fn a_filter_value_that_matches_no_test_gets_a_warning() {
    let project = create_project(PASSED, json!({"tags": ["fast"]}));
    for (arguments, expected) in [
        (
            ["-n", "unit", "-n", "unitt"],
            "the -n value `unitt` matches no test; did you mean `unit`?",
        ),
        (
            ["-n", "unit", "-t", "fast,fasr"],
            "the -t value `fasr` matches no test; did you mean `fast`?",
        ),
        (["-f", "FAST", "-f", "other"], "the -f value `other` matches no test"),
    ] {
        let stderr = project.start(&arguments).success().says(expected).stderr;
        assert_eq!(stderr.matches("matches no test").count(), 1, "{stderr}");
    }
}
