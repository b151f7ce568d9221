//! Run ids, and what happens when two different runs have the same one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Call, Project};
use crate::merge::{leg, merge};
use crate::packed::{Files, below, run_files, tgz};

/// A failed run with the given id.
pub fn create_other_run(id: &str) -> Files {
    let mut files = run_files(id);
    let record = String::from_utf8_lossy(&files["run.yaml"]).replace("passed", "failed");
    files.insert("run.yaml".to_owned(), record.into_bytes());
    files
}

fn create_project_with_run(files: &Files) -> Project {
    let project = Project::empty();
    project.add_run("one", files);
    project
}

#[test]
fn ids_have_eight_hex_digits() {
    let project = Project::new("test: {command: 'true'}");
    let id = leg(&project, &[], 0);
    let merged_id = merge(&project, &[&id], 0).1.id().to_owned();
    for digits in [&id[16..], merged_id[16..].strip_suffix("-merged").unwrap()] {
        assert_eq!(hex::decode(digits).unwrap().len(), 4, "{digits}");
    }
}

#[test]
fn import_refuses_a_different_run_with_the_same_id_and_imports_nothing() {
    let project = create_project_with_run(&run_files("one"));
    let import = |runs: &[(&str, Files)]| {
        let files = runs.iter().flat_map(|(name, files)| below(name, files.clone())).collect();
        project.write("runs.tgz", tgz(&files)).testfile(&["archive", "import", "runs.tgz"])
    };

    let output = import(&[("a", run_files("new")), ("b", create_other_run("one"))]).failure();
    output.says("a different run with the id one");
    let output = import(&[("a", run_files("new")), ("b", create_other_run("new"))]).failure();
    output.says("different runs with the id new");

    assert_eq!(project.run_ids(), ["one"]);
    assert!(project.files_of_run("one") == run_files("one"));
    let mut annotated = run_files("one");
    annotated.get_mut("run.yaml").unwrap().extend(b"analysis: {text: known}\n");
    import(&[("a", annotated)]).success().says("skipped one");
}

#[test]
fn a_directory_without_a_record_does_not_block_an_import() {
    let project = Project::empty();
    project.write(".testfile/runs/one/tests/unit.log", "left by an interrupted deletion");
    project.write("run.tgz", tgz(&run_files("one")));

    project.testfile(&["archive", "import", "run.tgz"]).success().says("imported one");

    assert!(project.files_of_run("one") == run_files("one"));
}

#[cfg(unix)]
#[test]
fn a_killed_prune_leaves_each_run_whole_or_gone() {
    let mut files = run_files("one");
    files.extend((0..2000).map(|index| (format!("tests/{index}.log"), Vec::new())));
    let project = create_project_with_run(&files);

    let mut prune = project.testfile(&["prune", "--keep", "0"]).spawn();
    while project.has(".testfile/runs/one/run.yaml") {
        assert!(prune.child().try_wait().unwrap().is_none_or(|status| status.success()));
    }
    drop(prune);

    assert!(project.run_ids().is_empty());
    project.testfile(&["prune", "--keep", "0"]).success();
    assert_eq!(std::fs::read_dir(project.path(".testfile/trash")).unwrap().count(), 0);
}

#[derive(Clone, Copy, PartialEq)]
enum Behavior {
    /// Another client's upload completes between our read and our write.
    MissesFirstRead,
    IgnoresPrecondition,
    RejectsPrecondition,
    DeniesReads,
}

type Objects = Arc<Mutex<HashMap<String, Vec<u8>>>>;

fn start_bucket(behavior: Behavior) -> (FakeServer, Objects) {
    let (objects, read_count) = (Objects::default(), Mutex::new(0));
    let stored = objects.clone();
    let server = FakeServer::start(move |request| {
        let (mut stored, mut read_count) = (stored.lock().unwrap(), read_count.lock().unwrap());
        if request.method == "GET" {
            *read_count += 1;
            let is_missed = behavior == Behavior::MissesFirstRead && *read_count == 1;
            return match stored.get(&request.path).filter(|_| !is_missed) {
                _ if behavior == Behavior::DeniesReads => Reply::new(403, ""),
                Some(object) => Reply::new(200, object.clone()),
                None => Reply::new(404, ""),
            };
        }
        if request.header("if-none-match") == Some("*") {
            if behavior == Behavior::RejectsPrecondition {
                return Reply::new(501, "");
            }
            if behavior != Behavior::IgnoresPrecondition && stored.contains_key(&request.path) {
                return Reply::new(412, "");
            }
        }
        stored.insert(request.path.clone(), request.body.clone());
        Reply::new(200, "").header("etag", "\"1\"")
    });
    (server, objects)
}

fn call_s3(project: &Project, server: &FakeServer, command: &str) -> Call {
    crate::s3::s3(project, &server.url, &[command, "s3://bucket", "--run", "one"])
        .envs("AWS_ACCESS_KEY_ID=key; AWS_SECRET_ACCESS_KEY=secret; AWS_REGION=us-east-1")
}

#[test]
fn push_and_pull_accept_the_same_run_and_refuse_a_different_one() {
    for behavior in [Behavior::IgnoresPrecondition, Behavior::RejectsPrecondition] {
        let (server, objects) = start_bucket(behavior);
        let first = create_project_with_run(&run_files("one"));
        let second = create_project_with_run(&create_other_run("one"));
        call_s3(&first, &server, "push").success();
        let stored = objects.lock().unwrap().clone();

        call_s3(&first, &server, "push").success();
        call_s3(&first, &server, "pull").success().says("skipped one");
        call_s3(&second, &server, "push").failure().says("a different run with the id one");
        call_s3(&second, &server, "pull").failure().says("a different run with the id one");

        assert!(*objects.lock().unwrap() == stored);
        assert!(second.files_of_run("one") == create_other_run("one"));
    }
}

#[test]
fn a_push_that_cannot_see_the_stored_run_does_not_replace_it() {
    for (behavior, files, exit_code, message) in [
        (Behavior::MissesFirstRead, run_files("one"), 0, "pushed one"),
        (Behavior::MissesFirstRead, create_other_run("one"), 1, "a different run"),
        (Behavior::DeniesReads, create_other_run("one"), 1, "s3:GetObject"),
    ] {
        let (server, objects) = start_bucket(behavior);
        let archive = tgz(&below("one", run_files("one")));
        objects.lock().unwrap().insert("/bucket/one.tgz".to_owned(), archive.clone());

        call_s3(&create_project_with_run(&files), &server, "push").exits(exit_code).says(message);

        assert!(objects.lock().unwrap()["/bucket/one.tgz"] == archive);
    }
}
