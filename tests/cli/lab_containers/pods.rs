//! What is particular to Kubernetes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;

use super::relay::Relay;
use super::{Lab, on_engines};
use crate::harness::{Project, wait_until};

on_engines!([kubernetes] [
    runs_in_one_namespace_each_reach_their_own_db,
    connections_are_independent_and_leak_nothing,
    a_broken_log_stream_loses_and_repeats_nothing,
    a_watch_that_falls_silent_is_replaced,
    a_probe_shows_the_cluster_no_secret,
    refusals_come_at_once_with_a_remedy,
    a_patch_reaches_every_pod_and_a_sidecar_changes_nothing,
    a_restricted_namespace_admits_postgres,
    a_full_quota_is_waited_for_visibly,
    a_deleted_pod_is_a_dead_service,
]);

const SLEEPER: &str = "
    services: {db: {container: {image: BUSYBOX, command: [sleep, '600']}}}
    test: {name: t, command: HOLD}
";

fn runs_in_one_namespace_each_reach_their_own_db(lab: &Lab) {
    lab.kubectl(&["create", "service", "clusterip", "db", "--tcp=80"]);
    let foreign = || lab.kubectl(&["get", "service", "db", "--output=json"]);
    let before = foreign();
    // `early` starts beside the db, and `late` after it.
    let yaml = "
        ports: {db: random}
        services:
          db:
            container:
              image: BUSYBOX
              ports: ['${{ ports.db }}:80']
              command: [sh, -c, 'echo MARK > /tmp/index.html; exec httpd -f -h /tmp']
            ready: {tcp: '${{ ports.db }}', timeout: 2m}
          early:
            once: true
            timeout: 2m
            container:
              image: BUSYBOX
              command: [sh, -c, 'until a=$(timeout 2 wget -qO- http://db/); do sleep 0.2; done; [ $a = MARK ]']
          late:
            once: true
            needs: [db]
            container: {image: BUSYBOX, command: [sh, -c, '[ $(wget -qO- http://db/) = MARK ]']}
        test: {command: '[ $(curl -s localhost:${{ ports.db }}) = MARK ]'}
        ";
    let projects = ["a", "b", "c", "d"].map(|mark| lab.project(&yaml.replace("MARK", mark)));

    for running in projects.each_ref().map(|project| lab.start(project).spawn()) {
        running.exits(0);
    }

    assert_eq!(foreign(), before);
    lab.assert_nothing_is_left();
}

fn connections_are_independent_and_leak_nothing(lab: &Lab) {
    let project = lab.project(
        "
        ports: {echo: random, web: random, closed: random}
        services:
          db:
            container:
              image: BUSYBOX
              ports: ['${{ ports.echo }}:7', '${{ ports.web }}:80', '${{ ports.closed }}:9']
              command: [sh, -c, 'httpd -h /etc; exec nc -ll -p 7 -e cat']
            ready: {tcp: '${{ ports.echo }}', timeout: 2m}
        test:
          setup: {command: 'echo ${{ ports.echo }} ${{ ports.web }} ${{ ports.closed }} > ports'}
          command: HOLD
        ",
    );
    let mut running = lab.hold(&project, lab.start(&project));
    let ports: Vec<u16> = project.read("ports").split_whitespace().flat_map(str::parse).collect();
    let connect = |port: usize| {
        let stream = TcpStream::connect(("127.0.0.1", ports[port])).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream
    };
    let expect = |stream: &mut TcpStream, request: &[u8], reply: &[u8]| {
        let mut read = vec![0; reply.len()];
        stream.write_all(request).and_then(|()| stream.read_exact(&mut read)).unwrap();
        assert_eq!(read, reply);
    };
    let descriptors = format!("/proc/{}/fd", running.child().id());
    let open = || fs::read_dir(&descriptors).unwrap().count();
    let mut long = connect(0);
    expect(&mut long, b"first", b"first");
    let before = open();

    for _ in 0..50 {
        // Closing with a byte unread resets the connection; so does the port that nobody serves.
        expect(&mut connect(0), b"ab", b"a");
        assert_eq!(connect(2).read(&mut [0]).unwrap_or(0), 0);
    }
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..250).for_each(|_| {
                    expect(&mut connect(1), b"GET /passwd HTTP/1.0\r\n\r\n", b"HTTP/")
                });
            });
        }
    });
    let (mut half_closed, mut reply) = (connect(0), String::new());
    half_closed.write_all(b"request").and_then(|()| half_closed.shutdown(Shutdown::Write)).unwrap();
    half_closed.read_to_string(&mut reply).unwrap();

    assert_eq!(reply, "request");
    expect(&mut long, b"last", b"last");
    // The client may keep a few idle connections for its calls.
    wait_until("the tunnels to close", || open() <= before + 5);
    project.write("go", "");
    running.exits(0);
}

