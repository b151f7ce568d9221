//! Inputs, labels, outputs, annotations and the summary.

use serde_json::json;

use super::backend::{Backend, REST_TOKEN};
use super::{COMMIT, SUITE, Step, action_file};
use crate::harness::Project;

#[test]
fn a_green_run_gives_outputs_labels_and_a_summary() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let seen = Step::new(&project, &backend).exits(0);
    let run = project.last_run();
    assert_eq!(
        json!(seen.outputs),
        json!({"outcome": "passed", "run-id": run.id(), "run-dir": run.directory, "artifact-id": "1",
               "predicate": run.directory.join("predicate.json"),
               "passed": "2", "failed": "0", "skipped": "1"})
    );
    assert!(
        action_file()["outputs"]
            .as_object()
            .unwrap()
            .keys()
            .all(|name| seen.outputs.contains_key(name))
    );
    assert_eq!(
        run.record["labels"],
        json!({"trigger": "push", "branch": "main", "actor": "ann", "repo": "acme/shop", "workflow": "CI",
               "job": "test", "os": "Linux", "sha": "0123456", "ci-run": "42"})
    );
    assert_eq!(
        run.record["ci"],
        json!({"commit": COMMIT, "run": "42", "job": "test", "attempt": 1})
    );
    assert!(seen.commands.is_empty() && run.record.get("variants").is_none());
    for part in [
        "## ✅ Testfile: passed",
        "2 passed, 1 skipped",
        "exit code 0",
        run.id(),
        "| `all/c` | ➖ skipped |",
    ] {
        assert!(seen.summary.contains(part), "no {part} in {}", seen.summary);
    }
}

#[test]
fn the_summary_has_the_rerun_command_and_the_changes_since_the_baseline() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = || Step::new(&project, &backend).input("upload-run", "false");
    assert!(!step().exits(0).summary.contains("Since run"));
    let baseline =
        format!("### Since run `{}`\n\n- Newly failed: `all/b`\n", project.last_run().id());
    project.write("red", "");

    let summary = step().exits(1).summary;

    assert!(summary.contains("To run it again: `testfile start --only all/b`"), "{summary}");
    assert!(summary.contains(&baseline), "{summary}");
}

