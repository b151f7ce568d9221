//! The shipped Tasks, their steps expanded into pods much as Tekton does it.

use aws_lc_rs::signature::ECDSA_P256_SHA256_ASN1_SIGNING;
use serde_json::{Value, json};

use super::{Lab, on_engines, setting};
use crate::evidence::{IMAGE, write_keys};
use crate::harness::{unindent, wait_until};
use crate::tekton_manifests::{files, items, spec_of, trigger};

on_engines!([kubernetes] [
    the_manifests_pass_a_dry_run,
    a_green_suite_with_a_service_passes_under_the_role,
    red_and_invalid_suites_write_results_and_need_no_rights,
    shards_on_one_volume_are_merged_with_the_verdict,
    a_run_is_attested_and_the_gate_demands_its_tests,
    the_schedules_account_may_start_its_run,
    deleting_the_runners_pod_takes_all_that_it_made,
]);

const SOURCE: &str = "/workspace/source";

/// The steps of several TaskRuns of one PipelineRun, one after another in one pod.
struct Steps {
    containers: Vec<Value>,
    volumes: Vec<Value>,
    task_runs: usize,
}

impl Steps {
    fn checkout(lab: &Lab, yaml: &str) -> Self {
        lab.enforce_restricted();
        let empty = |name| json!({"name": name, "emptyDir": {}});
        let volumes = ["source", "results", "home"].map(empty).into();
        let mut steps = Self { containers: Vec::new(), volumes, task_runs: 0 };
        let text = format!("version: 0\n{}", unindent(&lab.fill(yaml))).replace('$', "$$");
        steps.script(&format!("printf %s \"$0\" > {SOURCE}/Testfile"), &text);
        steps
    }

    fn script(&mut self, script: &str, argument: &str) {
        self.containers.push(json!({
            "name": format!("own-{}", self.containers.len()),
            "image": setting("TESTFILE_TEST_BUSYBOX"),
            "command": ["sh", "-c", script, argument],
            "securityContext": spec_of("testfile")["stepTemplate"]["securityContext"],
            "volumeMounts": [{"name": "source", "mountPath": SOURCE}, {"name": "results", "mountPath": "/results"}],
        }));
    }

    fn task(mut self, lab: &Lab, name: &str, mut given: Value) -> Self {
        let (spec, run) = (spec_of(name), format!("run{}", self.task_runs));
        self.task_runs += 1;
        given["image"] = setting("TESTFILE_TEST_BUSYBOX").into();
        given["runner-image"] = setting("TESTFILE_TEST_RUNNER").into();
        let mut values = vec![
            ("context.taskRun.name".to_owned(), json!(run)),
            ("context.taskRun.namespace".to_owned(), json!(lab.id)),
            ("context.task.retry-count".to_owned(), json!("0")),
            ("workspaces.source.path".to_owned(), json!(SOURCE)),
        ];
        for result in items(&spec["results"]).map(|result| result["name"].as_str().unwrap()) {
            values.push((
                format!("results.{result}.path"),
                json!(format!("/tekton/results/{result}")),
            ));
        }
        for param in items(&spec["params"]) {
            let name = param["name"].as_str().unwrap();
            values.push((
                format!("params.{name}"),
                given.get(name).unwrap_or(&param["default"]).clone(),
            ));
        }
        // Each TaskRun has volumes of its own.
        let own = |item: &Value| {
            let mut item = expand(item, &values);
            item["name"] = format!("{run}-{}", item["name"].as_str().unwrap()).into();
            item
        };
        self.volumes.extend(items(&spec["volumes"]).map(own));
        for step in items(&spec["steps"]) {
            let mut container = spec["stepTemplate"].clone();
            container.as_object_mut().unwrap().extend(step.as_object().unwrap().clone());
            let mut container = own(&container);
            let entrypoint =
                ["sh", "-c", "\"$@\"; printf $? > /tekton/results/exit", "step"].map(Value::from);
            container["command"] =
                entrypoint.iter().chain(items(&container["command"])).cloned().collect();
            let mounts = [
                json!({"name": "source", "mountPath": SOURCE}),
                json!({"name": "home", "mountPath": "/tekton/home"}),
                json!({"name": "results", "mountPath": "/tekton/results", "subPath": run}),
            ];
            container["volumeMounts"] =
                items(&container["volumeMounts"]).map(own).chain(mounts).collect();
            self.containers.push(container);
        }
        self
    }