fn a_watch_that_falls_silent_is_replaced(lab: &Lab) {
    let (relay, project) = (Relay::before(lab), lab.project(SLEEPER));
    let running = lab.hold(&project, lab.start(&project));

    relay.silence();
    lab.kubectl(&["delete", "pods", "--all", "--wait=false"]);

    running.exits(1).says("service db died: its pod was deleted");
}

fn a_probe_shows_the_cluster_no_secret(lab: &Lab) {
    let relay = Relay::before(lab);
    let project = lab.project(
        r#"
        services:
          db:
            container: {image: BUSYBOX, env: {KEY: '${{ env.KEY }}'}, command: [sleep, '600']}
            ready:
              timeout: 2m
              interval: 50ms
              exec: |
                cat; [ -e /tmp/second ] || { touch /tmp/second; exit 3; }
                [ "$KEY" = '${{ env.KEY }}' ]
        test: {command: 'true'}
        "#,
    );

    lab.start(&project).env("TESTFILE_SECRET_KEY", "hushhush").success();

    let requests = relay.requests();
    assert!(requests.matches("stdin=true").count() >= 2 && !requests.contains("hushhush"));
}

fn a_broken_log_stream_loses_and_repeats_nothing(lab: &Lab) {
    let relay = Relay::before(lab);
    let project = lab.project(
        "
        services:
          db:
            container:
              image: BUSYBOX
              command: [sh, -c, 'i=0; while :; do seq $((i+1)) $((i+=20)); sleep 0.05; done']
        test: {command: HOLD}
        ",
    );
    let mut running = lab.hold(&project, lab.start(&project).args(&["-v"]));
    let mut lines = io::BufRead::lines(io::BufReader::new(running.child().stdout.take().unwrap()));

    for number in [200, 600, 1000, 1400] {
        assert!(lines.any(|line| line.unwrap().ends_with(&format!(" {number}"))));
        if number < 1400 {
            relay.cut();
        }
    }
    project.write("go", "");
    lines.for_each(drop);
    running.exits(0);

    let run = project.last_run();
    let log = run.file(&run.record["services"][0]["log"]);
    assert!(log.lines().zip(1..).all(|(line, number)| line == number.to_string()), "{log}");
}

fn refusals_come_at_once_with_a_remedy(lab: &Lab) {
    let with = |setting: &str| {
        let project = lab.project(SLEEPER);
        project.write("go", "");
        let setting = format!("services.db.container.{setting}");
        (lab.start(&project).args(&["-c", &setting]), project)
    };
    for (setting, reason) in [
        ("volumes=['a:/b']", "cannot mount `volumes`"),
        ("network=n", "cannot join a `network`"),
        ("ports=['1-2:80']", "NUMBER:NUMBER"),
        ("context=absent", "absent"),
        ("namespace=a/b", "not the name of a namespace"),
        ("image=No Image", "InvalidImageName"),
        ("namespace=default", "bind the Role"),
    ] {
        let (call, _project) = with(setting);
        call.failure().says(reason).never_says("cannot remove");
    }
    let (call, _project) = with("namespace=absent");
    call.env("KUBECONFIG", super::setting("KUBECONFIG"))
        .failure()
        .says("namespaces \"absent\" not found; create the namespace");

    // An account that may create pods, but not read what they print.
    lab.kubectl(&["create", "serviceaccount", "half"]);
    lab.kubectl(&[
        "create",
        "role",
        "half",
        "--verb=create,get,list,watch,delete",
        "--resource=pods",
    ]);
    let account = format!("--serviceaccount={}:half", lab.id);
    lab.kubectl(&["create", "rolebinding", "half", "--role=half", &account]);
    lab.log_in_as("half");
    lab.start(&lab.project(SLEEPER)).failure().says("pods/log").says("bind the Role");
    lab.assert_nothing_is_left();
}

