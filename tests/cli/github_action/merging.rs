//! The merge job.

use super::backend::Backend;
use super::{SUITE, Seen, Step, unzip};
use crate::fake_server::Reply;
use crate::harness::{Project, Run};

const PLATFORMS: [&str; 3] = ["linux", "macos", "windows"];

/// On a machine of its own.
fn leg(backend: &Backend, index: usize, attempt: u32, is_red: bool) -> Seen {
    let project = Project::new(SUITE);
    if is_red {
        project.write("red", "");
    }
    let matrix = format!(r#"{{"os": "{}"}}"#, PLATFORMS[index]);
    Step::new(&project, backend).job("test", attempt).leg(&matrix, index, 3).exits(is_red.into())
}

#[track_caller]
fn merge(backend: &Backend, attempt: u32, inputs: &str, exit_code: i32) -> Seen {
    let no_checkout = Project::empty();
    let step = Step::new(&no_checkout, backend).job("merge", attempt).input("command", "merge");
    step.envs(inputs).exits(exit_code)
}

fn merged(backend: &Backend, project: &Project) -> Run {
    unzip(backend.zip("testfile-run-merged"), project, "merged")
}

#[test]
fn three_green_legs_need_no_inputs() {
    let backend = Backend::start();
    [2, 0, 1].into_iter().for_each(|index| drop(leg(&backend, index, 1, false)));
    backend.add("coverage", b"not for us".to_vec());
    backend.refuse("GET /blob", Reply::new(200, "PK").header("content-length", 500));
    backend.refuse("ListArtifacts", Reply::new(429, "").header("retry-after", 0));
    let seen = merge(&backend, 1, "INPUT_PATH=sub/project", 0);
    assert_eq!([&seen.outputs["outcome"], &seen.outputs["passed"]], ["passed", "6"]);
    assert_eq!(merged(&backend, &Project::empty()).id(), seen.outputs["run-id"]);
    for part in [
        "| Test | `os=linux` | `os=macos` | `os=windows` |",
        "### Legs",
        "Slowest tests",
        "`expect` is not set",
    ] {
        assert!(seen.summary.contains(part), "no {part} in {}", seen.summary);
    }
}

#[test]
fn a_red_leg_fails_the_merge_until_it_is_run_again() {
    let backend = Backend::start();
    (0..3).for_each(|index| drop(leg(&backend, index, 1, index == 1)));
    let first = merge(&backend, 1, "", 1);
    assert!(
        first.commands[0]
            .starts_with("::error title=Testfile%3A all/b (os=macos)::exit code 1%0Aoops")
    );
    assert!(first.summary.contains("| ❌ failed | ✅"), "{}", first.summary);
    assert_eq!(merged(&backend, &Project::empty()).record["status"], "failed");

    // Only the merge job is run again, and then the red leg with it.
    merge(&backend, 2, "", 1);
    leg(&backend, 1, 3, false);
    let last = merge(&backend, 3, "", 0);
    assert!(last.commands.is_empty(), "{:?}", last.commands);
    assert!(
        last.summary.contains("| `all/b` | `os=macos` | 1 | `exit code 1` |"),
        "{}",
        last.summary
    );
    assert_ne!(last.outputs["run-id"], first.outputs["run-id"]);
    assert_eq!(merged(&backend, &Project::empty()).record["status"], "passed");
    assert_eq!(
        backend.names()[3..],
        ["testfile-run-test-2-macos-attempt-3", "testfile-run-merged"]
    );

    let project = Project::empty();
    let rival = Step::new(&project, &backend).job("other", 4).input("command", "merge");
    rival.exits(1).only("error", "`artifact-name`");
}

#[test]
fn a_leg_that_could_not_upload_makes_the_merge_incomplete() {
    let backend = Backend::start();
    merge(&backend, 1, "", 1).only("error", "nothing to merge");
    backend.refuse("CreateArtifact", Reply::new(403, ""));
    (0..3).for_each(|index| drop(leg(&backend, index, 1, false)));
    let seen = merge(&backend, 1, "", 1);
    assert!(seen.commands[0].contains("the merge is incomplete"), "{:?}", seen.commands);
    assert!(
        seen.summary.contains("failed, incomplete") && seen.summary.contains("1/3"),
        "{}",
        seen.summary
    );
    assert_eq!(merged(&backend, &Project::empty()).record["status"], "failed");
}

#[test]
fn expect_notices_a_job_that_left_nothing() {
    let backend = Backend::start();
    (0..3).for_each(|index| drop(leg(&backend, index, 1, false)));
    let seen = merge(&backend, 1, "INPUT_EXPECT=3\r\nos=linux, bsd", 1);
    assert!(
        seen.summary.contains("`os=bsd`") && !seen.summary.contains("`expect`"),
        "{}",
        seen.summary
    );
}

#[test]
fn a_needed_job_that_failed_without_a_failed_run_fails_the_merge() {
    let backend = Backend::start();
    (0..3).for_each(|index| drop(leg(&backend, index, 1, false)));
    let format_needs = |test: &str, lint: &str| {
        let job = |result| serde_json::json!({"result": result, "outputs": {}});
        format!("INPUT_NEEDS={:#}", serde_json::json!({"test": job(test), "lint": job(lint)}))
    };

    merge(&backend, 1, &format_needs("success", "success"), 0);
    merge(&backend, 2, &format_needs("success", "skipped"), 0).only("warning", "lint was skipped");
    for (attempt, test, lint, job) in [
        (3, "success", "failure", "lint"),
        (4, "success", "cancelled", "lint"),
        (5, "failure", "success", "test"),
    ] {
        let summary = merge(&backend, attempt, &format_needs(test, lint), 1).summary;
        assert!(summary.contains(&format!("a failed run of the job {job}")), "{summary}");
    }
    leg(&backend, 0, 6, true);
    let summary = merge(&backend, 6, &format_needs("failure", "success"), 1).summary;
    assert!(!summary.contains("a failed run of"), "{summary}");
    merge(&backend, 7, "INPUT_NEEDS=Object", 1).only("error", "invalid `needs`");
}

#[test]
fn an_artifact_that_cannot_be_trusted_is_never_passed_over() {
    let backend = Backend::start();
    (0..3).for_each(|index| drop(leg(&backend, index, 1, false)));
    backend.refuse("GET /blob/2", Reply::new(200, backend.zip("testfile-run-test-1-linux")));
    merge(&backend, 1, "", 1).only("error", "testfile-run-test-2-macos: its digest is");
    backend.add("testfile-run-notes", b"no zip".to_vec());
    merge(&backend, 1, "", 1).only("error", "testfile-run-notes");
    merge(&backend, 1, "INPUT_ARTIFACT-PREFIX=testfile-run-test-", 0);
}

#[test]
fn merged_shards_carry_timings_that_balance_the_next_run() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - { name: a, command: echo }
            - { name: b, command: echo }
            - { name: c, command: echo }
            - { name: d, command: echo }
        ",
    );
    let shard = |backend: &Backend, index: usize, inputs: &str| {
        let step = Step::new(&project, backend).leg(&format!(r#"{{"n": {index}}}"#), index, 2);
        step.input("shard", "auto").envs(inputs).exits(0);
        project.last_run()
    };
    // Dealt in turn, the first shard has both slow tests.
    let backend = Backend::start();
    for (index, ms) in [(0, 60_000), (1, 1000)] {
        let mut run = shard(&backend, index, "INPUT_UPLOAD-RUN=false");
        run.record["durationMs"] = (2 * ms).into();
        run.record["tests"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(|test| test["durationMs"] = ms.into());
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file("run.yaml", zip::write::SimpleFileOptions::default()).unwrap();
        serde_json::to_writer(&mut zip, &run.record).unwrap();
        backend.add(&format!("testfile-run-{index}"), zip.finish().unwrap().into_inner());
    }
    let seen = merge(&backend, 1, "", 0);
    assert!(
        seen.summary.contains("took 2m0s") && seen.summary.contains("save about 59.0s"),
        "{}",
        seen.summary
    );
    merged(&backend, &project);
    let balanced = shard(&Backend::start(), 0, "INPUT_TIMINGS=merged/timings.json");
    assert_eq!(balanced.paths(), ["all", "all/a", "all/b"]);
}

#[test]
fn a_job_that_downloads_for_itself_can_merge_again_beside_its_old_artifact() {
    let backend = Backend::start();
    let merge_by_hand = |exit_code: i32| {
        let project = Project::empty();
        let seen = Step::new(&project, &backend).input("command", "install").exits(0);
        assert!(seen.commands.is_empty() && !project.has(".testfile"));
        for name in backend.names() {
            let mut zip = zip::ZipArchive::new(std::io::Cursor::new(backend.zip(&name))).unwrap();
            zip.extract(project.path("downloaded").join(name)).unwrap();
        }
        let script = r#""$TESTFILE" merge downloaded/testfile-run-* --dir . >&2 || echo failed; cd .testfile/runs; ls -d *-merged"#;
        let printed = project.sh(script);
        assert_eq!(printed.starts_with("failed"), exit_code == 1);
        // With a pattern, upload-artifact keeps the folder in the zip.
        let id = printed.lines().last().unwrap();
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file(format!("{id}/run.yaml"), zip::write::SimpleFileOptions::default()).unwrap();
        serde_json::to_writer(&mut zip, &project.run(id).record).unwrap();
        backend.add("testfile-run-merged", zip.finish().unwrap().into_inner());
    };
    (0..3).for_each(|index| drop(leg(&backend, index, 1, index == 2)));
    merge_by_hand(1);
    leg(&backend, 2, 2, false);
    merge_by_hand(0);
}
