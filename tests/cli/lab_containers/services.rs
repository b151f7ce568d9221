//! Services, alike on every engine.

use std::fs;

use super::{Lab, on_engines, processes};
use crate::contract::check_case;
use crate::harness::{contract_data, read_yaml};

on_engines!([podman, docker, kubernetes] [
    the_conformance_cases_pass,
    postgres_is_ready_only_when_it_takes_queries,
    a_server_that_listens_late_is_waited_for,
    a_port_that_nobody_serves_fails_a_tcp_probe_and_only_delays_others,
    a_probed_port_is_published_by_default,
    values_arrive_as_written_and_secrets_show_nowhere,
    services_reach_each_other_and_a_step_decides_by_its_exit_code,
    a_service_that_dies_fails_its_test,
    a_container_that_cannot_start_says_why,
]);

fn the_conformance_cases_pass(lab: &Lab) {
    let cases = fs::read_dir(contract_data().join("conformance")).unwrap();
    let mut checked = 0;
    for case in cases.map(|entry| entry.unwrap().path()) {
        let needs = read_yaml(&case.join("expected.yaml"))["requires"][0].clone();
        let is_wanted = needs == if lab.engine == "kubernetes" { "kubectl" } else { "podman" };
        if is_wanted || case.ends_with("20-test-container") {
            check_case(&case, &lab.env());
            checked += 1;
        }
    }
    assert!(checked > 0);
}

fn postgres_is_ready_only_when_it_takes_queries(lab: &Lab) {
    for probe in ["exec: pg_isready", "tcp: '${{ ports.db }}'"] {
        let project = lab.project(
            &"
            ports: {db: random}
            services:
              UNIQUE:
                container:
                  image: POSTGRES
                  ports: ['${{ ports.db }}:5432']
                  env: {POSTGRES_PASSWORD: pw}
                ready: {PROBE, timeout: 2m}
            test:
              name: query
              command: psql -At postgres://postgres:pw@localhost:${{ ports.db }} -c 'select 6 * 7'
            "
            .replace("PROBE", probe),
        );

        lab.start(&project).success().never_says("counts as ready");

        assert_eq!(project.last_run().log("query"), "42\n");
    }
    lab.assert_nothing_is_left();
}

fn a_server_that_listens_late_is_waited_for(lab: &Lab) {
    // The first server is what a database image runs while it sets itself up.
    let project = lab.project(
        "
        ports: {web: random}
        services:
          UNIQUE:
            container:
              image: BUSYBOX
              ports: ['${{ ports.web }}:80']
              command:
                - sh
                - -c
                - |
                  mkdir /early /late; echo early > /early/index.html; echo late > /late/index.html
                  timeout 19 httpd -f -p 127.0.0.1:80 -h /early
                  exec httpd -f -h /late
            ready: {exec: 'true', tcp: '${{ ports.web }}', timeout: 2m}
        test: {name: get, command: 'curl -sS http://127.0.0.1:${{ ports.web }}/'}
        ",
    );

    lab.start(&project).success();

    assert_eq!(project.last_run().log("get"), "late\n");
}

fn a_port_that_nobody_serves_fails_a_tcp_probe_and_only_delays_others(lab: &Lab) {
    let yaml = "
        ports: {web: random}
        services:
          UNIQUE:
            container: {image: BUSYBOX, ports: ['${{ ports.web }}:80'], command: [sleep, '600']}
            ready: {PROBE, timeout: 1s}
        test: {command: 'true'}
        ";

    lab.start(&lab.project(&yaml.replace("PROBE", "tcp: '${{ ports.web }}'")))
        .failure()
        .says("the container does not listen there");
    lab.start(&lab.project(&yaml.replace("PROBE", "exec: 'true'")))
        .success()
        .says("none of its published ports listened")
        .never_says("did not stop");
}

fn a_probed_port_is_published_by_default(lab: &Lab) {
    let project = lab.project(
        "
        ports: {web: random}
        services:
          UNIQUE:
            container: {image: BUSYBOX, command: [httpd, -f, -h, /etc, -p, '${{ ports.web }}']}
            ready: {http: 'http://localhost:${{ ports.web }}/passwd', timeout: 2m}
        test: {command: HOLD}
        ",
    );

    let running = lab.hold(&project, lab.start(&project));

    if lab.engine != "kubernetes" {
        let published = lab.ask(&["port", &lab.objects()[0]]);
        assert!(published.lines().all(|line| line.contains("-> 127.0.0.1:")), "{published}");
    }
    project.write("go", "");
    running.exits(0);
}

