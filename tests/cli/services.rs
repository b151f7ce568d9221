//! Process services: probes, order, sharing and stopping.

use std::net::TcpListener;

use crate::harness::{Project, greeter};
use crate::running::run;

#[test]
fn the_example_suite_passes() {
    let project = Project::copy_of(
        &std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/greeter"),
    );
    let mut call = project.start(&["--forward-env", "*"]);
    call.0.envs(
        std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("TESTFILE_")),
    );
    call.success().says("7 passed");
}

#[test]
fn network_probes_wait_for_a_real_server_and_ignore_proxies() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    for probe in [
        "tcp: '${{ ports.p }}'",
        "tcp: {host: 127.0.0.1, port: '${{ ports.p }}'}",
        "http: 'http://localhost:${{ ports.p }}/health'",
        "http: {url: 'http://127.0.0.1:${{ ports.p }}/none', method: post, status: 404}",
    ] {
        let project = Project::new(&format!(
            "
            ports: {{p: random}}
            env: {{GREETER: '{}', P: '${{{{ ports.p }}}}', MSYS2_ARG_CONV_EXCL: '*'}}
            services:
              web: {{command: 'sleep 0.2; exec \"$GREETER\" serve $P', ready: {{{probe}}}}}
            test: {{name: t, command: '\"$GREETER\" get $P /en/Ada'}}
            ",
            greeter()
        ));
        project
            .start(&[])
            .env("http_proxy", format!("http://{}", proxy.local_addr().unwrap()))
            .success();
        assert_eq!(project.last_run().log("t"), "Hello, Ada!\n");
    }
}

fn is_ready(script: &str, probe: &str) -> bool {
    is_ready_within("1m", script, probe)
}

fn is_ready_within(limit: &str, script: &str, probe: &str) -> bool {
    let project = Project::new(&format!(
        "
        services:
          s:
            script: |
              {script}
              touch printed
              exec sleep 600
            ready: {{log: {probe}, timeout: {limit}}}
        test: {{name: t, command: true}}
        "
    ));
    project.start(&[]).0.output().unwrap().status.success()
}

#[test]
fn log_patterns_are_those_of_javascript_and_match_per_line() {
    assert!(is_ready(r"printf 'a\r\nready\r\nb'", "^ready$"));
    assert!(is_ready("printf 'port 80 80'", r"'(?<=port )(\d+) \1'"));
    assert!(is_ready("echo ready; sleep 0.1; echo x; echo ready", "'ready[^]*ready'"));
    assert!(is_ready(
        "echo '{\"url\":\"/a\"}' >&2",
        r#"{pattern: '{"url":"\/a"}', stream: stderr}"#
    ));
    assert!(!is_ready_within("2s", "echo ready", "{pattern: ready, stream: stderr}"));
    assert!(!is_ready_within("2s", "echo not ready", "^ready"));
}

#[test]
fn a_log_probe_finds_its_line_in_a_flood() {
    run(
        "services: {s: {command: 'seq 300000; echo ready; seq 300000; exec sleep 600', ready: {log: '^(?=r)ready$', timeout: 5m}}}\ntest: {command: true}",
        0,
    );
}

#[test]
fn extra_rounds_run_only_without_an_interval() {
    let rounds = |interval: &str| {
        let ready = format!(
            "{{exec: 'echo >> rounds; test $(wc -l < rounds) -gt 20', timeout: 10s, {interval}}}"
        );
        let project = Project::new(&format!(
            "services: {{s: {{command: sleep 600, ready: {ready}}}}}\ntest: {{command: true}}"
        ));
        let is_ready = project
            .start(&[
                "-c",
                &format!("services.s.ready.timeout={}", if interval.is_empty() { 15 } else { 1 }),
            ])
            .0
            .output()
            .unwrap()
            .status
            .success();
        (is_ready, project.read("rounds").len())
    };
    assert_eq!(rounds(""), (true, 21));
    assert!(matches!(rounds("interval: 1s"), (false, 1..=3)));
}

#[test]
fn a_service_that_never_gets_ready_names_its_probes_and_shows_its_log() {
    let project = Project::new(
        "
        test:
          name: t
          ports: {p: random}
          teardown: {command: touch cleaned}
          services:
            db: {command: echo disk is full; exec sleep 600, ready: {tcp: '${{ ports.p }}', exec: exit 7, log: disk, timeout: 2s}}
            app: {needs: [db], command: touch started}
          sequence: [{name: a, command: true}]
        ",
    );
    project.start(&[]).failure().says("│ disk is full");
    let run = project.last_run();
    assert_eq!(run.statuses(), "t=failed t/a=skipped");
    let error = run.error("t");
    assert!(
        error.starts_with("service db did not start: not ready after 2.0s: tcp localhost:")
            && error.ends_with("; exec `exit 7`: exit code 7"),
        "{error}"
    );
    assert_eq!(run.record["services"].as_array().unwrap().len(), 1);
    assert!(project.has("cleaned") && !project.has("started"));
}