    fn start(mut self, lab: &Lab, account: &str) {
        self.script("cd /results; for f in */*; do echo \"$f=$(cat $f | xargs)\"; done; cat $0/*.xml $0/*.txt", SOURCE);
        let last = self.containers.pop();
        lab.apply(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "runner", "labels": {"tekton.dev/pipelineRun": "p", "tekton.dev/pipelineTask": "test"}},
            "spec": {
                "restartPolicy": "Never",
                "serviceAccountName": account,
                "securityContext": {"fsGroup": 65532},
                "volumes": self.volumes,
                "initContainers": self.containers,
                "containers": [last],
            },
        }));
    }

    /// Gives the steps' output, a line `runN/RESULT=VALUE` per result, and the reports.
    fn run(self, lab: &Lab, account: &str) -> String {
        self.start(lab, account);
        let ended = "--for=jsonpath={.status.containerStatuses[0].state.terminated}";
        let waited = lab.kubectl_with("", &["wait", "pod/runner", ended, "--timeout=4m"]);
        assert!(waited.is_ok(), "{}", lab.kubectl(&["describe", "pod/runner"]));
        let said = lab.kubectl(&["logs", "runner", "--all-containers"]);
        lab.kubectl(&["delete", "pod/runner", "--force", "--grace-period=0"]);
        said
    }
}

fn expand(value: &Value, values: &[(String, Value)]) -> Value {
    match value {
        Value::String(text) => {
            let replace = |text: String, (name, value): &(String, Value)| {
                value
                    .as_str()
                    .map_or(text.clone(), |value| text.replace(&format!("$({name})"), value))
            };
            values.iter().fold(text.clone(), replace).into()
        }
        Value::Array(list) => {
            let spread = |item: &Value| match values
                .iter()
                .find(|(name, _)| *item == format!("$({name}[*])"))
            {
                Some((_, array)) => items(array).cloned().collect(),
                None => vec![expand(item, values)],
            };
            list.iter().flat_map(spread).collect()
        }
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), expand(value, values))).collect()
        }
        other => other.clone(),
    }
}

#[track_caller]
fn assert_says(said: &str, texts: &[&str]) {
    for text in texts {
        assert!(said.contains(text), "no {text:?} in\n{said}");
    }
}

fn result<'a>(said: &'a str, name: &str) -> &'a str {
    said.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).expect(said)
}

fn the_manifests_pass_a_dry_run(lab: &Lab) {
    for file in files() {
        lab.kubectl(&["create", "--dry-run=server", "--filename", file.to_str().unwrap()]);
    }
}

const WITH_SERVICES: &str = "
    ports: {web: random, other: random}
    services:
      web:
        container:
          image: BUSYBOX
          ports: ['${{ ports.web }}:80']
          env: {KEY: '${{ env.KEY }}'}
          command: [httpd, -f, -h, /etc]
        ready: {tcp: '${{ ports.web }}', exec: 'true', timeout: 2m}
      other:
        container: {image: BUSYBOX, ports: ['${{ ports.other }}:80'], command: [httpd, -f]}
    test: {name: get, command: 'wget -qO- http://127.0.0.1:${{ ports.web }}/passwd THEN'}
";

fn give_secret(lab: &Lab) {
    lab.kubectl(&[
        "create",
        "secret",
        "generic",
        "testfile-env",
        "--from-literal=TESTFILE_SECRET_KEY=hush-hush",
    ]);
}

fn a_green_suite_with_a_service_passes_under_the_role(lab: &Lab) {
    give_secret(lab);
    let params = json!({"labels": ["note=a, b 'c'"], "reporter": "junit", "output": "junit.xml"});
    let script = json!({"script": "testfile runs --json | tr -d ' \\n' > runs.txt"});

    let said = Steps::checkout(lab, &WITH_SERVICES.replace("THEN", ""))
        .task(lab, "testfile", params)
        .task(lab, "testfile-upload", script)
        .run(lab, "testfile");

    assert_says(
        &said,
        &["run0/exit=0", "run0/outcome=passed", "run0/summary=passed get", "<testsuites"],
    );
    let id = format!("\"id\":\"{}\"", result(&said, "run0/run-id"));
    assert_says(&said, &["run1/exit=0", &id, "\"ci-run\":\"run0\"", "\"note\":\"a,b'c'\""]);
    lab.assert_nothing_is_left();
}

fn red_and_invalid_suites_write_results_and_need_no_rights(lab: &Lab) {
    let yaml =
        "test: {name: all, parallel: [{name: a, command: 'true'}, {name: b, command: 'false'}]}";
    let mut steps = Steps::checkout(lab, yaml).task(lab, "testfile", json!({}));
    steps.script("echo 'tset: 1' >> $0/Testfile", SOURCE);

    let said = steps.task(lab, "testfile", json!({})).run(lab, "default");

    assert_says(
        &said,
        &["run0/exit=1", "run0/outcome=failed", "run0/summary=failed all/b passed all/a"],
    );
    assert!(!result(&said, "run0/run-id").is_empty());
    assert_says(&said, &["run1/exit=1", "run1/outcome=failed", "run1/run-id=\n"]);
    assert!(result(&said, "run1/summary").contains("tset"), "{said}");
}