fn values_arrive_as_written_and_secrets_show_nowhere(lab: &Lab) {
    let secret = format!("hush-{:x}", fastrand::u64(..));
    let project = lab.project(
        r#"
        env: {OUTER: outer}
        services:
          UNIQUE:
            env: {OWN: own}
            container:
              image: BUSYBOX
              env:
                ODD: "$$ $(HOME) 'a'\n\"b\" #c "
                HOME: /else where
                DOCKER_HOST: unix:///absent
                TEXT: a-${{ env.KEY }}
              entrypoint: [sh, -c]
              command:
                - printf '[%s]' "$ODD" "$HOME" "$DOCKER_HOST" "$TEXT" "$OUTER$OWN" "$0"; echo end; exec sleep 600
                - $$ $(TEXT)
            ready: {log: {pattern: end$, stream: stdout}, interval: 50ms, timeout: 2m}
        test: {command: HOLD}
        "#,
    );

    let call = lab.start(&project).args(&["-v"]).env("TESTFILE_SECRET_KEY", &secret);
    let running = lab.hold(&project, call);

    assert!(!processes().iter().any(|(_, line)| line.contains(&secret)));
    if lab.engine == "kubernetes" {
        assert!(!lab.kubectl(&["get", "pods", "--output=json"]).contains(&secret));
    }
    project.write("go", "");
    running.exits(0).never_says(&secret);
    let run = project.last_run();
    assert_eq!(
        run.file(&run.record["services"][0]["log"]),
        "[$$ $(HOME) 'a'\n\"b\" #c ][/else where][unix:///absent][a-***][][$$ $(TEXT)]end\n"
    );
    lab.assert_nothing_is_left();
}

fn services_reach_each_other_and_a_step_decides_by_its_exit_code(lab: &Lab) {
    let network = if lab.engine == "kubernetes" { "" } else { "network: testfile-tests," };
    let project = lab.project(
        &"
        ports: {web: random}
        services:
          UNIQUE:
            container: {image: BUSYBOX, NETWORK ports: ['${{ ports.web }}:80'], command: [httpd, -f, -h, /etc]}
            ready: {tcp: '${{ ports.web }}', timeout: 2m}
          UNIQUE-good:
            once: true
            needs: [UNIQUE]
            container: {image: BUSYBOX, NETWORK command: [wget, -qO-, 'http://UNIQUE/passwd']}
        test:
          name: all
          parallel:
            - {name: good, command: 'true'}
            - name: bad
              command: 'true'
              services:
                UNIQUE-bad:
                  once: true
                  container: {image: BUSYBOX, command: [sh, -c, 'printf last-words; exit 3']}
        "
        .replace("NETWORK", network),
    );

    lab.start(&project).failure().says("last-words");

    let run = project.last_run();
    assert_eq!(run.statuses(), "all=failed all/good=passed all/bad=failed");
    assert!(run.error("all/bad").ends_with("exit code 3"), "{}", run.error("all/bad"));
    lab.assert_nothing_is_left();
}

fn a_service_that_dies_fails_its_test(lab: &Lab) {
    let project = lab.project(
        "
        ports: {web: random}
        services:
          UNIQUE:
            container:
              image: BUSYBOX
              ports: ['${{ ports.web }}:80']
              command: [sh, -c, 'nc -l -p 80 -e true; exit 7']
            ready: {exec: 'true', interval: 1s, timeout: 2m}
        test: {name: t, command: 'curl -s 127.0.0.1:${{ ports.web }}; sleep 600'}
        ",
    );

    lab.start(&project).failure().says("exit code 7");

    lab.assert_nothing_is_left();
}

fn a_container_that_cannot_start_says_why(lab: &Lab) {
    let failures = [
        ("image: 'localhost/absent:1', pull: never", "localhost/absent:1"),
        ("image: BUSYBOX, entrypoint: [no-such-program]", "not found"),
    ];
    for (container, reason) in failures {
        let project = lab.project(&format!(
            "services: {{UNIQUE: {{container: {{{container}}}}}}}\ntest: {{name: t, command: 'true'}}"
        ));

        lab.start(&project).failure();

        let run = project.last_run();
        assert!(run.error("t").contains(reason), "{}", run.error("t"));
    }
    lab.assert_nothing_is_left();
}

mod stopping {
    use super::*;

    on_engines!([podman, docker][only_a_process_that_can_hear_the_signal_is_given_time]);

    fn only_a_process_that_can_hear_the_signal_is_given_time(lab: &Lab) {
        // Waiting for the deaf one would outlast any test.
        let project = lab.project(
            "
            services:
              UNIQUE-deaf:
                container: {image: BUSYBOX, command: [sleep, '9000']}
                stop: {timeout: 2h}
              UNIQUE-polite:
                container:
                  image: BUSYBOX
                  volumes: ['./data:/data']
                  command: [sh, -c, 'trap \"echo bye > /data/said; exit\" TERM; echo up; sleep 600 & wait']
                ready: {log: up, interval: 50ms}
              UNIQUE-stubborn:
                container: {image: BUSYBOX, command: [sh, -c, 'trap : TERM; echo up; while :; do sleep 1; done']}
                ready: {log: up, interval: 50ms}
                stop: {timeout: 1s}
            test: {command: 'true'}
            ",
        );
        project.write("data/said", "");

        lab.start(&project).success().says("-stubborn did not stop within 1.0s");

        assert_eq!(project.read("data/said"), "bye\n");
        lab.assert_nothing_is_left();
    }
}
