//! What `attest` and `verify` require when no flag relaxes them.

use serde_json::json;

use super::{ALLOW_UNRECORDED, IMAGE, Release, SUITE};

impl Release {
    /// Runs the suite with a subject and `flags`, and attests that run.
    fn run_and_attest(&self, flags: &[&str]) -> &Self {
        self.project.start(&["--subject", IMAGE]).args(flags).success();
        self.attest_with_defaults(&[]).success();
        self
    }
}

#[test]
fn a_run_with_any_selection_is_refused() {
    let release = Release::new(
        "
        test:
          name: all
          parallel:
            - {name: fast, tags: [fast], inputs: [fast.txt], command: test -s fast.txt}
            - {name: slow, inputs: [slow.txt], matrix: {db: [a, b]}, command: exit 0}
        ",
    );
    let project = release.project.write("fast.txt", "").write("slow.txt", "");
    project.sh("echo bundle.json > .gitignore; git init -q; git add .; git commit -qm one");
    project.start(&[]).failure();
    project.write("fast.txt", "fixed");

    for flags in [
        &["--failed"][..],
        &["-t", "fast"],
        &["-n", "fast"],
        &["-m", "db:a"],
        &["--only", "all/fast"],
        &["--changed-since", "HEAD"],
    ] {
        release.run_and_attest(flags);
        (release.verify_with_defaults(&[]).failure())
            .says("did not execute the whole suite; filtered out: `all/slow/")
            .says("--require");
        release.verify_with_defaults(&["--require", "all/fast"]).success();
    }
    release.run_and_attest(&["--shard", "1/2"]).refuses(&[], "only shard 1/2");
    for flags in [&[][..], &["-n", "all"], &["--shard", "1/1"]] {
        release.run_and_attest(flags).verify_with_defaults(&[]).success();
    }
}

#[test]
fn a_cached_test_is_refused_even_if_another_leg_skipped_it() {
    let keys = "name: pay, inputs: [key.pub], if: '${{ env.OS }} != b',";
    let release = Release::new(&SUITE.replace("name: pay,", keys));
    let run_leg = |os: &str| {
        let call = release.project.start(&["--variant", &format!("os={os}")]);
        call.env("TESTFILE_ENV_OS", os).success();
        release.project.last_run().id().to_owned()
    };
    run_leg("a");
    let legs = [run_leg("a"), run_leg("b")];

    for id in [legs[0].clone(), release.merge(&legs, 0)] {
        release.attest(&[&id]).success();
        release.refuses(&[], "whole suite; cached: `all/e2e/pay`");
    }
}

#[test]
fn part_of_a_split_is_refused_even_if_its_failure_is_tolerated() {
    let report = r#"echo '<testsuite>' > "$TESTFILE_JUNIT"
        for f; do
            if test -s "$f"; then failure='<failure/>' code=1; else failure=; fi
            echo "<testcase name='x' file='$f'>$failure</testcase>" >> "$TESTFILE_JUNIT"
        done; echo '</testsuite>' >> "$TESTFILE_JUNIT"; exit ${code:-0}"#;
    let unit = "{name: unit, split: '*.x', command: 'sh report ${{ split.files }}'}";
    let release = Release::new(&format!("test: {{name: all, sequence: [{unit}]}}"));
    let project = release.project.write("report", report).write("a.x", "").write("b.x", "broken");
    project.start(&[]).failure();

    release.run_and_attest(&["--failed", "-c", "test.sequence.0.continueOnError=true"]);
    release.refuses(&[], "filtered out: `all/unit`");

    project.start(&[]).failure();
    project.write("b.x", "");
    release.run_and_attest(&["--failed"]).refuses(&[], "filtered out: `all/unit`");
    release.run_and_attest(&[]).verify_with_defaults(&[]).success();
}

