//! `s3` against a real server: `AWS_ENDPOINT_URL`, the two AWS keys and `LAB_S3_BUCKET` name it.

use std::fs;

use serde_json::json;

use crate::harness::{Call, Project};
use crate::identity::create_other_run;
use crate::packed::{below, run_files, tgz};

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

/// A prefix that no other test uses.
struct Place(String);

impl Place {
    fn new() -> Self {
        Self(format!("{}/team {:x}+é", setting("LAB_S3_BUCKET"), fastrand::u64(..)))
    }

    fn call(&self, project: &Project, command: &str) -> Call {
        let url = format!("s3://{}/", self.0);
        let call = crate::s3::s3(project, &setting("AWS_ENDPOINT_URL"), &[command, &url]);
        let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
        keys.iter().fold(call, |call, name| call.env(name, setting(name)))
    }

    /// Another client than ours. `name` may hold one of curl's ranges.
    fn curl(&self, project: &Project, name: &str, flags: &[&str]) -> String {
        let path = self.0.replace(' ', "%20").replace('+', "%2B").replace('é', "%C3%A9");
        curl(project, &format!("{path}/{name}"), flags)
    }
}

fn curl(project: &Project, path: &str, flags: &[&str]) -> String {
    let user = format!("{}:{}", setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"));
    (project.program("curl"))
        .args(&["-sS", "--fail-with-body", "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &user])
        .args(&["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"])
        .args(flags)
        .args(&[format!("{}/{path}", setting("AWS_ENDPOINT_URL"))])
        .success()
        .stdout
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    noise
}

#[test]
#[ignore = "needs an S3 server"]
fn a_run_goes_from_a_laptop_to_another_directory_byte_for_byte() {
    // The larger one goes up in several parts.
    for bytes in [100, 12 << 20] {
        let (place, other) = (Place::new(), Project::empty());
        let laptop = Project::new("test: {name: unit, command: echo hello, artifacts: [noise]}");
        laptop.write("noise", noise(bytes)).start(&[]).success();
        let id = laptop.last_run().id().to_owned();

        place.call(&laptop, "push").success().says(&format!("to s3://{}/{id}.tgz", place.0));
        place.call(&other, "pull").success().says(&format!("imported {id}"));

        assert!(other.files_of_run(&id) == laptop.files_of_run(&id));
        place.call(&other, "pull").success().says(&format!("skipped {id}"));
        place.curl(&laptop, &format!("{id}.tgz"), &["-o", "stored.tgz"]);
        laptop.testfile(&["archive", "pack", "-o", "packed.tgz"]).success();
        assert!(
            fs::read(laptop.path("stored.tgz")).unwrap()
                == fs::read(laptop.path("packed.tgz")).unwrap()
        );
    }
}

#[test]
#[ignore = "needs an S3 server"]
fn of_concurrent_pushes_with_one_id_exactly_one_succeeds() {
    // The larger one is a multipart upload.
    for bytes in [100, 6 << 20] {
        let (place, projects) = (Place::new(), [Project::empty(), Project::empty()]);
        for (project, mut files) in projects.iter().zip([run_files("one"), create_other_run("one")])
        {
            files.insert("noise".to_owned(), noise(bytes));
            project.add_run("one", &files);
        }

        let pushes = projects.each_ref().map(|project| place.call(project, "push").spawn());
        let succeeded = pushes.map(|mut push| push.child().wait().unwrap().success());

        assert_ne!(succeeded[0], succeeded[1]);
        let (winner, loser) =
            (&projects[usize::from(succeeded[1])], &projects[usize::from(succeeded[0])]);
        place.call(winner, "push").success();
        place.call(winner, "pull").success().says("skipped one");
        place.call(loser, "push").failure().says("a different run with the id one");
        place.call(loser, "pull").failure().says("a different run with the id one");
    }
}

#[test]
#[ignore = "needs an S3 server"]
fn pull_takes_the_newest_some_one_or_all() {
    let (place, laptop, other) = (Place::new(), Project::empty(), Project::empty());
    place.call(&other, "pull").failure().says("there are no runs in s3://");
    for id in ["r1", "r2", "r3", "r4", "r5"] {
        laptop.add_run(id, &run_files(id));
        place.call(&laptop, "push").args(&["--run", id]).success();
    }
    let pull = |flags: &[&str]| {
        place.call(&other, "pull").args(flags).success();
        other.run_ids().concat()
    };

    assert_eq!(pull(&[]), "r5");
    assert_eq!(pull(&["--latest", "2"]), "r4r5");
    assert_eq!(pull(&["--run", "r1"]), "r1r4r5");
    assert_eq!(pull(&["--all"]), "r1r2r3r4r5");
    place.call(&other, "pull").args(&["--run", "r"]).failure().says("r.tgz").says("NoSuchKey");
    place.call(&other, "pull").args(&["--run", "../r1"]).failure().says("not a plain folder name");
}

#[test]
#[ignore = "needs an S3 server"]
fn list_pages_to_the_end_and_shows_only_packed_runs() {
    let (place, project) = (Place::new(), Project::empty());
    for name in ["[0001-1003].tgz", "notes.txt", "below/9999.tgz"] {
        place.curl(&project, name, &["-X", "PUT", "--data-binary", "x"]);
    }

    let listing = place.call(&project, "list").args(&["--json"]).success().json();

    let names: Vec<_> = (1..=1003).rev().map(|number| format!("{number:04}.tgz")).collect();
    assert_eq!(listing, json!({"prefix": format!("s3://{}/", place.0), "archives": names}));
    assert_eq!(place.call(&project, "list").success().stdout, names.join("\n") + "\n");
}

#[test]
#[ignore = "needs an S3 server"]
fn a_bad_object_is_named_and_the_others_still_arrive() {
    let (place, project) = (Place::new(), Project::empty());
    let good = tgz(&below("good", run_files("good")));
    for (name, content) in [("good", &good[..]), ("cut", &good[..200]), ("none", &tgz(&[].into()))]
    {
        project.write("upload", content);
        place.curl(&project, &format!("{name}.tgz"), &["-T", "upload"]);
    }

    (place.call(&project, "pull").args(&["--all"]).failure())
        .says("cut.tgz: ")
        .says("it is damaged or cut short")
        .says("none.tgz: it holds no run");

    assert_eq!((project.run_ids(), project.staged()), (vec!["good".to_owned()], 0));
}

#[test]
#[ignore = "needs an S3 server"]
fn refusals_give_the_servers_reason() {
    let project = Project::empty();
    project.add_run("one", &run_files("one"));

    for command in ["push", "pull", "list"] {
        let wrong_key =
            Place::new().call(&project, command).env("AWS_SECRET_ACCESS_KEY", "mistyped");
        wrong_key.failure().says("SignatureDoesNotMatch").never_says("mistyped");
        Place("absent/ci".to_owned()).call(&project, command).failure().says("NoSuchBucket");
    }
}

#[cfg(unix)]
#[test]
#[ignore = "needs an S3 server"]
fn a_push_that_fails_midway_leaves_no_object_and_no_parts() {
    let (place, project) = (Place::new(), Project::empty());
    project.add_run("midway", &run_files("midway"));
    project.write(".testfile/runs/midway/a", noise(12 << 20)).sh("ln -s a .testfile/runs/midway/z");

    place.call(&project, "push").failure().says("it is a link");

    assert_eq!(place.call(&project, "list").success().stdout, "");
    let unfinished = curl(&project, &format!("{}?uploads=", setting("LAB_S3_BUCKET")), &[]);
    assert!(unfinished.contains("ListMultipartUploadsResult") && !unfinished.contains("midway"));
}
