//! A merge or attestation covers every leg, and only the bytes that were tested.

use super::{IMAGE, Release, SUITE};
use crate::harness::Project;
use crate::merge::leg;
use crate::packed::{Files, below, run_files, tar, tgz, zip};

const COMMIT_ALL: &str =
    "echo bundle.json > .gitignore; git init -q; git add .; git commit -qm one";

fn create_failed_leg() -> Files {
    let mut files = run_files("failed");
    let record = String::from_utf8(files["run.yaml"].clone()).unwrap();
    files.insert(
        "run.yaml".to_owned(),
        record.replace("passed", "failed").replace("unit,", "e2e,").into(),
    );
    files
}

/// A project whose directory `legs` holds a passed run and `files`, and the same as `legs.zip`.
fn create_download(mut files: Files) -> Project {
    let project = Project::empty();
    files.extend(below("good", run_files("good")));
    for (name, content) in &files {
        project.write(&format!("legs/{name}"), content);
    }
    project.write("legs.zip", zip(&files));
    project
}

#[test]
fn a_failed_leg_is_merged_or_named_wherever_it_is() {
    let create_file = |name: &str, content: Vec<u8>| Files::from([(name.to_owned(), content)]);
    let failed = create_failed_leg();
    for (files, expected) in [
        (below("1/2/3/4/5/6", failed.clone()), "from 2 legs"),
        (create_file("linux.tgz", tgz(&failed)), "from 2 legs"),
        (create_file("20270309-081502-3fa1c90e/linux.tgz", tgz(&failed)), "from 2 legs"),
        (create_file("linux.tar", tar(&failed)), "linux.tar` may hold a run"),
        (create_file("linux.zip.part", vec![]), "linux.zip.part` may hold a run"),
        (
            create_file("20270309-081502-3fa1c90e/junit.xml", vec![]),
            "3fa1c90e` has no readable run.yaml",
        ),
        (create_file("linux/tests/unit-1.log", vec![]), "linux` has no readable run.yaml"),
    ] {
        let project = create_download(files);
        for source in ["legs", "legs.zip"] {
            project.testfile(&["merge", source]).failure().says(expected);
        }
    }
}

#[cfg(unix)]
#[test]
fn merge_follows_symlinks_and_names_a_dangling_one() {
    let project = create_download(Files::new());
    project.add_run("failed", &create_failed_leg());
    project.sh("ln -s ../.testfile/runs/failed legs/linux; ln -s . legs/cycle");
    project.testfile(&["merge", "legs"]).failure().says("from 2 legs");

    project.sh("ln -s absent legs/macos");
    project.testfile(&["merge", "legs"]).failure().says("cannot read `legs/macos`");
}

#[test]
fn shards_need_the_same_subject_digest() {
    let project = Project::new(SUITE);
    let first = leg(&project, &["--shard", "1/2", "--subject", IMAGE], 0);
    let merge_with = |flags: &[&str]| {
        let second = leg(&project, &[&["--shard", "2/2"], flags].concat(), 0);
        project.testfile(&["merge", &first, &second])
    };

    merge_with(&["--subject", &IMAGE.replace("11", "22")]).failure().says("different subjects");
    merge_with(&[]).failure().says("different subjects");
    merge_with(&["--subject", &IMAGE.replace("shop", "mirror")]).success();
    project.testfile(&["attest", "-o", "predicate.json"]).success();
}

#[test]
fn differing_work_trees_are_refused_for_shards_and_a_warning_for_variants() {
    let project = Project::new(SUITE);
    let run_leg = |flag, value| leg(&project, &[flag, value], 0);
    let merge_pair = |first: &str, second: &str| project.testfile(&["merge", first, second]);
    let without_commit = run_leg("--variant", "os=c");
    project.sh(COMMIT_ALL);
    let (clean_shard, clean_variant) = (run_leg("--shard", "1/2"), run_leg("--variant", "os=a"));
    merge_pair(&clean_shard, &run_leg("--shard", "2/2")).success().never_says("may have tested");
    project.sh("rm .gitignore; git add -A");
    let modified_shard = run_leg("--shard", "2/2");

    merge_pair(&clean_shard, &modified_shard).failure().says("different work trees");
    merge_pair(&run_leg("--shard", "1/2"), &modified_shard).success().says("modified on every leg");
    merge_pair(&clean_variant, &run_leg("--variant", "os=b")).success().says("modified on os=b");
    merge_pair(&clean_variant, &without_commit).success().says("no commit is recorded for os=c");
}