fn shards_on_one_volume_are_merged_with_the_verdict(lab: &Lab) {
    // Each test fails if another has worked in its checkout.
    let yaml = "test: {name: all, parallel: [{name: a, command: mkdir own}, {name: b, command: mkdir own}]}";

    let said = Steps::checkout(lab, yaml)
        .task(lab, "testfile", json!({"shard": "1/2"}))
        .task(lab, "testfile-merge", json!({}))
        .task(lab, "testfile", json!({"shard": "2/2"}))
        .task(lab, "testfile-merge", json!({"reporter": "junit", "output": "junit.xml"}))
        .run(lab, "default");

    assert_says(&said, &["run0/summary=passed all/a\n", "run2/summary=passed all/b\n"]);
    assert_ne!(result(&said, "run0/run-id"), result(&said, "run2/run-id"));
    assert_says(&said, &["run1/exit=1", "run1/outcome=failed", "run1/summary=missing"]);
    assert_says(&said, &["run3/exit=0", "run3/outcome=passed", "<testsuites"]);
}

fn a_run_is_attested_and_the_gate_demands_its_tests(lab: &Lab) {
    write_keys(&lab.home, "key", &ECDSA_P256_SHA256_ASN1_SIGNING);
    let from = |name| format!("--from-file={}", lab.home.path(name).display());
    lab.kubectl(&["create", "secret", "generic", "testfile-signing-key", &from("key.pem")]);
    lab.kubectl(&["create", "configmap", "testfile-public-key", &from("key.pub")]);
    let yaml =
        "test: {name: all, parallel: [{name: a b, command: 'true'}, {name: c, command: 'true'}]}";
    let gate = |required: Value| json!({"subject": IMAGE, "require": required, "max-age": "1h"});

    let said = Steps::checkout(lab, yaml)
        .task(lab, "testfile", json!({"subject": IMAGE, "filter-name": "a b"}))
        .task(lab, "testfile-attest", json!({"subject": IMAGE, "run-id": ""}))
        .task(lab, "testfile-verify", gate(json!([])))
        // Ids begin with the year.
        .task(lab, "testfile-attest", json!({"subject": IMAGE, "run-id": "2"}))
        .task(lab, "testfile-verify", gate(json!(["all/a b"])))
        .task(lab, "testfile-verify", gate(json!(["all/a b", "all/c"])))
        .run(lab, "default");

    let exits: Vec<_> = (0..6).map(|run| result(&said, &format!("run{run}/exit"))).collect();
    assert_eq!(exits, ["0", "1", "1", "0", "0", "1"], "{said}");
    let predicate = format!(".testfile/runs/{}/predicate.json", result(&said, "run0/run-id"));
    assert_eq!(result(&said, "run0/predicate"), predicate);
}

fn the_schedules_account_may_start_its_run(lab: &Lab) {
    lab.kubectl(&["label", "namespace", &lab.id, "pod-security.kubernetes.io/warn=restricted"]);
    let (objects, nightly) = trigger("schedule.yaml");
    for object in objects {
        // A pod that `restricted` would refuse is only a warning on a CronJob.
        let apply = ["apply", "--filename=-", "--warnings-as-errors"];
        lab.kubectl_with(&object.to_string(), &apply).unwrap();
    }
    let account = format!("--as=system:serviceaccount:{}:testfile-nightly", lab.id);
    for run in [nightly, trigger("event.yaml").1] {
        let create = ["create", "--dry-run=server", "--filename=-", &account];
        assert_says(&lab.kubectl_with(&run.to_string(), &create).unwrap(), &["created"]);
    }
}

fn deleting_the_runners_pod_takes_all_that_it_made(lab: &Lab) {
    give_secret(lab);
    Steps::checkout(lab, &WITH_SERVICES.replace("THEN", "&& echo holding && sleep 900"))
        .task(lab, "testfile", json!({}))
        .start(lab, "testfile");
    let output = || lab.kubectl_with("", &["logs", "runner", "--container=run0-test"]);
    let running = "--for=jsonpath={.status.initContainerStatuses[2].state.running}";
    lab.kubectl(&["wait", "pod/runner", running, "--timeout=4m"]);
    wait_until("the test to start", || output().is_ok_and(|said| said.contains("holding")));
    let owners = "--output=jsonpath={.items[*].metadata.ownerReferences[*].name}";
    let owners = lab.kubectl(&["get", "pods,services,secrets", "--selector=testfile/run", owners]);
    assert_eq!(owners, ["runner"; 5].join(" "));
    lab.testfile(&lab.home, &["clean"]).success().says("kept 5 objects").says("still going");

    lab.kubectl(&["delete", "pod/runner", "--force", "--grace-period=0"]);

    lab.assert_nothing_is_left();
}
