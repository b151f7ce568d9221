//! `start --workers`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Lab, Watched, interrupt_until_it_ends, on_engines, processes, setting};
use crate::harness::{Call, Project};

on_engines!([kubernetes] [
    four_workers_give_what_a_local_run_does,
    workers_get_the_selection_the_secrets_and_nothing_ignored,
    a_worker_that_is_lost_once_is_run_again,
    a_worker_that_is_lost_twice_makes_the_merge_incomplete,
    an_interrupt_or_a_kill_leaves_no_worker,
    a_worker_that_cannot_start_says_why,
]);

pub fn on(workers: u32, call: Call) -> Call {
    call.args(&["--workers", &workers.to_string(), "--image", &setting("TESTFILE_TEST_BUSYBOX")])
}

fn leaves(project: &Project) -> BTreeSet<String> {
    let statuses = project.last_run().statuses();
    statuses.split(' ').filter(|test| test.contains('/')).map(str::to_owned).collect()
}

fn four_workers_give_what_a_local_run_does(lab: &Lab) {
    let project = lab.project(
        "
        ports: {db: random}
        services:
          db:
            container:
              image: POSTGRES
              ports: ['${{ ports.db }}:5432']
              env: {POSTGRES_PASSWORD: '${{ env.PGPASSWORD }}'}
            ready: {exec: pg_isready, timeout: 3m}
        test:
          name: all
          parallel:
            - name: query
              matrix: {n: [1, 2, 3, 4, 5, 6]}
              artifacts: ['answer-${{ matrix.n }}']
              script: |
                psql -h localhost -p ${{ ports.db }} -U postgres -Atc 'select 6 * ${{ matrix.n }}' > answer-${{ matrix.n }}
                [ ${{ matrix.n }} != 5 ]
            - {name: skipped, if: 'false', command: 'false'}
        ",
    );
    let start = || lab.start(&project).env("TESTFILE_SECRET_PGPASSWORD", "hush-hush");
    start().failure();
    let local = leaves(&project);
    project.sh("rm answer-*");

    let said =
        start().args(&["--workers=4", "--image", &setting("TESTFILE_TEST_POSTGRES")]).failure();

    assert_eq!(said.stdout.matches("service db is ready").count(), 4, "{}", said.stdout);
    said.says("from 4 legs").says("  2/2\n").says("?}\" testfile start --workers=1 --image=");
    let run = project.last_run();
    assert_eq!(leaves(&project), local);
    assert_eq!(
        (&run.record["status"], &run.record["merged"]["missing"]),
        (&json!("failed"), &Value::Null)
    );
    let artifacts = run.tests().iter().flat_map(|test| test["artifacts"].as_array()).flatten();
    assert_eq!(artifacts.map(|file| run.file(file)).collect::<BTreeSet<_>>().len(), 6);
    assert_eq!(project.run_ids().len(), 2);
    lab.assert_nothing_is_left();
}

fn workers_get_the_selection_the_secrets_and_nothing_ignored(lab: &Lab) {
    let project = lab.project(
        r#"
        envFile: [.env, linked/tracked.env]
        secrets: [DECLARED]
        forwardEnv: ['APP_*']
        test:
          name: all
          parallel:
            - {name: green, command: 'true'}
            - name: red
              script: |
                [ "$DECLARED $FROM_FILE" = "$(cat expected)" ]
                echo "$DECLARED $FROM_FILE $APP_MODE $SET [$OTHER]" $(find . -type f ! -path './.testfile/*' | sort)
                [ ! -e /var/run/secrets/kubernetes.io ]
                ./run
        "#,
    );
    project.write("ignored", "FROM_FILE=hush-file").write("expected", "hush-hush hush-file");
    project.write("real/tracked.env", "").sh("ln -s ignored .env; ln -s real linked");
    project
        .sh("printf '.env\\nignored\\n' > .gitignore; echo true > run; chmod +x run; touch gone; \
         git init -q; git add .; rm gone; touch new ignored; git init -q inner; touch inner/own");
    project.start(&[]).failure();

    let call = on(2, lab.start_static(&project)).args(&[
        "--failed",
        "--json-stream",
        "-c",
        "env={SET: set}",
    ]);
    let said = call.envs("DECLARED=hush-hush; APP_MODE=fast; OTHER=private").success();

    let files =
        "./.env ./.gitignore ./Testfile ./expected ./inner/own ./new ./real/tracked.env ./run";
    assert_eq!(project.last_run().log("all/red"), format!("*** *** fast set [] {files}\n"));
    assert_eq!(leaves(&project), ["all/red=passed".to_owned()].into());
    let events: Vec<Value> =
        said.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["event"], "run-start");
    assert!(events.iter().any(|event| event["event"] == "line" && event["worker"] == 1));
    assert_eq!(events.last().unwrap()["runId"], project.last_run().id());
    lab.assert_nothing_is_left();
}