#[test]
fn labels_tell_pull_requests_tags_and_manual_runs() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = || Step::new(&project, &backend).input("upload-run", "false");
    let labels = |step: Step| {
        step.exits(0);
        let labels = &project.last_run().record["labels"];
        ["trigger", "branch", "base", "pr", "tag"]
            .map(|key| labels[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    assert_eq!(labels(step().pull_request()), "pull_request fix main 7 -");
    let target = "GITHUB_EVENT_NAME=pull_request_target; GITHUB_REF=refs/heads/main";
    assert_eq!(labels(step().pull_request().envs(target)), "pull_request_target fix main 7 -");
    let tag = "GITHUB_EVENT_NAME=workflow_dispatch; GITHUB_REF_TYPE=tag; GITHUB_REF_NAME=v1";
    assert_eq!(labels(step().envs(tag)), "manual - - - v1");
    assert!(backend.server.take_requests().is_empty());
}

#[test]
fn every_setting_is_an_input_and_every_input_is_read() {
    let help = Project::empty().testfile(&["ci", "--help"]).success().stdout;
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let others = ["path", "binary", "node-version", "matrix", "job-index", "job-total"];
    let mut known: Vec<_> = flags.chain(others).collect();
    let action = action_file();
    let mut inputs: Vec<_> = action["inputs"].as_object().unwrap().keys().collect();
    known.sort_unstable();
    inputs.sort();
    assert_eq!(inputs, known);
}

#[test]
fn without_a_run_there_is_an_outcome_and_nothing_of_an_older_one() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    project.start(&[]).success();
    let step = || Step::new(&project, &backend).input("statuses", "true");
    let check = |step: Step, cause| {
        let seen = step.exits(1);
        seen.only("error", cause);
        assert_eq!(json!(seen.outputs), json!({"outcome": "failed", "run-id": ""}));
        assert_eq!(seen.summary, "");
    };
    check(step().input("fail-fast", "yes"), "the input `fail-fast` is `yes`");
    check(step().input("artifact-name", "a/b"), "the input `artifact-name`");
    check(step().input("retention-days", "0"), "the input `retention-days`");
    check(step().input("shard", "auto").leg(r#"{"os": "a", "n": 1}"#, 0, 4), "has 2 keys");
    check(step().input("filter", "nothing"), "no test matches");
    check(step().input("path", "nowhere"), "nowhere");
    project.write_testfile("Testfile", "test: { comand: '##[error]x' }");
    check(step(), "comand");
    assert!(backend.server.take_requests().is_empty());
}

#[test]
fn failures_are_annotated_with_their_cause_and_the_end_of_their_log() {
    let project = Project::new(
        r#"
        test:
          name: all
          parallel:
            - name: "a: 100%, b"
              command: seq 20; printf '\033[31mred\033[0m 5%%\n'; exit 3
            - { name: soft, command: exit 4, continueOnError: true }
            - name: group
              services: { db: { command: echo no disk; exit 5, once: true } }
              parallel: [{ name: inner, command: "true" }]
        "#,
    );
    let backend = Backend::start();
    let seen = Step::new(&project, &backend).exits(1);
    let numbers: String = (8..=20).map(|number| format!("{number}%0A")).collect();
    assert_eq!(
        seen.commands[0],
        format!(
            "::error title=Testfile%3A all/a%3A 100%25%2C b::exit code 3%0A{numbers}red 5%25%0A# exit code 3"
        )
    );
    let has = |start: &str, text: &str| {
        let is_it = |command: &String| command.starts_with(start) && command.contains(text);
        assert!(seen.commands.iter().any(is_it), "no {start}: {:#?}", seen.commands);
    };
    has("::error title=Testfile%3A all/group::", "no disk");
    has("::warning title=Testfile%3A all/soft::", "exit code 4");
    has("::notice title=Testfile::", &format!("in run {}, exit code 1", project.last_run().id()));
    assert!(!seen.commands.iter().any(|command| command.contains("%3A all::")));
    assert!(seen.summary.contains("20\nred 5%\n") && seen.summary.contains("failed, tolerated"));

    let quiet = Step::new(&project, &backend)
        .job("test", 2)
        .envs("INPUT_ANNOTATIONS=FALSE; INPUT_SUMMARY=False");
    let seen = quiet.exits(1);
    assert!(seen.commands.is_empty() && seen.summary.is_empty());
}

#[test]
fn failed_cases_are_shown_at_their_line_in_the_room_that_the_tests_leave() {
    let case = |number| {
        format!(
            r#"<testcase classname="cart" name="n{number}"><failure message="&lt;b&gt;1 != 2">cart.py:7: no</failure></testcase>"#
        )
    };
    let project = Project::empty();
    let yaml = r#"test: { name: unit, command: 'cp report.xml "$TESTFILE_JUNIT"; exit 1' }"#;
    project.write_testfile("shop/Testfile", yaml).write("shop/cart.py", "");
    let cases: String = (1..=12).map(case).collect();
    project.write("shop/report.xml", format!("<testsuite>{cases}</testsuite>"));
    let backend = Backend::start();

    let seen = Step::new(&project, &backend).input("path", "shop").exits(1);

    let errors: Vec<_> = seen.commands.iter().filter(|line| line.starts_with("::error ")).collect();
    assert_eq!(errors.len(), 10);
    assert!(errors[0].starts_with("::error title=Testfile%3A unit::exit code 1"));
    let start =
        "::error title=Testfile%3A unit%3A cart%3A%3An1,file=shop/cart.py,line=7::<b>1 != 2%0A";
    assert!(errors[1].starts_with(start), "{}", errors[1]);
    for part in ["\n- `cart::n1` at `cart.py:7`: `<b>1 != 2`\n", "\n- … and 2 more cases\n"] {
        assert!(seen.summary.contains(part), "no {part} in {}", seen.summary);
    }
}

/// Prints every kind of command, and markup that tries to leave wherever it is put.
pub fn markup_project() -> Project {
    let project = Project::new(
        r#"
        test:
          name: all
          parallel:
            - name: "x` | <img src=evil> \\| ``[evil](evil)\n# evil ##[error]evil"
              command: cat output; cat output >&2; exit 1
            - { name: "**evil** @evil", command: cat output }
        "#,
    );
    project.write(
        "output",
        "::error::evil\n  ::add-mask::a\rx\r::stop-commands::evil\n##[error]evil\na ##[set-output name=outcome;]evil\n\
         ```\n````````\n~~~\n</details></pre><h1>evil</h1>\n# evil\n![evil](evil)\n<!--",
    );
    project
}

#[test]
fn what_a_test_prints_is_never_a_command_or_markup() {
    let (project, backend) = (markup_project(), Backend::start());
    // A report on stdout repeats the log, and moves the console to stderr.
    let seen = Step::new(&project, &backend).input("reporter", "junit").exits(1);
    assert!(seen.log.contains("##[error]evil"));
    let names: Vec<_> =
        seen.commands.iter().map(|command| command.split('%').next().unwrap()).collect();
    assert!(
        names.len() == 2
            && names[0] == "::error title=Testfile"
            && names[1].starts_with("::notice"),
        "{names:?}"
    );
    assert_eq!(seen.outputs["outcome"], "failed");

    // Code ends at the next run of exactly as many backticks as began it.
    let mut open = 0;
    let pieces = seen.summary.as_bytes().chunk_by(|a, b| (*a == b'`') == (*b == b'`'));
    for piece in pieces.map(|piece| str::from_utf8(piece).unwrap()) {
        match piece.starts_with('`') {
            true if open == 0 => open = piece.len(),
            true if open == piece.len() => open = 0,
            _ => assert!(open > 0 || !piece.contains("evil"), "{piece} in {}", seen.summary),
        }
    }
    assert!(open == 0 && seen.summary.contains("<h1>evil</h1>"));
}

#[test]
fn five_thousand_failures_fit_every_limit() {
    let (project, backend) = (Project::empty(), Backend::start());
    let name = "é".repeat(200);
    // A missing folder fails a test without a process; the first forty have long logs.
    let test = |number: usize| match number {
        ..40 => json!({"name": format!("{number}{name}"), "command": "cat output; exit 1"}),
        _ => json!({"name": format!("{number}{name}"), "command": "true", "workdir": "nowhere"}),
    };
    let tests: Vec<_> = (0..5000).map(test).collect();
    project.write(
        "Testfile",
        json!({"version": 0, "test": {"name": "all", "parallel": tests}}).to_string(),
    );
    project.write("output", ("😀".repeat(400) + "\n").repeat(20));
    let step = Step::new(&project, &backend)
        .pull_request()
        .envs("INPUT_COMMENT=true; INPUT_STATUSES=true");
    let seen = step.exits(1);
    assert_eq!(seen.outputs["failed"], "5000");
    assert!(seen.summary.len() < 1 << 20, "{}", seen.summary.len());
    assert!(
        seen.summary.contains("5000 failed") && seen.summary.contains("more in the run's record")
    );
    let errors: Vec<_> =
        seen.commands.iter().filter_map(|command| command.strip_prefix("::error ")).collect();
    assert_eq!(errors.len(), 10);
    assert!(errors.iter().all(|error| error.split_once("::").unwrap().1.chars().count() <= 4096));
    assert!(seen.commands.iter().any(|command| command.contains("5000 failures")));
    assert!(seen.commands.iter().any(|command| command.contains("500 of 5000 were posted")));
    let state = backend.state();
    assert_eq!((state.comments.len(), state.statuses.len()), (1, 500));
}

#[test]
fn a_wildcard_admits_no_input_or_token_and_a_named_one_is_masked() {
    let project = Project::new(
        "
        forwardEnv: ['*']
        test:
          name: all
          parallel:
            - { name: wild, command: env, forwardEnv: [INPUT_*, ACTIONS_*] }
            - { name: named, command: env, forwardEnv: [INPUT_PATH, INPUT_TOKEN, ACTIONS_RUNTIME_TOKEN] }
        ",
    );
    let backend = Backend::start();
    let step = Step::new(&project, &backend).env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "for-oidc");
    let seen = step.env("GH_TOKEN", REST_TOKEN).exits(0);
    let (wild, named) = (project.last_run().log("all/wild"), project.last_run().log("all/named"));
    assert!(wild.contains("GITHUB_ACTOR=ann") && wild.contains("GH_TOKEN=***"), "{wild}");
    let is_private = |line: &str| {
        ["INPUT_", "ACTIONS_", "GITHUB_STATE"].iter().any(|start| line.starts_with(start))
    };
    assert!(!wild.lines().any(is_private), "{wild}");
    for line in ["INPUT_PATH=.\n", "INPUT_TOKEN=***\n", "ACTIONS_RUNTIME_TOKEN=***\n"] {
        assert!(named.contains(line), "{named}");
    }
    assert!(!seen.log.contains(REST_TOKEN));
}

#[test]
fn a_summary_that_cannot_be_written_is_only_a_warning() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = Step::new(&project, &backend).env("GITHUB_STEP_SUMMARY", "no/such/folder");
    step.exits(0).only("warning", "GITHUB_STEP_SUMMARY");
}
