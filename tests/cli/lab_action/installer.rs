//! `scripts/install.sh`, and the templates that start with it.

use std::collections::HashMap;

use super::{release_of, source, wrapper};
use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Project, read_yaml};

/// The latest release is good, v0.0.1 has been tampered with, and there is no other.
fn releases() -> FakeServer {
    let ([sums, binary], [_, other]) = (release_of(&wrapper()), release_of("#!/bin/sh\ntouch ran"));
    let script = ("install.sh".to_owned(), std::fs::read(source("scripts/install.sh")).unwrap());
    let files = [
        ("latest/download", sums.clone()),
        ("latest/download", binary),
        ("download/v0.0.1", sums),
        ("download/v0.0.1", other),
        ("raw", script),
    ];
    let files: HashMap<_, _> =
        files.map(|(directory, (name, body))| (format!("/{directory}/{name}"), body)).into();
    FakeServer::start(move |request| {
        files.get(&request.path).map_or(Reply::new(404, ""), |body| Reply::new(200, body.clone()))
    })
}

#[test]
#[ignore = "needs curl"]
fn only_a_release_with_the_right_checksum_is_installed() {
    let (home, releases) = (Project::empty(), releases());
    let install = |version| {
        let call = home.program("sh").args(&[source("scripts/install.sh")]).env("HOME", &home.root);
        call.env("TESTFILE_RELEASES", &releases.url).env("TESTFILE_VERSION", version)
    };
    install("").success().says(concat!("installed testfile ", env!("CARGO_PKG_VERSION")));
    install("0.0.1").failure().says("not the published one");
    install("v9").failure().says("cannot download");
    assert_eq!(home.sh("ls -A .local/bin"), "testfile\n");
    assert!(home.read(".local/bin/testfile") == wrapper() && !home.has("ran"));
}

#[test]
#[ignore = "needs curl"]
fn the_gitlab_template_tests_what_a_merge_request_changed_in_a_shallow_clone() {
    let (project, releases) = (Project::empty(), releases());
    project.write_testfile(
        "origin/Testfile",
        "test: { name: all, parallel: [{ name: a, command: ls, inputs: [a] }, { name: b, command: ls, inputs: [b] }] }",
    );
    project.sh("cd origin; git init -qb main; touch a b; git add .; git commit -qm one
         git switch -qc fix; echo 1 >b; git commit -qam two; echo 2 >b; git commit -qam three
         git clone -q --depth 1 --single-branch \"file://$PWD\" ../clone");
    let template = read_yaml(&source("workflows/testfile.gitlab-ci.yml"));
    let lines = template[".testfile"]["script"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap());
    project
        .program("sh")
        .args(&["-ec", &["cd clone"].into_iter().chain(lines).collect::<Vec<_>>().join("\n")])
        .env("TMPDIR", &project.root)
        .env("TESTFILE_RELEASES", &releases.url)
        .env("TESTFILE_INSTALLER", format!("{}/raw/install.sh", releases.url))
        .envs("GITLAB_CI=true; TESTFILE_CHANGED=True; CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main")
        .success();
    let report = project.read("clone/junit.xml");
    assert!(report.contains(r#"tests="1""#) && report.contains(r#"name="b""#), "{report}");
}
