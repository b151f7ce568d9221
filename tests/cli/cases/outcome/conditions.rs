//! Conditions that would skip a test by mistake.

use serde_json::json;

use super::{PASSED, create_project};

#[test]
fn a_bare_reference_or_an_unbalanced_bracket_is_a_load_error() {
    for (condition, cause) in [
        ("env.CI == 1", "bare reference `env.CI`; write `${{ env.CI }}`"),
        ("yes && !(linux==matrix.os)", "bare reference `matrix.os`"),
        ("ports.web", "bare reference `ports.web`"),
        ("${{ env.CI == 1 }}", "bare reference `env.CI`"),
        ("$CI == 1", "shell variable `$CI`, which is not expanded; write `${{ env.CI }}`"),
        ("\"${CI}\" == 1", "shell variable `$CI`"),
        ("(${{ env.CI }} == 1", "a `(` without a `)`"),
        ("${{ env.CI }} == 1)", "a `)` without a `(`"),
        (")(", "a `)` without a `(`"),
    ] {
        let project = create_project(PASSED, json!({"if": condition}));
        project.testfile(&["validate"]).failure().says(cause).says("Testfile:2");
    }
}

#[test]
fn quoted_text_and_longer_words_are_not_references() {
    let condition = "'env.CI' != '(' && '$CI' != 5$ && .env.local != dev-env.é && config/env.js && ${{ env.CI }}";
    create_project(PASSED, json!({"if": condition})).start(&[]).success().says("1 passed");
}

#[test]
fn a_skip_names_a_variable_that_is_set_on_the_host_but_not_forwarded() {
    let project = create_project(PASSED, json!({"if": "${{ env.RUN_INTEGRATION }} == enabled"}));
    let hint = "set on the host but not forwarded: RUN_INTEGRATION";
    project.start(&[]).success().never_says(hint);
    let forwarded = project.start(&["--forward-env", "RUN_*"]).env("RUN_INTEGRATION", "no");
    forwarded.success().says("1 skipped").never_says(hint);

    project.start(&[]).env("RUN_INTEGRATION", "enabled").success().says(hint);
    assert!(project.last_run().test("unit")["reason"].as_str().unwrap().contains(hint));
}

#[test]
fn an_undeclared_matrix_or_ports_key_needs_a_default() {
    let validate = |condition: &str| {
        let matrix = json!({"engine": ["a"], "include": [{"engine": "b", "extra": "yes"}]});
        let keys = json!({"if": condition, "matrix": matrix, "ports": {"http": "random"}});
        create_project(PASSED, keys)
    };
    for (condition, expected) in
        [("${{ matrix.engin }} == a", "engine"), ("${{ ports.htp }}", "http")]
    {
        validate(condition)
            .testfile(&["validate"])
            .failure()
            .says(&format!("did you mean `{expected}`?"));
    }
    validate("${{ matrix.extra }} || ${{ matrix.other || '' }}").testfile(&["validate"]).success();
}

#[test]
fn a_skip_names_the_spelling_of_a_runner_variable() {
    for (condition, expected) in [
        ("${{ env.TESTFILE_OS }} == Linux", "linux"),
        ("'macOS' == ${{ env.TESTFILE_OS }}", "darwin"),
        ("${{ env.TESTFILE_ARCH }} == amd64", "x64"),
        ("${{ env.CI }} == true", "1"),
    ] {
        let project = create_project(PASSED, json!({"if": condition}));
        project.start(&[]).success().says(&format!("compare it with `{expected}`"));
    }
    let project = create_project(PASSED, json!({"if": "${{ env.TESTFILE_OS }} == freebsd"}));
    project.start(&[]).success().never_says("compare it with");
}