/// Starts two workers, and deletes the second one's pod this many times in the middle of its test.
fn lose_a_worker(lab: &Lab, times: usize) -> (Project, Watched) {
    let project = lab.project(
        "
        test:
          name: all
          parallel:
            - {name: quick, command: 'true'}
            - {name: slow, command: 'echo holding; until [ -e /tmp/go ]; do sleep 0.1; done'}
        ",
    );
    let mut watched = Watched::new(on(2, lab.start(&project)));
    for time in 1..=times {
        watched.until(time, "holding");
        lab.kubectl(&["delete", "pod", newest_pod(&watched), "--wait=false"]);
    }
    (project, watched)
}

fn newest_pod(watched: &Watched) -> &str {
    watched.seen.rsplit("worker 2 │ runs in pod ").next().unwrap().lines().next().unwrap()
}

fn a_worker_that_is_lost_once_is_run_again(lab: &Lab) {
    let (project, mut watched) = lose_a_worker(lab, 1);
    watched.until(2, "holding");

    lab.kubectl(&["exec", newest_pod(&watched), "--", "touch", "/tmp/go"]);

    watched.exits(0).says("worker 2 │ is lost, and is run again: its pod was deleted");
    assert_eq!(project.last_run().record["status"], "passed");
    assert_eq!(leaves(&project), ["all/quick=passed", "all/slow=passed"].map(str::to_owned).into());
    lab.assert_nothing_is_left();
}

fn a_worker_that_is_lost_twice_makes_the_merge_incomplete(lab: &Lab) {
    let (project, watched) = lose_a_worker(lab, 2);

    watched.exits(1).says("worker 2: its pod was deleted").says("incomplete");

    let missing = &project.last_run().record["merged"]["missing"];
    assert_eq!(*missing, json!({"legs": ["shard 2/2"], "tests": ["all/slow"]}));
    lab.assert_nothing_is_left();
}

fn an_interrupt_or_a_kill_leaves_no_worker(lab: &Lab) {
    let project = lab.project(
        "
        services:
          db: {container: {image: BUSYBOX, env: {KEY: '${{ env.KEY }}'}, command: [sleep, '600']}}
        test:
          name: t
          matrix: {n: [1, 2]}
          command: echo holding; sleep 600
          teardown: {command: 'echo tearing down; sleep $PAUSE'}
        ",
    );
    let secret = format!("hush-{}", lab.id);
    let hold = |pause| {
        let call = on(2, lab.start(&project)).env("TESTFILE_ENV_PAUSE", pause);
        let mut watched = Watched::new(call.env("TESTFILE_SECRET_KEY", &secret));
        watched.until(2, "holding");
        watched
    };

    let mut watched = hold("0");
    assert!(!lab.kubectl(&["get", "jobs,pods", "--output=json"]).contains(&secret));
    assert!(!processes().iter().any(|(_, line)| line.contains(&secret)));
    watched.running.signal("SIGINT");
    watched.exits(130).says("tearing down");
    lab.assert_nothing_is_left();
    assert_eq!(project.last_run().record["status"], "aborted");

    let mut watched = hold("600");
    watched.running.signal("SIGINT");
    watched.until(2, "tearing down");
    interrupt_until_it_ends(&mut watched.running);
    lab.assert_nothing_is_left();

    let mut watched = hold("0");
    // The services go with their workers, and nobody is left to hurry them.
    let graces = "--output=jsonpath={.items[*].spec.terminationGracePeriodSeconds}";
    assert_eq!(lab.kubectl(&["get", "pods", graces]), "1 1 1 1");
    watched.running.signal("SIGKILL");
    lab.assert_nothing_is_left();
}

fn a_worker_that_cannot_start_says_why(lab: &Lab) {
    let project = lab.project("test: {command: 'true'}");
    let start = |patch| lab.with_patch(on(1, lab.start(&project)), patch);
    let absent = "spec: {containers: [{image: localhost/absent, imagePullPolicy: Never}]}";
    start(absent).failure().says("worker 1: ErrImageNeverPull").says("no worker has brought a run");
    start("spec: {serviceAccountName: absent}").failure().says("apply tekton/testfile-rbac.yaml");

    let mut unscheduled = Watched::new(start("spec: {nodeSelector: {absent: 'yes'}}"));
    unscheduled.until(1, "didn't match Pod's node affinity/selector");
    unscheduled.running.signal("SIGINT");
    unscheduled.exits(130);
    lab.assert_nothing_is_left();

    lab.fill_quota();
    let mut refused = Watched::new(start(""));
    refused.until(1, "exceeded quota");
    lab.kubectl(&["delete", "jobs", "--all"]);
    refused.exits(1).says("the workers' Job was deleted");
}
