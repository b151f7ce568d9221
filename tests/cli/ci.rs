//! `testfile ci` on every system but GitHub, and what all systems share.

use serde_json::{Value, json};

use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Call, Project};

const SUITE: &str = "
    test:
      name: all
      parallel:
        - { name: a, command: echo a, tags: [fast] }
        - { name: b, command: test ! -e red }
        - { name: c, command: echo c }
";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn recorded(variables: &str) -> Value {
    let project = Project::new(SUITE);
    project.testfile(&["ci"]).envs(variables).success();
    assert!(project.read("junit.xml").contains("<testsuites"));
    project.last_run().record
}

fn tekton(project: &Project, task_run: &str, arguments: &[&str]) -> Call {
    let results = format!(".testfile/{task_run}");
    std::fs::create_dir_all(project.path(&results)).unwrap();
    project
        .testfile(&["ci"])
        .args(arguments)
        .env("TEKTON_TASK_RUN", task_run)
        .env("TEKTON_RESULTS", results)
        .envs("TEKTON_NAMESPACE=team; TEKTON_PIPELINE_RUN=nightly-1; TEKTON_PIPELINE_TASK=test")
}

fn result(project: &Project, task_run: &str, name: &str) -> String {
    project.read(&format!(".testfile/{task_run}/{name}"))
}

#[test]
fn upload_pushes_the_runs_of_this_pipeline_run_red_ones_too() {
    let server = FakeServer::start(|request| match request.path.starts_with("/bucket/ci/") {
        true if request.method == "GET" => Reply::new(404, ""),
        true => Reply::new(200, "").header("etag", "1"),
        false => Reply::new(403, ""),
    });
    let project = Project::new(SUITE);
    let upload = |url| {
        tekton(&project, "upload", &["upload", "--s3", url])
            .env("AWS_ENDPOINT_URL", &server.url)
            .env("HOME", &project.root)
            .envs("AWS_ACCESS_KEY_ID=key; AWS_SECRET_ACCESS_KEY=secret; AWS_REGION=eu-west-3")
            .env("AWS_EC2_METADATA_DISABLED", "true")
    };
    tekton(&project, "earlier", &[]).env("TEKTON_PIPELINE_RUN_UID", "namesake").success();
    upload("s3://bucket/ci").success().says("has recorded no run");
    tekton(project.write("red", ""), "test", &[]).failure();

    upload("s3://bucket/ci").success();

    let pushed: Vec<_> = server
        .take_requests()
        .into_iter()
        .filter(|request| request.method == "PUT")
        .map(|request| request.path)
        .collect();
    assert_eq!(pushed, [format!("/bucket/ci/{}.tgz", result(&project, "test", "run-id"))]);
    upload("s3://forbidden/ci").failure();
    upload("").failure().says("set `s3`");
}

#[test]
fn outside_any_system_it_is_a_plain_run() {
    let project = Project::new(SUITE);
    project.testfile(&["ci", "--filter-tags", "fast"]).success();
    let run = project.last_run();
    assert_eq!(run.paths(), ["all", "all/a"]);
    assert!(run.record.get("labels").is_none() && run.record.get("ci").is_none());
    project.testfile(&["ci", "merge"]).failure().says("use `testfile merge`");
    project.write("red", "").testfile(&["ci"]).failure();
}

#[test]
fn gitlab_labels_follow_the_kind_of_pipeline() {
    let common = format!(
        "GITLAB_CI=true; GITLAB_USER_LOGIN=ann; CI_PROJECT_PATH=a/b; CI_JOB_NAME=unit; \
         CI_COMMIT_SHORT_SHA=01234567; CI_COMMIT_SHA={COMMIT}; CI_PIPELINE_ID=9; CI_COMMIT_BRANCH=main"
    );
    let record = recorded(&format!(
        "{common}; CI_PIPELINE_SOURCE=merge_request_event; CI_MERGE_REQUEST_IID=4; \
         CI_MERGE_REQUEST_SOURCE_BRANCH_NAME=fix; CI_MERGE_REQUEST_TARGET_BRANCH_NAME=nowhere"
    ));
    assert_eq!(
        record["labels"],
        json!({"trigger": "merge_request", "mr": "4", "branch": "fix", "base": "nowhere", "actor": "ann",
               "repo": "a/b", "job": "unit", "sha": "01234567", "ci-run": "9"})
    );
    assert_eq!(record["ci"], json!({"commit": COMMIT, "run": "9", "job": "unit"}));
    let labels =
        &recorded(&format!("{common}; CI_PIPELINE_SOURCE=web; CI_COMMIT_TAG=v1"))["labels"];
    assert_eq!([&labels["trigger"], &labels["tag"]], ["manual", "v1"]);
    assert!(labels.get("branch").is_none());
    assert_eq!(recorded(&common)["labels"]["branch"], "main");
}