#[test]
fn an_override_is_refused_unless_config_pins_it() {
    let release = Release::new(SUITE);
    let validate = release.project.testfile(&["validate", "--digest"]);
    let digest = validate.env("TESTFILE_CONFIG_env__MODE", "lenient").success().stdout;
    let run_shard = |position| {
        let call = release.project.start(&["--subject", IMAGE, "--shard", position]);
        call.env("TESTFILE_CONFIG_env__MODE", "lenient").success();
        release.project.last_run().id().to_owned()
    };
    release.project.start(&["--subject", IMAGE, "-c", "env.MODE=lenient"]).success();
    let single = release.project.last_run().id().to_owned();

    for id in [single, release.merge(&["1/2", "2/2"].map(run_shard), 0)] {
        release.attest_with_defaults(&[&id]).success();
        release.refuses(&[], "the run overrode `env.MODE`").says("--config");
        release.verify_with_defaults(&["--config", &digest]).success().says("overridden: env.MODE");
        assert!(!release.statement().to_string().contains("lenient"));
    }
}

#[test]
fn skipped_and_tolerated_tests_are_accepted_and_printed() {
    let release = Release::new(
        "
        test:
          name: all
          parallel:
            - {name: unit, command: exit 0}
            - {name: nightly, if: 'false', sequence: [{name: load, command: exit 0}]}
            - {name: audit, continueOnError: true, command: exit 1}
            - {name: beta, continueOnError: true, sequence: [{name: api, command: exit 1}]}
        ",
    );

    release.run_and_attest(&[]).verify_with_defaults(&[]).success().says(
        "1 test passed\nskipped: all/nightly/load (`if: false` is false)\ntolerated: all/audit\ntolerated: all/beta/api\n",
    );
}

#[test]
fn an_unrecorded_subject_needs_the_flag_on_both_commands() {
    let release = Release::new(SUITE);
    release.project.start(&[]).success();
    release.project.write("app", "built after the run");

    release.attest_with_defaults(&["--subject", "app"]).failure().says(ALLOW_UNRECORDED);
    assert!(!release.project.has("bundle.json"));
    release.attest_with_defaults(&["--subject", "app", ALLOW_UNRECORDED]).success();

    assert_eq!(release.statement()["predicate"]["testfile"]["subjectRecorded"], json!(false));
    for flags in [&["--subject", "app"][..], &["--subject", "app", "--require", "all"]] {
        release.verify_with_defaults(flags).failure().says("the run recorded no subject");
        release.verify_with_defaults(flags).args(&[ALLOW_UNRECORDED]).success();
    }
}

/// Runs the step of each Task on this machine, with its absolute paths replaced.
#[cfg(unix)]
#[test]
fn the_tekton_tasks_pass_the_flag_only_for_true() {
    use crate::harness::BINARY;
    use crate::tekton_manifests::{items, spec_of};

    let release = Release::new(SUITE);
    release.project.start(&[]).success();
    let run = release.project.last_run();
    let run_task = |name: &str, allow_value: &str| {
        let spec = spec_of(name);
        let params =
            json!({"subject": IMAGE, "run-id": run.id(), "allow-unrecorded-subject": allow_value});
        let expand_argument = |argument: &str| {
            let argument =
                argument.replace("=/key/", "=").replace("/usr/local/bin/testfile", BINARY);
            items(&spec["params"]).fold(argument, |argument, param| {
                let name = param["name"].as_str().unwrap();
                let value = params[name].as_str().or(param["default"].as_str());
                argument.replace(&format!("$(params.{name})"), value.unwrap_or_default())
            })
        };
        let step = &spec["steps"][0];
        let words = items(&step["command"]).chain(items(&step["args"]));
        let words = words.map(|word| word.as_str().unwrap()).filter(|word| !word.ends_with("[*])"));
        let words: Vec<_> = words.map(expand_argument).collect();
        release.project.program(&words[0]).args(&words[1..])
    };

    for task in ["testfile-attest", "testfile-verify"] {
        run_task(task, "false").failure().says("recorded no subject");
        run_task(task, "true").success().says(run.id());
    }
}
