//! Test bodies as pods, where no engine but the cluster answers.

use super::relay::Relay;
use super::{Lab, Watched, on_engines, processes};
use crate::harness::wait_until;

on_engines!([kubernetes] [
    a_body_reaches_the_services_and_its_files_come_back,
    a_stopped_body_still_tells_and_a_lost_one_fails,
    a_killed_runner_leaves_no_body,
    a_static_binary_sends_itself_unless_the_node_is_of_another_kind,
    a_pod_that_is_out_of_reach_at_first_is_tried_again,
    an_init_container_that_fails_is_named,
    what_a_pod_cannot_do_is_named,
]);

const HOLDING: &str = "
    test:
      name: t
      container: {image: BUSYBOX}
      artifacts: [trace]
      command: trap 'echo last > trace; exit 3' TERM; echo holding $KEY; sleep 600 & wait
";

fn a_body_reaches_the_services_and_its_files_come_back(lab: &Lab) {
    let project = lab.project(
        r#"
        ports: {process: random, pod: random, own: random}
        services:
          process:
            command: busybox httpd -f -p 127.0.0.1:${{ ports.process }}
            ready: {tcp: '${{ ports.process }}'}
          pod:
            container: {image: BUSYBOX, ports: ['${{ ports.pod }}:80'], command: [httpd, -f, -h, /etc]}
            ready: {tcp: '${{ ports.pod }}', timeout: 2m}
        test:
          name: t
          workdir: sub
          container: {image: BUSYBOX, workdir: /src, env: {B: container}}
          artifacts: [out/*]
          split: '*.txt'
          script: |
            echo "$PWD $B $KEY $(cat "$TESTFILE_FILES") $(cat ${{ split.files }})"
            echo to stderr >&2
            mkdir out
            for copy in 1 2 3; do wget -qO- http://localhost:${{ ports.process }}/large | cmp - ../large & all="$all $!"; done
            for job in $all; do wait $job; done
            wget -qO- http://localhost:${{ ports.process }}/large > ../copy
            wget -qO- http://127.0.0.1:${{ ports.pod }}/group > out/group
            httpd -p 127.0.0.1:${{ ports.own }} -h out
            wget -qO- http://127.0.0.1:${{ ports.own }}/group | cmp - out/group
            echo '<testsuite><testcase name="one"/></testsuite>' > "$TESTFILE_JUNIT"
            rm ../obsolete
            exit 7
        "#,
    );
    let large: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    project.write("large", &large).write("obsolete", "").write("sub/a $(b).txt", "read");

    lab.start(&project).env("TESTFILE_SECRET_KEY", "hush-hush").failure();

    let run = project.last_run();
    assert_eq!(run.error("t"), "exit code 7", "{}", run.log("t"));
    assert!(run.log("t").contains("/src/sub container *** a $(b).txt read\n"), "{}", run.log("t"));
    assert!(run.log("t").contains("to stderr\n"));
    assert!(run.file(&run.test("t")["artifacts"][0]).starts_with("root:"));
    assert_eq!(run.test("t")["cases"]["passed"], 1);
    assert!(std::fs::read(project.path("copy")).unwrap() == large);
    assert!(!project.has("obsolete"));
    lab.assert_nothing_is_left();
}

fn a_stopped_body_still_tells_and_a_lost_one_fails(lab: &Lab) {
    let (project, secret) = (lab.project(HOLDING), format!("hush-{}", lab.id));
    let mut stopped = Watched::new(lab.start(&project).env("TESTFILE_SECRET_KEY", &secret));
    stopped.until(1, "holding ***");
    assert!(!lab.kubectl(&["get", "pods", "--output=json"]).contains(&secret));
    assert!(!processes().iter().any(|(_, line)| line.contains(&secret)));

    stopped.running.signal("SIGINT");
    stopped.exits(130);

    let run = project.last_run();
    assert_eq!(run.file(&run.test("t")["artifacts"][0]), "last\n");
    assert_eq!(lab.objects(), [""; 0]);

    let mut lost = Watched::new(lab.start(&project));
    lost.until(1, "holding");
    lab.kubectl(&["delete", "pods", "--all", "--wait=false"]);
    lost.exits(1).says("its pod was deleted");
    lab.assert_nothing_is_left();
}

fn a_killed_runner_leaves_no_body(lab: &Lab) {
    let project = lab.project(HOLDING);
    let mut watched = Watched::new(lab.start(&project));
    watched.until(1, "holding");

    watched.running.signal("SIGKILL");

    wait_until("the pod to go", || lab.objects().is_empty());
}

fn a_static_binary_sends_itself_unless_the_node_is_of_another_kind(lab: &Lab) {
    lab.enforce_restricted();
    let project =
        lab.project("test: {name: t, container: {image: BUSYBOX}, command: 'id -u; ls /testfile'}");
    let is_sent =
        |call: crate::harness::Call| call.success().says("] 999").stdout.contains("dd.log");
    assert!(is_sent(lab.start_static(&project)));

    let shell = r#"--from-literal=sh=#!/bin/sh
        exec /bin/sh -c "${DISGUISE:-true}; $2""#;
    lab.kubectl(&["create", "configmap", "other", shell]);
    let disguise = "
        spec:
          volumes: [{name: other, configMap: {name: other, defaultMode: 493}}]
          containers:
            - volumeMounts: [{name: other, mountPath: /other}]
              env: [{name: PATH, value: '/other:/usr/bin:/bin'}, {name: DISGUISE, value: 'AS'}]";
    let no_gzip = disguise.replace("'AS'", "'command() { false; }; gzip() { false; }'");
    assert!(is_sent(lab.with_patch(lab.start_static(&project), &no_gzip)));
    let patch = &disguise.replace("'AS'", "'uname() { echo s390x; }'");
    assert!(!is_sent(lab.with_patch(lab.start_static(&project), patch)));
    project.write_testfile("Testfile", "test: {name: t, command: 'id -u; ls /testfile'}");
    assert!(!is_sent(lab.with_patch(super::workers::on(1, lab.start_static(&project)), patch)));
    lab.assert_nothing_is_left();
}

const TRIVIAL: &str = "test: {name: t, container: {image: BUSYBOX}, command: 'true'}";

fn a_pod_that_is_out_of_reach_at_first_is_tried_again(lab: &Lab) {
    let (relay, project) = (Relay::before(lab), lab.project(TRIVIAL));
    relay.drop_next_request_for("/exec?");

    lab.start(&project).success();

    assert_eq!(relay.requests().matches("/exec?").count(), 2);
}

fn an_init_container_that_fails_is_named(lab: &Lab) {
    let project = lab.project(TRIVIAL);
    for (container, cause) in [
        (
            "image: BUSYBOX, command: [sh, -c, 'exit 4']",
            "init container own ended with exit code 4",
        ),
        ("image: localhost/absent, imagePullPolicy: Never", "ErrImageNeverPull"),
    ] {
        let patch = lab.fill(&format!("spec: {{initContainers: [{{name: own, {container}}}]}}"));
        lab.with_patch(lab.start(&project), &patch).failure().says(cause);
    }
}

fn what_a_pod_cannot_do_is_named(lab: &Lab) {
    let project = lab.project(
        "
        test:
          name: all
          parallel:
            - {name: volumes, container: {image: BUSYBOX, volumes: ['a:/b']}, command: 'true'}
            - {name: network, container: {image: BUSYBOX, network: none}, command: 'true'}
            - {name: image, container: {image: localhost/absent, pull: never}, command: 'true'}
            - {name: shell, container: {image: BUSYBOX, options: [--ipc=host]}, shell: fish, command: 'true'}
        ",
    );

    lab.start(&project).failure().says("a pod takes no `options`");

    let run = project.last_run();
    for (name, cause) in [
        ("volumes", "cannot mount `volumes`"),
        ("network", "cannot join a `network`"),
        ("image", "ErrImageNeverPull"),
        ("shell", "cannot start `fish`"),
    ] {
        let error = run.error(&format!("all/{name}"));
        assert!(error.contains(cause), "{error}");
    }
    lab.assert_nothing_is_left();
}
