//! Uploading a run.

use serde_json::json;

use super::backend::{Backend, Fault, SIGNATURE};
use super::{SUITE, Step, unzip};
use crate::fake_server::Reply;
use crate::harness::Project;

fn busy(status: u16) -> Reply {
    Reply::new(status, "").header("retry-after", 0)
}

#[test]
fn a_run_of_several_blocks_arrives_whole_through_retries() {
    let project =
        Project::new("test: { name: t, command: cp noise out.bin, artifacts: [out.bin] }");
    let mut noise = vec![0; 9 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let backend = Backend::start();
    backend.refuse("CreateArtifact", busy(429));
    backend.refuse("comp=blocklist;", busy(500));
    for at in ["comp=block;", "FinalizeArtifact"] {
        backend.state().faults.push(Fault { at, reply: busy(503), is_late: true });
    }
    let seen = Step::new(project.write("noise", &noise), &backend).exits(0);
    assert!(seen.commands.is_empty() && backend.state().faults.is_empty(), "{:?}", seen.commands);
    let run = unzip(backend.zip("testfile-run"), &project, "downloaded");
    assert_eq!(run.record, project.last_run().record);
    let copy = run.directory.join(run.test("t")["artifacts"][0].as_str().unwrap());
    assert!(std::fs::read(copy).unwrap() == noise);
}

#[test]
fn in_a_matrix_the_values_are_the_variants_and_name_the_artifact() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let variants = |step: Step| {
        step.exits(0);
        project.last_run().record["variants"].clone()
    };
    let leg = |matrix, index| Step::new(&project, &backend).leg(matrix, index, 4);
    assert_eq!(
        variants(leg(r#"{"os": "a/b:c", "node": 22, "db": {"name": "pg"}}"#, 0)),
        json!({"os": "a/b:c", "node": "22", "db.name": "pg"})
    );
    assert_eq!(variants(leg(r#"{"os": "x"}"#, 1).input("variants", "p=q")), json!({"p": "q"}));
    assert_eq!(variants(leg(r#"{"n": 3}"#, 2).input("shard", "auto")), json!(null));
    assert_eq!(project.last_run().record["shard"]["index"], 3);
    leg(r#"{"os": "x"}"#, 3).input("artifact-name", "as given").exits(0);
    assert_eq!(variants(leg("", 0).leg(r#"{"os": "x"}"#, 0, 1)), json!(null));
    assert_eq!(
        backend.names(),
        [
            "testfile-run-test-1-a-b-c-22-pg",
            "testfile-run-test-2-x",
            "testfile-run-test-3",
            "as given",
            "testfile-run-test-1-x"
        ]
    );
}

#[test]
fn a_runner_that_numbers_no_legs_still_tells_them_apart() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = Step::new(&project, &backend).input("matrix", r#"{"os": "mac"}"#);
    step.envs("INPUT_JOB-INDEX=; INPUT_JOB-TOTAL=").exits(0);
    assert_eq!(backend.names(), ["testfile-run-test-mac"]);
    assert_eq!(project.last_run().record["variants"], json!({"os": "mac"}));
}

#[test]
fn an_upload_replaces_only_an_earlier_attempt_of_its_own_leg() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = |job, attempt| Step::new(&project, &backend).job(job, attempt);
    step("test", 1).exits(0);
    let second = step("test", 2).exits(0);
    let other_leg =
        step("test", 3).input("artifact-name", "testfile-run").leg(r#"{"os": "x"}"#, 1, 2);
    backend.add("notes", b"no run".to_vec());
    let foreign = step("test", 3).input("artifact-name", "notes");
    for rival in [step("test", 2), step("lint", 2), step("lint", 3), other_leg, foreign] {
        let seen = rival.exits(1);
        seen.only("error", "`artifact-name`");
        assert_eq!([&seen.outputs["outcome"], &seen.outputs["artifact-id"]], ["failed", ""]);
    }
    assert_eq!(backend.names(), ["testfile-run", "notes"]);
    assert_eq!(unzip(backend.zip("testfile-run"), &project, "kept").id(), second.outputs["run-id"]);
}

#[test]
fn a_name_that_is_taken_meanwhile_is_a_clash_but_a_lost_reply_is_not() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    backend.state().faults.push(Fault { at: "CreateArtifact", reply: busy(502), is_late: true });
    Step::new(&project, &backend).exits(0).only("warning", "not uploaded");
    // That one never finished, so it is not listed.
    Step::new(&project, &backend).job("lint", 1).exits(1).only("error", "`artifact-name`");
}

#[test]
fn other_trouble_is_a_warning_that_names_its_cause() {
    let project = Project::new(SUITE);
    let quota = Reply::json(500, &json!({"msg": "insufficient usage to create artifact"}));
    for (at, reply, cause) in [
        (
            "CreateArtifact",
            Reply::json(403, &json!({"msg": "not yours"})),
            "403 Forbidden: not yours",
        ),
        ("CreateArtifact", quota, "storage quota"),
        ("CreateArtifact", Reply::new(429, "").header("retry-after", 3600), "429"),
        ("CreateArtifact", Reply::json(200, &json!({"ok": false})), "CreateArtifact"),
        (
            "FinalizeArtifact",
            Reply::json(200, &json!({"ok": false, "artifact_id": "0"})),
            "FinalizeArtifact: the service declined",
        ),
        ("comp=block;", Reply::new(403, "<Error/>"), "cannot upload a block"),
    ] {
        let backend = Backend::start();
        backend.refuse(at, reply);
        let seen = Step::new(&project, &backend).exits(0);
        seen.only("warning", cause);
        assert!(seen.outputs["outcome"] == "passed" && !seen.log.contains(SIGNATURE));
        assert!(backend.names().is_empty());
    }
}

#[test]
fn enterprise_server_and_run_steps_have_no_artifact_service() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let on_server =
        || Step::new(&project, &backend).env("GITHUB_SERVER_URL", "https://git.example.test");
    let seen = on_server().exits(0);
    seen.only("warning", "upload-artifact@v3");
    assert_eq!(seen.outputs["run-dir"], project.last_run().directory.to_str().unwrap());
    on_server().input("command", "merge").exits(1).only("error", "Enterprise Server");
    Step::new(&project, &backend)
        .env("ACTIONS_RUNTIME_TOKEN", "")
        .exits(0)
        .only("warning", "only an action");
    assert!(backend.server.take_requests().is_empty());
}

#[test]
fn retention_is_capped_by_the_repositorys() {
    let project = Project::new(SUITE);
    let days = |variables: &str| {
        let backend = Backend::start();
        Step::new(&project, &backend).envs(variables).exits(0);
        let expiry: jiff::Timestamp =
            backend.state().artifacts[0].expiry.as_ref()?.parse().unwrap();
        Some((expiry.as_second() - jiff::Timestamp::now().as_second() + 3600) / 86_400)
    };
    assert_eq!(days("GITHUB_RETENTION_DAYS=30"), None);
    assert_eq!(days("GITHUB_RETENTION_DAYS=0; INPUT_RETENTION-DAYS=5"), Some(5));
    assert_eq!(days("GITHUB_RETENTION_DAYS=30; INPUT_RETENTION-DAYS=4000000000"), Some(30));
}
