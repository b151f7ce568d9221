//! `runs --flaky`.

use serde_json::{Value, json};

use super::{answer, column, record, reporting, run_with_cases};
use crate::harness::Project;

/// A run for each letter, oldest first: passed, failed, skipped, cached or retried.
fn history(tests: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    for minute in 0..tests.iter().map(|(_, results)| results.len()).max().unwrap() {
        let leaf = |(name, results): &(&str, &str)| {
            let entry = match results.as_bytes().get(minute)? {
                b'p' => json!("passed"),
                b'f' => json!("failed"),
                b's' => json!("skipped"),
                b'c' => json!({"status": "passed", "cached": true}),
                _ => json!({"status": "passed", "attempts": 3}),
            };
            Some(((*name).to_owned(), entry))
        };
        let leaves = Value::Object(tests.iter().filter_map(leaf).collect());
        record(&project, minute as u32, leaves, json!({}));
    }
    project
}

#[test]
fn verdicts_go_by_the_newest_twenty_real_results() {
    let project = history(&[
        ("quarter", "fffppppppppp"),
        ("rare", "fffpppppppppp"),
        ("three-quarters", "pppfffffffff"),
        ("broken", "pppffffffffff"),
        ("young", "fpfpfpfpfssscc"),
        ("mended", "ffffffffpppppppppppppppp"),
        ("retried", "rrrrr"),
    ]);

    let report = answer(&project, "runs --flaky");

    let paths = "all/retried all/broken all/three-quarters all/quarter";
    assert_eq!(column(&report["flaky"], "path"), paths);
    assert_eq!(column(&report["flaky"], "verdict"), "flaky broken flaky flaky");
    assert_eq!(
        report["flaky"][0],
        json!({"path": "all/retried", "verdict": "flaky", "occurrences": 10, "passes": 5,
               "fails": 5, "flips": 9, "lastStatus": "passed"})
    );
    assert_eq!(answer(&project, "runs --flaky --last 10"), json!({"considered": 10, "flaky": []}));
    project.testfile(&["runs", "--flaky"]).success().says("3/12      1  ✗✗✗✓✓✓✓✓✓✓✓✓");
    project.testfile(&["runs", "--flaky", "--last", "3"]).success().says("no verdicts yet");
}

#[test]
fn a_test_that_always_fails_on_one_platform_is_broken_there() {
    let project = Project::empty();
    for minute in 0..20 {
        let (os, status) = [("linux", "passed"), ("mac", "failed")][minute as usize % 2];
        let variants = json!({"os": os, "shard": format!("{}/3", minute % 3 + 1)});
        record(&project, minute, json!({"a": status}), json!({"variants": variants}));
    }

    let flaky = &answer(&project, "runs --flaky")["flaky"];

    assert_eq!(column(flaky, "verdict"), "broken");
    assert_eq!(flaky[0]["variants"], json!({"os": "mac"}));
}

#[test]
fn a_merged_result_counts_once() {
    let project = history(&[("a", "pfpfpfpfp")]);
    for (minute, origin) in [(30, "r01"), (31, "elsewhere"), (32, "elsewhere")] {
        record(&project, minute, json!({"a": {"status": "failed", "origin": origin}}), json!({}));
    }

    let flaky = &answer(&project, "runs --flaky")["flaky"];

    assert_eq!([&flaky[0]["occurrences"], &flaky[0]["fails"]], [10, 5]);
}

#[test]
fn verdicts_go_down_to_the_case() {
    let project = reporting();
    for round in 0..10 {
        let cases = ["steady wobbly never! late?", "steady wobbly! never! late!"][round % 2];
        run_with_cases(&project, cases);
    }

    let report = answer(&project, "runs --flaky");

    assert_eq!(column(&report["flaky"], "verdict"), "broken");
    assert_eq!(column(&report["cases"], "case"), "wobbly never");
    assert_eq!(column(&report["cases"], "verdict"), "flaky broken");
    project.testfile(&["runs", "--flaky"]).success().says("unit › wobbly");
    let case = "- Case `wobbly`: `1 is not 2` (**flaky**, 5 of the last 10 results failed)";
    project.testfile(&["explain"]).success().says(case);
}
