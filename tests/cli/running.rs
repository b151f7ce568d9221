//! One test's life, and groups.

use std::collections::HashSet;

use crate::harness::{Project, Run};

pub fn run(yaml: &str, exit_code: i32) -> (Project, Run) {
    let project = Project::new(yaml);
    project.start(&[]).exits(exit_code);
    let run = project.last_run();
    (project, run)
}

/// On Windows it has to survive a command line.
#[test]
fn code_reaches_the_shell_unchanged() {
    let long = format!(": {}; echo end", "x".repeat(40_000));
    let cases = [
        ("true\nx=y\necho$IFS$x", "y\n"),
        (r#"printf '%s\n' 'a\\b' "c\"d" 'e\'"#, "a\\\\b\nc\"d\ne\\\n"),
        (r#"echo "a  *" '{b,c}' "" "~""#, "a  * {b,c}  ~\n"),
        (r#"c:/none 2>/dev/null || echo "a  b""#, "a  b\n"),
        ("echo 'é ✓' ${TESTFILE_CODE-}", "é ✓\n"),
        (&long, "end\n"),
    ];
    for (code, output) in cases {
        let test = serde_json::json!({"name": "t", "script": code});
        let (_project, run) = run(&format!("test: {test}"), 0);
        assert_eq!(run.log("t"), output, "{code:.80}");
    }
}

#[test]
fn only_a_script_stops_at_its_first_error() {
    let (_project, run) = run(
        "
        test:
          name: t
          parallel:
            - {name: command, command: false; cat}
            - {name: script, script: false; true}
            - {name: shell, shell: sh -u, script: false; true}
            - {name: unknown, shell: no-such-shell, command: true, retry: 3}
        ",
        1,
    );
    assert_eq!(
        run.statuses(),
        "t=failed t/command=passed t/script=failed t/shell=passed t/unknown=failed"
    );
    assert_eq!(
        run.error("t/unknown"),
        "cannot start `no-such-shell`: it is not on the test's PATH"
    );
    assert!(run.test("t/unknown")["attempts"].is_null());
}

#[test]
fn working_directories_nest_and_a_missing_one_is_named() {
    let project = Project::new(
        "
        test:
          name: t
          workdir: api
          parallel:
            - {name: a, workdir: db, command: ls, setup: {workdir: .., command: ls}}
            - {name: b, workdir: gone, command: true}
        ",
    );
    project.write("api/db/schema", "").start(&[]).failure();
    let run = project.last_run();
    assert_eq!(run.log("t/a"), "# setup\ndb\nschema\n");
    assert!(run.error("t/b").ends_with("gone does not exist"), "{}", run.error("t/b"));
}

#[test]
fn retries_repeat_only_the_body_and_mark_a_late_pass() {
    let project = Project::new(
        "
        test:
          name: t
          retry: {count: 5, delay: 1ms}
          setup: {command: echo setup >> trace}
          teardown: {command: echo teardown >> trace}
          command: echo body >> trace; test $(grep -c body trace) = 3
        ",
    );
    project.start(&[]).success().says("flaky: passed at attempt 3").says("1 passed (1 flaky)");
    assert_eq!(project.read("trace"), "setup\nbody\nbody\nbody\nteardown\n");
    assert_eq!(project.last_run().test("t")["attempts"], 3);
}

#[test]
fn hooks_decide_only_what_they_should() {
    let (project, run) = run(
        "
        test:
          name: t
          parallel:
            - {name: a, setup: {command: exit 2}, teardown: {command: touch cleaned}, sequence: [{name: x, command: true}]}
            - {name: b, command: true, teardown: {command: exit $CODE, env: {CODE: 3}}}
            - {name: c, command: exit 4, teardown: {command: exit 5}}
            - {name: d, command: true, teardown: {command: sleep 600, timeout: 50ms}}
            - {name: e, if: 'no', command: true, teardown: {command: touch wrong}}
        ",
        1,
    );
    assert_eq!(
        run.statuses(),
        "t=failed t/a=failed t/a/x=skipped t/b=failed t/c=failed t/d=failed t/e=skipped"
    );
    let causes = [
        "setup failed: exit code 2",
        "teardown failed: exit code 3",
        "exit code 4",
        "teardown failed: timed out after 50ms",
    ];
    assert_eq!(["t/a", "t/b", "t/c", "t/d"].map(|path| run.error(path)), causes);
    assert!(project.has("cleaned") && !project.has("wrong"));
}

#[test]
fn a_timeout_fails_what_runs_and_skips_the_rest() {
    let (project, run) = run(
        "
        test:
          name: t
          parallel:
            - name: g
              timeout: 1s
              teardown: {command: touch cleaned}
              sequence: [{name: a, command: trap 'exit 0' TERM; sleep 600 & wait}, {name: b, command: true}]
            - {name: zero, timeout: 0, command: touch ran}
            - {name: delay, timeout: 1s, retry: {count: 1, delay: 1h}, command: false}
        ",
        1,
    );
    assert_eq!(
        run.statuses(),
        "t=failed t/g=failed t/g/a=failed t/g/b=skipped t/zero=failed t/delay=failed"
    );
    assert_eq!(
        [run.error("t/g"), run.error("t/g/a")],
        ["timed out after 1.0s", "t/g timed out after 1.0s"]
    );
    assert!(project.has("cleaned") && !project.has("ran"));
}

#[test]
fn waiting_for_a_slot_counts_against_no_timeout() {
    let project = Project::new(
        "
        test:
          name: t
          parallel:
            - {name: slow, command: sleep 4}
            - {name: leaf, timeout: 3s, command: true}
            - {name: group, timeout: 3s, sequence: [{command: true}]}
        ",
    );
    project.start(&["--max-parallel", "1"]).success();
    let run = project.last_run();
    assert!(run.test("t/leaf")["startedAfterMs"].as_u64() >= Some(4000));
    assert!(run.test("t/group")["durationMs"].as_u64() < Some(4000));
}

#[test]
fn a_cap_on_a_matrix_runs_it_in_written_order() {
    let (project, _) = run(
        "test: {matrix: {n: [1, 2, 3]}, maxParallel: 1, command: 'echo ${{ matrix.n }} >> trace; sleep 0.05; echo end >> trace'}",
        0,
    );
    assert_eq!(project.read("trace"), "1\nend\n2\nend\n3\nend\n");
}

#[test]
fn parallel_tests_really_overlap() {
    let meet = |own, other| {
        format!("{{command: 'touch {own}; until test -e {other}; do sleep 0.01; done'}}")
    };
    run(&format!("test: {{timeout: 1m, parallel: [{}, {}]}}", meet("a", "b"), meet("b", "a")), 0);
}

#[test]
fn needs_are_met_by_passes_and_conditions_only() {
    let project = Project::new(
        "
        test:
          name: t
          maxParallel: 1
          parallel:
            - {name: after, needs: [ok, off, offs], command: test -e ok}
            - {name: ok, command: touch ok}
            - {name: off, if: 'false', command: false}
            - {name: offs, sequence: [{name: x, if: '0', command: false}]}
            - {name: bad, continueOnError: true, command: false}
            - {name: blocked, needs: [bad], command: true}
            - {name: chained, needs: [blocked], sequence: [{name: x, command: true}]}
        ",
    );
    project.start(&[]).success().says("1 failed (1 tolerated)");
    let run = project.last_run();
    assert_eq!(
        run.statuses(),
        "t=passed t/after=passed t/ok=passed t/off=skipped t/offs=skipped t/offs/x=skipped \
         t/bad=failed t/blocked=skipped t/chained=skipped t/chained/x=skipped"
    );
    assert_eq!(run.test("t/bad")["tolerated"], true);
    assert!(
        run.test("t/off")["startedAt"].is_string() && run.test("t/blocked")["startedAt"].is_null()
    );

    project.start(&["--only", "t/blocked"]).success();
    assert_eq!(project.last_run().statuses(), "t=passed t/blocked=passed");
}

#[test]
fn a_skipped_root_passes_and_a_failed_one_never_does() {
    let (_project, skipped) =
        run("test: {name: t, if: 'off', sequence: [{name: a, command: '${{ env.NONE }}'}]}", 0);
    assert_eq!(
        (skipped.statuses().as_str(), &skipped.record["status"]),
        ("t=skipped t/a=skipped", &"passed".into())
    );
    let (_project, failed) = run("test: {name: t, continueOnError: true, command: false}", 1);
    assert!(failed.test("t")["tolerated"].is_null());
}

#[test]
fn fail_fast_aborts_what_runs_and_skips_what_waits() {
    let project = Project::new(
        "
        test:
          name: t
          parallel:
            - {name: soft, continueOnError: true, command: false}
            - {name: slow, command: touch started; sleep 600, teardown: {command: touch cleaned}}
            - {name: bad, command: 'until test -e started; do sleep 0.01; done; false'}
            - {name: later, command: true}
        ",
    );
    project.start(&["--fail-fast", "--max-parallel", "2"]).failure();
    let run = project.last_run();
    assert_eq!(
        run.statuses(),
        "t=failed t/soft=failed t/slow=aborted t/bad=failed t/later=skipped"
    );
    assert_eq!(run.record["cancelled"], false);
    assert!(project.has("cleaned"));
}

#[test]
fn trouble_above_the_root_fails_every_test() {
    let (_project, run) =
        run("envFile: missing.env\ntest: {name: t, sequence: [{name: a, command: true}]}", 1);
    assert_eq!(run.statuses(), "t=failed t/a=failed");
    assert!(run.error("t").contains("missing.env"));
}

#[test]
fn artifacts_are_collected_before_a_later_test_overwrites_them() {
    let (_project, run) = run(
        "
        test:
          name: t
          sequence:
            - {name: a, artifacts: [out], command: true, teardown: {command: echo a > out}}
            - {name: b, artifacts: [out], command: echo b > out; false}
        ",
        1,
    );
    assert_eq!(
        ["t/a", "t/b"].map(|path| run.file(&run.test(path)["artifacts"][0])),
        ["a\n", "b\n"]
    );
}

#[test]
fn random_ports_are_distinct_across_runs_and_never_ephemeral() {
    let names: String = (0..150).map(|n| format!("p{n}: random, ")).collect();
    let project = Project::new(&format!(
        "ports: {{{names}}}\ntest: {{command: 'touch up$N; until test -e go; do sleep 0.02; done'}}"
    ));
    let runs: Vec<_> =
        (0..4).map(|n| project.start(&[]).env("TESTFILE_ENV_N", n.to_string()).spawn()).collect();
    (0..4).for_each(|n| project.wait_for(&format!("up{n}")));
    project.write("go", "");
    runs.into_iter().for_each(|run| drop(run.exits(0)));

    let ports_of = |id: &String| {
        project.run(id).record["ports"]
            .as_object()
            .unwrap()
            .values()
            .map(|port| port.as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    let ports: HashSet<_> = project.run_ids().iter().flat_map(ports_of).collect();
    assert_eq!(ports.len(), 600);
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range")
        .unwrap_or("49152 65535".into());
    let range: Vec<u64> = range.split_whitespace().map(|number| number.parse().unwrap()).collect();
    // A system that uses nearly all ports for outgoing connections leaves no choice.
    assert!(range[0] < 4000 || ports.iter().all(|port| !(range[0]..=range[1]).contains(port)));
}

#[test]
fn a_tests_ports_shadow_outer_ones_in_its_subtree_only() {
    let (_project, run) = run(
        "
        ports: {p: 1}
        test:
          name: t
          parallel:
            - {name: a, ports: {p: 2, q: 3}, command: 'echo ${{ ports.p }}'}
            - {name: b, command: 'echo ${{ ports.p }} ${{ ports.q || none }}'}
        ",
        0,
    );
    assert_eq!([run.log("t/a"), run.log("t/b")], ["2\n", "1 none\n"]);
}

#[cfg(unix)]
#[test]
fn tests_queue_when_descriptors_run_short() {
    let numbers = format!("{:?}", (0..60).collect::<Vec<_>>());
    let project = Project::new(&format!(
        "
        test:
          parallel:
            - {{name: leaves, matrix: {{n: {numbers}}}, command: echo hi; sleep 0.05}}
            - name: groups
              matrix: {{n: {numbers}}}
              ports: {{p: random}}
              services: {{s: {{command: echo up; exec sleep 600, ready: {{log: up}}}}}}
              sequence: [{{command: echo hi}}]
        "
    ));
    assert!(project.sh("ulimit -n 96; \"$TESTFILE\" 2>&1").contains("PASSED  120 passed"));
}