#[test]
fn a_subject_that_a_test_changes_cannot_be_attested() {
    for (subject, command, change) in [
        ("app", "echo two > app", Some("the file is now app@sha256:")),
        ("app", "rm app", Some("cannot read app")),
        ("app", "touch app", None),
        ("HEAD", "echo two > app", Some("the tracked file app differs")),
        (
            "HEAD",
            "git -c user.name=a -c user.email=a@b.test commit -qm two --allow-empty",
            Some("HEAD moved"),
        ),
        ("HEAD", "touch app coverage.txt", None),
    ] {
        let project = Project::new(&format!("test: {{name: a, command: '{command}'}}"));
        project.write("app", "one").sh(COMMIT_ALL);
        let output = project.start(&["--subject", subject]).success();
        let attest = project.testfile(&["attest", "-o", "bundle.json"]);
        if let Some(change) = change {
            output.says("cannot be attested").says(change);
            attest.failure().says("subject changed during the run").says(change);
        } else {
            output.never_says("cannot be attested");
            attest.success();
        }
    }
}

#[test]
fn a_change_in_the_private_copy_of_one_shard_makes_the_merge_unattestable() {
    let project = Project::empty();
    let testfile = SUITE.replace("cart, command: exit 0", "cart, command: echo two > app");
    project.write_testfile("shop/Testfile", &testfile).write("shop/app", "one");
    project.write("README", "").write("results/.gitignore", "*").sh(COMMIT_ALL);
    let run_task = |name: &str, arguments: &[&str]| {
        (project.testfile(&["ci"]).args(arguments).args(&["shop"]))
            .envs("TEKTON_RESULTS=results; TEKTON_PIPELINE_RUN=release-1")
            .env("TEKTON_TASK_RUN", name)
            .success()
    };

    run_task("1", &["--shard", "1/2", "--subject", "HEAD"]).never_says("cannot be attested");
    run_task("2", &["--shard", "2/2", "--subject", "HEAD"]).says("shop/app differs");
    run_task("merge", &["merge"]).says("subject changed during the run");
}

#[test]
fn verify_prints_the_legs_that_a_filter_narrowed() {
    let release = Release::new(SUITE);
    let run_leg =
        |flags: &[&str]| leg(&release.project, &[flags, &["--subject", IMAGE]].concat(), 0);
    let legs = [
        run_leg(&["--variant", "os=linux", "--shard", "1/2"]),
        run_leg(&["--variant", "os=linux", "--shard", "2/2"]),
        run_leg(&["--variant", "os=windows", "-n", "unit"]),
    ];

    release.attest_with_defaults(&[&release.merge(&legs, 0)]).success();
    let output = release.verify_with_defaults(&[]).success();
    output.says("narrowed: os=windows selected 1 of 3 tests\n").never_says("os=linux");
}

#[test]
fn retention_keeps_a_run_with_a_subject() {
    let project = Project::new(SUITE);
    let ids = [(); 2].map(|()| leg(&project, &["--subject", IMAGE], 0));
    // The claim as the last release wrote it.
    let claim = format!(".testfile/claims/{}", ids[0]);
    project.write(&claim, project.read(&claim).replace("\"has_subject\":true,", ""));

    for _ in 0..3 {
        project.start(&[]).env("TESTFILE_KEEP_RUNS", "1").success();
    }
    let remaining = project.run_ids();
    assert!(remaining.len() == 3 && ids.iter().all(|id| remaining.contains(id)), "{remaining:?}");
}