#[test]
fn jenkins_buildkite_and_circleci_give_their_labels() {
    let jenkins = recorded(&format!(
        "JENKINS_URL=x; GIT_BRANCH=origin/dev; JOB_NAME=app; GIT_COMMIT={COMMIT}; BUILD_NUMBER=7; NODE_NAME=n1"
    ));
    assert_eq!(
        jenkins["labels"],
        json!({"branch": "dev", "job": "app", "sha": "0123456", "ci-run": "7", "node": "n1"})
    );
    let buildkite = recorded(&format!(
        "BUILDKITE=true; BUILDKITE_BRANCH=dev; BUILDKITE_COMMIT={COMMIT}; BUILDKITE_STEP_KEY=test; \
         BUILDKITE_BUILD_NUMBER=7; BUILDKITE_BUILD_ID=u; BUILDKITE_PULL_REQUEST=false; BUILDKITE_RETRY_COUNT=1; \
         BUILDKITE_PARALLEL_JOB=1; BUILDKITE_PARALLEL_JOB_COUNT=3; TESTFILE_SHARD=auto"
    ));
    assert_eq!(
        buildkite["labels"],
        json!({"branch": "dev", "sha": "0123456", "job": "test", "ci-run": "7"})
    );
    assert_eq!(
        buildkite["ci"],
        json!({"commit": COMMIT, "run": "u", "job": "test", "attempt": 2, "leg": {"index": 2, "total": 3}})
    );
    assert_eq!(buildkite["selected"], json!(["all/b"]));
    let circleci = recorded(&format!(
        "CIRCLECI=true; CIRCLE_BRANCH=dev; CIRCLE_SHA1={COMMIT}; CIRCLE_JOB=test; CIRCLE_WORKFLOW_ID=w; \
         CIRCLE_PULL_REQUEST=https://example.com/a/b/pull/12; CIRCLE_NODE_INDEX=0; CIRCLE_NODE_TOTAL=3; \
         TESTFILE_SHARD=AUTO"
    ));
    assert_eq!(
        circleci["labels"],
        json!({"branch": "dev", "sha": "0123456", "job": "test", "ci-run": "w", "pr": "12"})
    );
    assert_eq!(circleci["selected"], json!(["all/a"]));
}

#[test]
fn variants_and_labels_are_cut_at_commas_and_lines() {
    let project = Project::new(SUITE);
    let start = || project.testfile(&["ci"]).envs("JENKINS_URL=x; JOB_NAME=app; NODE_NAME=n1");
    start()
        .env("TESTFILE_VARIANTS", " os = mac os ,\r\n\r\nnode=22,")
        .env("TESTFILE_LABELS", "team = a b, junk, =x\r\nempty=,job=mine,team=x=y")
        .success();
    let record = project.last_run().record;
    assert_eq!(record["variants"], json!({"os": "macos", "node": "22"}));
    assert_eq!(record["labels"], json!({"job": "mine", "node": "n1", "team": "x=y", "empty": ""}));
    start().envs("TESTFILE_AUTO_LABELS=False; TESTFILE_LABELS=a=b").success();
    assert_eq!(project.last_run().record["labels"], json!({"a": "b"}));
}

#[test]
fn a_bad_value_is_refused_by_the_name_that_it_was_given_under() {
    let project = Project::new(SUITE);
    for setting in [
        "TESTFILE_FAIL_FAST=yes",
        "TESTFILE_MAX_PARALLEL=0",
        "TESTFILE_VARIANTS=linux",
        "TESTFILE_REPORTER=xml",
        "TESTFILE_SHARD=4/3",
        "TESTFILE_SHARD=auto",
        "TESTFILE_ENGINE=lxc",
        "TESTFILE_EXPECT=all",
        "TESTFILE_COMMAND=run",
    ] {
        let (name, value) = setting.split_once('=').unwrap();
        project.testfile(&["ci"]).envs(setting).failure().says(&format!("{name} is `{value}`"));
    }
    project.testfile(&["ci", "--doctor=1"]).failure().says("--doctor is `1`");
    assert!(project.run_ids().is_empty());
}

#[test]
fn a_flag_beats_a_variable_and_an_empty_variable_beats_a_default() {
    let project = Project::new(SUITE);
    let call = project.testfile(&["ci", "--filter-name", "all/c"]);
    call.envs("GITLAB_CI=true; TESTFILE_FILTER_NAME=all/a; TESTFILE_REPORTER=").success();
    assert_eq!(project.last_run().paths(), ["all", "all/c"]);
    assert!(!project.has("junit.xml"));
}

