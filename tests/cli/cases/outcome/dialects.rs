//! Disabled cases, retries and source locations, as each producer writes them.

use serde_json::json;

use super::{COPY_REPORT, create_project};
use crate::cases::cases_of;

/// The test's status, then `name=status` for each stored case; `flaky` stands for a late pass.
fn summarize_report(report: &str, exit_code: i32) -> String {
    let command = format!("{COPY_REPORT}; exit {exit_code}");
    let project = create_project(report, json!({"command": command}));
    project.start(&[]).0.output().unwrap();
    let run = project.last_run();
    let cases = cases_of(&run, "unit").into_iter().map(|case| {
        let status = if case["flaky"] == true { "flaky" } else { case["status"].as_str().unwrap() };
        format!(" {}={status}", case["name"].as_str().unwrap())
    });
    format!("{}:{}", run.test("unit")["status"].as_str().unwrap(), cases.collect::<String>())
}

/// `<testcase>` elements of the class `shop`, separated by commas; `!` marks a failed one.
fn format_cases(names: &str) -> String {
    let format_case = |name: &str| {
        let failure = if name.starts_with('!') { "<failure/>" } else { "" };
        let name = name.trim_start_matches('!');
        format!("<testcase classname='shop' name='{name}'>{failure}</testcase>")
    };
    names.split(',').map(format_case).collect()
}

fn format_gotestsum(names: &str) -> String {
    let properties = "<properties><property name='go.version' value='go1.26'/></properties>";
    let cases = format_cases(names);
    format!("<testsuites><testsuite name='shop'>{properties}{cases}</testsuite></testsuites>")
}

fn format_gradle(names: &str) -> String {
    format!("<testsuite name='shop'><properties/>{}</testsuite>", format_cases(names))
}

#[test]
fn disabled_and_todo_cases_are_skipped() {
    let ctest = "<testsuite><testcase name='a' classname='a' status='run'/>
        <testcase name='b' classname='b' status='disabled'/>
        <testcase name='c' classname='c' status='notrun'><skipped message='SKIP_RETURN_CODE=1'/></testcase></testsuite>";
    let googletest = "<testsuites><testsuite><testcase name='a' status='run' result='completed'/>
        <testcase name='b' status='notrun' result='suppressed'/>
        <testcase name='c' status='run' result='skipped'><skipped message='why'/></testcase></testsuite></testsuites>";
    let node = "<testsuites><testcase name='a'/>
        <testcase name='b'><skipped type='todo' message='later'/><failure message='x'/></testcase>
        <testcase name='c'><skipped type='todo' message='true'/></testcase></testsuites>";
    let jest = "<testsuites name='jest tests'><testsuite tests='1' skipped='0'><testcase name='a'/></testsuite>
        <testsuite tests='1' skipped='1'><testcase name='b'/><testcase name='c'><skipped/></testcase></testsuite></testsuites>";
    for report in [ctest, googletest, node, jest] {
        assert_eq!(summarize_report(report, 0), "passed: a=passed b=skipped c=skipped", "{report}");
    }
}

#[test]
fn a_skipped_element_hides_no_failure() {
    let ctest = "<testcase name='a' classname='a' status='notrun'><skipped message='Unable to find executable'/></testcase>";
    let failure_first = "<testcase name='a'><failure/><skipped/></testcase>";
    let failure_last = "<testcase name='a'><skipped type='pytest.skip'/><error/></testcase>";
    for case in [ctest, failure_first, failure_last] {
        let report = format!("<testsuite>{case}</testsuite>");
        assert_eq!(summarize_report(&report, 0), "failed: a=failed", "{case}");
    }
}

#[test]
fn the_executions_of_a_retried_case_become_one_case() {
    let pytest = |count: usize, names| {
        let cases = format_cases(names);
        format!(
            "<testsuites><testsuite name='pytest' tests='{count}'>{cases}</testsuite></testsuites>"
        )
    };
    let surefire = "<testsuite><testcase name='a'><flakyError/></testcase>
        <testcase name='b'><failure/><rerunFailure/></testcase></testsuite>";
    for (report, exit_code, expected) in [
        (
            format_gotestsum("!T/x,!T/y,!T,U,T/x,T,T/y,T"),
            0,
            "passed: T/x=flaky T/y=flaky T=flaky U=passed",
        ),
        (format_gotestsum("!T,!U,!U,T"), 1, "failed: U=failed T=flaky"),
        (
            format_gradle("!pays in cash(),b,!pays in cash(),pays in cash()"),
            0,
            "passed: pays in cash()=flaky b=passed",
        ),
        (format_gradle("!a,!a"), 0, "failed: a=failed"),
        (pytest(2, "a,a,b,b,!b"), 1, "failed: b=failed a=flaky"),
        (pytest(2, "a,a"), 0, "passed: a=passed a=passed"),
        (surefire.to_owned(), 1, "failed: b=failed a=flaky"),
    ] {
        assert_eq!(summarize_report(&report, exit_code), expected, "{report}");
    }
}