#[test]
fn an_early_exit_or_a_bad_once_is_a_failure_to_start() {
    for (service, cause) in [
        ("{command: exit 0, ready: {log: never}}", "it ended before it was ready: exit code 0"),
        ("{command: exit 3, once: true}", "exit code 3"),
        ("{command: sleep 600, once: true, timeout: 50ms}", "timed out after 50ms"),
        ("{command: '${{ ports.none }}'}", "${{ ports.none }} has no value"),
    ] {
        let (_project, run) = run(
            &format!(
                "services: {{s: {service}}}\ntest: {{name: t, sequence: [{{name: a, command: true}}]}}"
            ),
            1,
        );
        assert_eq!(run.statuses(), "t=failed t/a=failed");
        assert_eq!(run.error("t"), format!("service s did not start: {cause}"));
    }
}

#[test]
fn a_service_that_dies_fails_its_owner() {
    let service = "{db: {command: 'until test -e go; do sleep 0.01; done'}}";
    let tests = "sequence: [{name: a, command: touch go; sleep 600}, {name: b, command: true}]";
    for yaml in [
        format!("services: {service}\ntest: {{name: t, {tests}}}"),
        format!("test: {{name: t, services: {service}, {tests}}}"),
    ] {
        let (_project, run) = run(&yaml, 1);
        assert_eq!(run.statuses(), "t=failed t/a=failed t/b=skipped");
        assert_eq!(run.error("t"), "service db died: exit code 0");
        assert_eq!(run.record["services"][0]["status"], "failed");
    }
}

#[test]
fn a_stale_server_on_the_probed_port_is_refused() {
    let stale = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stale.local_addr().unwrap().port();
    let (project, run) = run(
        &format!(
            "services: {{db: {{command: touch started; sleep 600, ready: {{tcp: {port}}}}}}}\ntest: {{name: t, command: true}}"
        ),
        1,
    );
    assert!(run.error("t").contains(&format!("port {port} is already in use")));
    assert!(!project.has("started"));
}

#[test]
fn a_port_of_another_service_of_the_run_is_not_stale() {
    run(
        &format!(
            "
            ports: {{p: random}}
            env: {{GREETER: '{}', P: '${{{{ ports.p }}}}'}}
            x-probing: &probing {{command: sleep 600, ready: {{tcp: '${{{{ ports.p }}}}'}}}}
            services:
              web: {{command: 'exec \"$GREETER\" serve $P', ready: {{log: listening}}}}
              worker: {{<<: *probing, needs: [web]}}
            test: {{services: {{inner: *probing}}, command: true}}
            ",
            greeter()
        ),
        0,
    );
}

#[test]
fn overlapping_owners_share_an_instance_and_later_ones_start_afresh() {
    let (project, run) = run(
        "
        x-db: &db {db: {shared: true, command: 'echo ${{ matrix.v || later }} >> starts; echo up; exec sleep 600', ready: {log: up}}}
        test:
          sequence:
            - {matrix: {v: [a, b], n: [1, 2]}, services: *db, command: true}
            - {services: *db, command: true}
            - {services: *db, command: true}
        ",
        0,
    );
    let mut starts: Vec<_> = project.read("starts").lines().map(str::to_owned).collect();
    starts.sort();
    assert_eq!(starts, ["a", "b", "later", "later"]);
    let logs: std::collections::HashSet<_> = run.record["services"]
        .as_array()
        .unwrap()
        .iter()
        .map(|service| service["log"].to_string())
        .collect();
    assert_eq!(logs.len(), 4);
}

#[cfg(unix)]
#[test]
fn services_stop_after_their_dependents_and_otherwise_together() {
    let (project, _) = run(
        "
        x-service: &service
          script: |
            trap 'touch $ME.stopping; until test -e $PEER.stopping; do sleep 0.01; done; echo $ROLE >> order; exit' $SIGNAL
            echo up
            while :; do sleep 0.01 || :; done
          ready: {log: up}
        env: {SIGNAL: TERM}
        services:
          db: {<<: *service, env: {ME: db, PEER: db, ROLE: db, SIGNAL: INT}, stop: {signal: SIGINT}}
          a: {<<: *service, needs: [db], env: {ME: a, PEER: b, ROLE: app}}
          b: {<<: *service, needs: [db], env: {ME: b, PEER: a, ROLE: app}}
        test:
          services: {inner: {<<: *service, env: {ME: inner, PEER: inner, ROLE: inner}}}
          teardown: {command: echo teardown >> order}
          command: true
        ",
        0,
    );
    assert_eq!(project.read("order"), "teardown\ninner\napp\napp\ndb\n");
}

#[test]
fn a_stop_command_takes_the_signals_place_and_a_deaf_service_is_killed() {
    let project = Project::new(
        "
        services:
          polite:
            env: {FILE: quit}
            command: until test -e quit; do sleep 0.01; done; echo bye
            stop: {command: echo asking; sleep 0.1; touch $FILE}
          deaf: {command: sleep 600, stop: {command: exit 9, timeout: 200ms}}
        test: {command: true}
        ",
    );
    project.start(&[]).success().says("service deaf did not stop within 200ms and was killed");
    let run = project.last_run();
    assert_eq!(run.file(&run.record["services"][0]["log"]), "asking\nbye\n");
}