#[test]
fn the_base_of_a_merge_request_counts_only_while_changed_is_on() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - { name: a, command: 'true', inputs: [a.txt] }
            - { name: b, command: 'true', inputs: [b.txt] }
        ",
    );
    project.sh("git init -qb dev; touch a.txt b.txt; git add .; git commit -qm a");
    project.sh("git checkout -qb work; echo x >b.txt; git commit -qam b");
    let variables = "GITLAB_CI=true; CI_MERGE_REQUEST_TARGET_BRANCH_NAME=dev";
    project.testfile(&["ci"]).envs(variables).success();
    assert_eq!(project.last_run().paths(), ["all", "all/a", "all/b"]);
    project.testfile(&["ci"]).envs(variables).env("TESTFILE_CHANGED", "TRUE").success();
    assert_eq!(project.last_run().paths(), ["all", "all/b"]);
}

#[test]
fn the_doctor_stops_a_job_unless_it_is_switched_off() {
    let project = Project::new("test: { name: t, command: no-such-tool }");
    project.testfile(&["ci"]).failure().says("command (no-such-tool)");
    assert!(project.run_ids().is_empty());
    project.testfile(&["ci", "--doctor=false"]).failure();
    assert_eq!(project.last_run().statuses(), "t=failed");
}

#[test]
fn a_merge_takes_the_legs_of_its_own_pipeline_only() {
    let project = Project::new(SUITE);
    let job = |pipeline: u32, name: &str| {
        let variables = format!("GITLAB_CI=true; CI_PIPELINE_ID={pipeline}; CI_JOB_NAME={name}");
        project.testfile(&["ci"]).envs(&variables)
    };
    let leg = |pipeline, index: u32| {
        let variables = format!("CI_NODE_INDEX={index}; CI_NODE_TOTAL=2; TESTFILE_SHARD=auto");
        job(pipeline, &format!("test {index}/2")).envs(&variables).success()
    };
    job(1, "merge").args(&["merge"]).failure().says("nothing to merge");
    leg(1, 2);
    leg(2, 1);
    job(2, "merge").args(&["merge"]).failure().says("2/2").says("`expect` is not set");
    leg(2, 2);
    job(2, "merge")
        .envs("TESTFILE_COMMAND=merge; TESTFILE_EXPECT=2")
        .success()
        .never_says("`expect`");
    assert!(project.read("junit.xml").contains(r#"tests="3" failures="0""#));
    job(2, "merge").args(&["merge", "--expect", "3"]).failure();
}

#[test]
fn a_merge_has_the_labels_of_its_legs_and_its_own() {
    let project = Project::new(SUITE);
    tekton(&project, "test", &["--labels", "team=shop", "stage=leg"]).success();

    tekton(&project, "merge", &["merge", "--labels", "stage=all", "nightly=yes"]).success();

    assert_eq!(
        project.run(&result(&project, "merge", "run-id")).record["labels"],
        json!({"ci": "tekton", "ci-run": "test", "namespace": "team", "team": "shop", "stage": "all", "nightly": "yes"})
    );
}

#[test]
fn the_tokens_of_the_system_and_the_bucket_are_masked_in_the_run() {
    let server = FakeServer::start(|_| Reply::new(200, "").header("etag", "1"));
    for (system, name) in [
        ("GITLAB_CI", "CI_JOB_TOKEN"),
        ("BUILDKITE", "BUILDKITE_AGENT_ACCESS_TOKEN"),
        ("CIRCLECI", "CIRCLE_OIDC_TOKEN"),
        ("JENKINS_HOME", "AWS_SECRET_ACCESS_KEY"),
    ] {
        let project =
            Project::new(&format!("forwardEnv: ['*']\ntest: {{ name: t, command: echo ${name} }}"));
        (project.testfile(&["ci", "--s3", "s3://bucket"]).env("AWS_ENDPOINT_URL", &server.url))
            .env("HOME", &project.root)
            .envs("AWS_ACCESS_KEY_ID=key; AWS_SECRET_ACCESS_KEY=secret; AWS_REGION=eu-west-3")
            .envs(&format!("AWS_EC2_METADATA_DISABLED=true; {system}=true; {name}=s3cr3t-value"))
            .success();
        let run = project.last_run();
        assert_eq!(run.log("t"), "***\n");
        assert!(!run.record.to_string().contains("s3cr3t"));
    }
}

#[test]
fn automatic_shards_refuse_a_gitlab_matrix_of_several_keys() {
    let variables =
        "GITLAB_CI=true; CI_JOB_NAME=test: [linux, 1]; CI_NODE_INDEX=1; CI_NODE_TOTAL=4";
    let project = Project::new(SUITE);
    project.testfile(&["ci", "--shard", "auto"]).envs(variables).failure().says("has 2 keys");
    assert_eq!(recorded(variables)["ci"]["job"], "test");
}

#[test]
fn tekton_gets_its_results_on_every_path() {
    let project = Project::new(SUITE);
    tekton(&project, "green", &["--variants", "--labels", "note=a, b", "junk"]).success();
    let run = project.last_run();
    assert_eq!(
        run.record["labels"],
        json!({"ci": "tekton", "ci-run": "green", "namespace": "team", "note": "a, b"})
    );
    assert_eq!(result(&project, "green", "outcome"), "passed");
    assert_eq!(result(&project, "green", "run-id"), run.id());

    tekton(project.write("red", ""), "red", &[]).failure();
    assert_eq!(result(&project, "red", "outcome"), "failed");
    assert_eq!(result(&project, "red", "summary"), "failed all/b\npassed all/a\npassed all/c");

    tekton(&project, "bad", &["--changed", "maybe"]).failure();
    tekton(project.write("Testfile", "tset:"), "invalid", &[]).failure();
    for task_run in ["bad", "invalid"] {
        assert_eq!(result(&project, task_run, "outcome"), "failed");
        assert_eq!(result(&project, task_run, "run-id"), "");
    }
    assert!(result(&project, "invalid", "summary").contains("tset"));
}

#[test]
fn tektons_summary_is_cut_to_fit_with_the_failures_kept() {
    let numbers: Vec<_> = (1..=200).collect();
    let project = Project::new(&format!(
        "test: {{ name: '<é>', matrix: {{ n: {numbers:?} }}, command: 'test ${{{{ matrix.n }}}} != 200' }}"
    ));
    tekton(&project, "long", &[]).failure();
    let summary = result(&project, "long", "summary");
    assert!(
        summary.starts_with("failed <é>/<é> (n=200)\n") && summary.ends_with(" more"),
        "{summary}"
    );
    let as_sent = json!(summary).to_string().replace(['<', '>'], "\\u003c");
    assert!(as_sent.len() <= 1200, "{}", as_sent.len());
}

#[test]
fn tekton_shards_on_one_volume_work_in_copies_and_merge() {
    let project = Project::empty();
    project.write("data", "shared").write_testfile(
        "app/Testfile",
        "
        test:
          name: all
          sequence:
            - { name: build, command: mkdir out && cp ../data out }
            - name: tests
              parallel: [{ name: a, command: test -e out/data }, { name: b, command: test -e out/data }]
        ",
    );
    let leg = |name, shard| {
        tekton(
            &project,
            name,
            &["app", "--shard", shard, "--reporter", "junit", "--output", "junit.xml"],
        )
        .spawn()
    };
    for running in [leg("one", "1/2"), leg("two", "2/2")] {
        running.exits(0);
    }
    assert!(!project.has("app/out") && project.has("junit.xml"));
    let second = format!("app/.testfile/runs/{}", result(&project, "two", "run-id"));
    let second = crate::harness::Run::open(project.path(&second));
    assert_eq!(second.record["variants"], json!({"shard": "2/2"}));

    tekton(&project, "merge", &["merge", "app", "--expect", "2"]).success();
    assert_eq!(result(&project, "merge", "outcome"), "passed");
    assert!(result(&project, "merge", "run-id").ends_with("-merged"));
}

#[test]
fn pipelines_that_start_in_one_second_have_merges_of_different_ids() {
    let first = Project::new(SUITE);
    tekton(&first, "leg", &[]).success();
    let run = first.last_run();
    let record = std::fs::read_to_string(run.directory.join("run.yaml")).unwrap();
    let ids = ["aaaa", "bbbb"].map(|end| {
        let (project, id) = (Project::new(SUITE), format!("20270309-081502-{end}"));
        let directory = format!(".testfile/runs/{id}");
        crate::harness::copy_directory(&run.directory, &project.path(&directory));
        project.write(&format!("{directory}/run.yaml"), record.replace(run.id(), &id));
        tekton(&project, "merge", &["merge"]).success();
        result(&project, "merge", "run-id")
    });
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn trouble_with_s3_is_only_a_warning() {
    let project = Project::new(SUITE);
    project.testfile(&["ci", "--s3", "no-bucket"]).success().says("not pushed to S3");
}