#[test]
fn distinct_cases_of_one_name_are_not_a_retry() {
    let (failed, passed) = (format_cases("!a"), format_cases("a"));
    let suite = |cases: &str| format!("<testsuite name='shop'>{cases}</testsuite>");
    let same_suite = suite(&format!("{failed}{passed}"));
    let long_name = "a".repeat(1200);
    for (report, exit_code) in [
        // Jest, Vitest and `node --test`; then two projects of Playwright.
        (format!("<testsuites>{same_suite}</testsuites>"), 0),
        (format!("<testsuites>{}{}</testsuites>", suite(&failed), suite(&passed)), 0),
        (same_suite.replacen('>', " xsi:noNamespaceSchemaLocation='surefire.xsd'>", 1), 0),
        (format_gradle("![1] empty,[1] empty"), 0),
        (format_gradle("a,!a"), 0),
        (format_gradle("!a,a"), 1),
        (format_gotestsum(&format!("!{long_name}1,{long_name}2")), 0),
    ] {
        let summary = summarize_report(&report, exit_code);
        let is_kept = summary.contains("=failed") && summary.contains("=passed");
        assert!(summary.starts_with("failed:") && is_kept, "{report}: {summary}");
    }
}

#[test]
fn a_python_failure_is_located_by_its_traceback_and_not_by_quoted_text() {
    let long = "expected = 'shop/cart.py:2'\n\n    def test_total(expected):\n        \"\"\"See shop/cart.py:2\"\"\"\n        # shop/cart.py:2: rounds\n&gt;       assert total() == 'shop/cart.py:2: x'\nE       assert 1 == 'shop/cart.py:2'\nE         File \"shop/cart.py\", line 2\n\ntests/test_cart.py:9: AssertionError";
    let short =
        "tests/test_cart.py:9: in test_total\n    assert 'shop/cart.py:2'\nE   AssertionError";
    let native = "Traceback (most recent call last):\n  File \"/site-packages/a.py\", line 1, in call\n    run('shop/cart.py:2')\n  File \"tests/test_cart.py\", line 9, in test_total\nAssertionError";
    for traceback in [long, short, native] {
        let report = format!(
            "<testsuite><testcase name='test_total'><failure message='shop/cart.py:2'>{traceback}</failure></testcase></testsuite>"
        );
        let project = create_project(&report, json!({}));
        project.write("shop/cart.py", "").write("tests/test_cart.py", "");
        project.start(&[]).failure().says("test_total  tests/test_cart.py:9");
    }
}

#[test]
fn a_failure_without_a_failure_element_in_a_case_fails_the_test() {
    for (attributes, content, expected) in [
        ("name='pytest' tests='1'", "<testcase time='0.000'/>", "(unnamed)"),
        ("tests='2' errors='1'", "", "(suite)"),
        ("failures='1'", "", "(suite)"),
        ("errors='1'", "<error message='boom'>trace</error>", "(suite)"),
        ("", "<failure/>", "(suite)"),
        ("", "<testcase name='b' status='failed'/>", "b"),
        ("failures='1'", "<testcase name='b' status='ERROR'/>", "b"),
    ] {
        let suite = format!("<testsuite {attributes}>{content}<testcase name='a'/></testsuite>");
        for report in [format!("<testsuites failures='1'>{suite}</testsuites>"), suite] {
            let summary = summarize_report(&report, 0);
            assert_eq!(summary, format!("failed: {expected}=failed a=passed"), "{report}");
        }
    }
}

#[test]
fn totals_that_count_retries_todo_cases_or_stderr_lines_are_no_failure() {
    let flaky = "<testsuite><testcase name='a'><flakyFailure/><flakyError/></testcase></testsuite>";
    let todo = "<testsuites><testsuite><testcase name='a'/>
        <testcase name='b'><skipped type='todo'/><failure/></testcase></testsuite></testsuites>";
    for (report, totals) in [
        (flaky.to_owned(), "failures='1' errors='1'"),
        (todo.to_owned(), "failures='1'"),
        (format_gotestsum("!T,T"), "failures='1' errors='3'"),
        (format_gradle("!a,a"), "failures='1'"),
    ] {
        let report = report.replacen('>', &format!(" {totals}>"), 1);
        assert!(summarize_report(&report, 0).starts_with("passed:"), "{report}");
    }
}