fn a_patch_reaches_every_pod_and_a_sidecar_changes_nothing(lab: &Lab) {
    let project = lab.project(
        "
        services:
          db:
            container: {image: BUSYBOX, command: [sh, -c, 'echo $0 $ADDED; exec sleep 600', '${{ env.KEY }}']}
            ready: {log: hush yes, exec: '[ $ADDED ]', interval: 50ms, timeout: 2m}
        test: {command: HOLD}
        ",
    );
    let patch = lab.fill(
        "\u{feff}metadata:\r\n  labels: {team: qa, testfile/run: mine}\r\nspec:\r\n  containers:\r\n  \
         - env: [{name: ADDED, value: yes}]\r\n  - {name: sidecar, image: BUSYBOX, command: ['false']}\r\n",
    );
    let start = |project: &Project, patch: &str| {
        let call = lab.start(project.write("patch.yaml", patch));
        call.env("TESTFILE_POD_PATCH", "patch.yaml").env("TESTFILE_SECRET_KEY", "hush-hush")
    };
    start(&project, "spec: {toleration: []}")
        .failure()
        .says("spec.toleration")
        .says("correct the file");
    start(&project, "tolerations: []").failure().says("expected `metadata` or `spec`");

    let running = lab.hold(&project, start(&project, &patch));

    let listed = lab.kubectl(&["get", "pods", "--selector=team=qa", "--output=json"]);
    let pod = &serde_json::from_str::<Value>(&listed).unwrap()["items"][0];
    assert!(!listed.contains("hush"));
    assert_ne!(pod["metadata"]["labels"]["testfile/run"], "mine");
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert!(pod["spec"]["activeDeadlineSeconds"].is_number());
    project.write("go", "");
    running.exits(0);
}

fn a_restricted_namespace_admits_postgres(lab: &Lab) {
    lab.enforce_restricted();
    let project = lab.project(
        "
        ports: {db: random}
        services:
          db:
            container:
              image: POSTGRES
              ports: ['${{ ports.db }}:5432']
              env: {POSTGRES_PASSWORD: '${{ env.PGPASSWORD }}'}
            ready: {exec: pg_isready, timeout: 2m}
        test: {command: 'psql -h localhost -p ${{ ports.db }} -U postgres -c select'}
        ",
    );

    lab.start(&project).env("TESTFILE_SECRET_PGPASSWORD", "hush-hush").success();

    lab.assert_nothing_is_left();
}

fn a_full_quota_is_waited_for_visibly(lab: &Lab) {
    lab.fill_quota();
    let project = lab.project(SLEEPER);
    let mut running = lab.start(project.write("go", "")).spawn();
    let mut lines = io::BufRead::lines(io::BufReader::new(running.child().stdout.take().unwrap()));

    assert!(lines.any(|line| line.unwrap().contains("exceeded quota")));
    lab.kubectl(&["delete", "resourcequota", "full"]);

    lines.for_each(drop);
    running.exits(0);
}

fn a_deleted_pod_is_a_dead_service(lab: &Lab) {
    let project = lab.project(SLEEPER);
    let running = lab.hold(&project, lab.start(&project));

    lab.kubectl(&["delete", "pods", "--all", "--wait=false"]);

    running.exits(1).says("service db died: its pod was deleted");
    lab.assert_nothing_is_left();
}
