//! No output flag replaces a file that is not an earlier output of the same kind.

use std::collections::BTreeSet;
use std::fs;

use crate::compatibility::{create_project_with_history, get_fixture_path};
use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Call, Project};

const REFUSAL: &str = "refusing to replace";

/// The arguments up to the file name, and the fixture that the last release wrote with them.
/// Commands with the same number write the same kind of output.
const LOCAL_COMMANDS: &[(u8, &str, Option<&str>)] = &[
    (0, "start --reporter junit --output", Some("outputs/junit.xml")),
    (0, "ci --reporter junit --output", Some("outputs/junit.xml")),
    (1, "start --reporter json --output", Some("outputs/record.json")),
    (1, "inspect run --json", Some("outputs/record.json")),
    (2, "inspect --json", Some("outputs/inspect.json")),
    (3, "validate --json", Some("outputs/validate.json")),
    (4, "doctor --json", None),
    (5, "tags --json", Some("outputs/tags.json")),
    (6, "changes --changed-since HEAD --json", None),
    (7, "timings -o", Some("outputs/timings.json")),
    (8, "runs --json", Some("outputs/runs.json")),
    (8, "runs --flaky --json", Some("outputs/flaky.json")),
    (9, "explain --json", Some("outputs/explain.json")),
    (10, "diff 20270108-143123 20270108-143124 --json", Some("outputs/diff.json")),
    (11, "repro 20270108-143124 all/unit --json", Some("outputs/repro.json")),
    (12, "report -o", Some("outputs/report-head.html")),
    (13, "archive pack -o", Some("archives/merged.tgz")),
    (13, "archive pack --output", Some("archives/failed.zip")),
    (14, "attest 20270108-143123 -o", Some("outputs/predicate.json")),
    (14, "attest 20270108-143123 --output", Some("bundles/whole.json")),
];
const REMOTE_COMMANDS: [&str; 3] = ["s3 list s3://bucket", "github list a/b", "gitlab list a/b"];

fn create_project() -> Project {
    let project = create_project_with_history();
    project.sh("git init -q; git add .; git commit -qm one");
    project
}

fn write_output(project: &Project, command: &str, file: &str) -> Call {
    project.testfile(&command.split(' ').chain([file]).collect::<Vec<_>>())
}

#[test]
fn every_output_flag_is_listed_here() {
    let reference = Project::empty().testfile(&["__reference"]).success().stdout;
    let is_output_flag = |line: &str| line.contains("--json [<") || line.contains("--output <");
    let sections = reference.split("# testfile ").skip(1);
    let commands = sections.filter(|section| section.lines().any(is_output_flag));
    let mut commands: BTreeSet<_> = commands.filter_map(|section| section.lines().next()).collect();
    assert!(commands.len() > 15, "{commands:?}");

    let listed = LOCAL_COMMANDS.iter().map(|(_, command, _)| *command).chain(REMOTE_COMMANDS);
    for arguments in listed.chain(["ci merge ", "ci upload "]) {
        commands.retain(|command| !arguments.starts_with(&format!("{command} ")));
    }

    assert!(commands.is_empty(), "{commands:?}");
}

#[test]
fn a_file_of_the_user_is_kept_and_no_test_runs() {
    let project = create_project();
    project.write("package.json", r#"{"name": "shop", "tests": {}, "path": ".", "runs": []}"#);
    project.write("pom.xml", "<?xml version=\"1.0\"?>\n<project><testsuites/></project>");
    project.write("index.html", "<!doctype html>\n<html lang=\"en\">");
    project.sh("echo 'on: push' > specs/run.yaml; tar czf specs.tgz specs");
    let run_ids = project.run_ids();

    for file in ["Testfile", "package.json", "pom.xml", "index.html", "specs.tgz"] {
        let expected = fs::read(project.path(file)).unwrap();
        for (_, command, _) in LOCAL_COMMANDS {
            write_output(&project, command, file).failure().says(&format!("{REFUSAL} {file}"));
            assert_eq!(fs::read(project.path(file)).unwrap(), expected, "{command} {file}");
        }
    }
    write_output(&project, "ci merge --reporter junit --output", "Testfile")
        .failure()
        .says(REFUSAL);
    let call = project.testfile(&["ci"]).envs("TESTFILE_REPORTER=json; TESTFILE_OUTPUT=Testfile");
    call.failure().says(REFUSAL);

    assert_eq!(project.run_ids(), run_ids);
}

#[test]
fn an_empty_file_and_an_earlier_output_of_the_same_kind_are_replaced() {
    let project = create_project();

    for (index, (_, command, fixture)) in LOCAL_COMMANDS.iter().enumerate() {
        let file = &format!("output-{index}");
        write_output(project.write(file, ""), command, file).success();
        assert!(project.path(file).metadata().unwrap().len() > 0, "{command}");
        write_output(&project, command, file).success();
        if let Some(fixture) = fixture {
            let earlier = fs::read(get_fixture_path(fixture)).unwrap();
            write_output(project.write("earlier", earlier), command, "earlier").success();
        }
    }

    for (index, (kind, ..)) in LOCAL_COMMANDS.iter().enumerate() {
        for (_, command, _) in LOCAL_COMMANDS.iter().filter(|(other, ..)| other != kind) {
            write_output(&project, command, &format!("output-{index}")).failure().says(REFUSAL);
        }
    }
    project.write("truncated.json", &project.read("output-10")[..100]);
    write_output(&project, "runs --json", "truncated.json").success();
}

#[test]
fn default_file_names_are_checked_too() {
    let project = create_project();

    for (command, file) in [
        (&["report"][..], "report.html"),
        (&["archive", "pack", "--run", "20270108-143124"], "testfile-run-20270108-143124-701f.tgz"),
    ] {
        project.write(file, "notes").testfile(command).failure().says(REFUSAL);
        assert_eq!(project.read(file), "notes");
    }
}

#[test]
fn a_file_that_a_test_created_is_kept() {
    let project = Project::new("test: {name: t, command: echo notes > out}");

    project.start(&["--reporter", "json", "--output", "out"]).failure().says(REFUSAL);

    assert_eq!(project.read("out"), "notes\n");
}

#[test]
fn remote_listings_are_checked_before_any_request() {
    let project = Project::new("test: {command: exit 0}");
    let server = FakeServer::start(|request| match request.path.as_str() {
        "/bucket" => Reply::new(200, "<ListBucketResult></ListBucketResult>"),
        path if path.starts_with("/repos/") => {
            Reply::new(200, r#"{"workflow_runs": [], "artifacts": []}"#)
        }
        _ => Reply::new(200, "[]"),
    });
    let list_into = |command: &str, file| {
        write_output(&project, &format!("{command} --json"), file)
            .envs("AWS_ACCESS_KEY_ID=key; AWS_SECRET_ACCESS_KEY=secret; AWS_REGION=eu-west-3")
            .envs("AWS_EC2_METADATA_DISABLED=true; GITHUB_TOKEN=token; GITLAB_TOKEN=token")
            .env("AWS_ENDPOINT_URL", &server.url)
            .env("GITHUB_API_URL", &server.url)
            .env("HOME", &project.root)
    };

    for command in REMOTE_COMMANDS {
        let host = command.starts_with("gitlab").then(|| format!(" --host {}", server.url));
        let command = &format!("{command}{}", host.unwrap_or_default());
        list_into(command, "Testfile").failure().says(REFUSAL);
        assert!(server.take_requests().is_empty());

        project.write("listing.json", "");
        list_into(command, "listing.json").success();
        list_into(command, "listing.json").success();
        assert!(!server.take_requests().is_empty());
    }
}

#[cfg(unix)]
#[test]
fn devices_and_pipes_are_written_and_a_symlink_is_judged_by_its_target() {
    let project = create_project();
    project.sh("ln -s Testfile link; echo first > log");

    for (_, command, _) in LOCAL_COMMANDS {
        write_output(&project, command, "link").failure().says(REFUSAL);
    }
    for command in ["validate --json", "timings -o", "start --reporter json --output"] {
        write_output(&project, command, "/dev/stdout").success().says("{\n");
        write_output(&project, command, "/dev/null").success();
    }
    project.sh(r#""$TESTFILE" validate --json /dev/stdout >> log"#);
    assert!(project.read("log").starts_with("first\n{\n"));
}

#[test]
fn no_output_flag_writes_inside_a_stored_run() {
    let project = create_project();
    let run_directory = format!(".testfile/runs/{}", project.run_ids()[0]);
    let mut files =
        vec![format!("{run_directory}/junit.xml"), format!("absent/../{run_directory}/new/output")];
    if cfg!(unix) {
        project.sh(&format!("ln -s {run_directory} link; ln -s link/new dangling"));
        files.extend(["link/junit.xml", "dangling"].map(str::to_owned));
    }
    let expected = crate::packed::files_in(&project.path(".testfile/runs"));

    for (_, command, _) in LOCAL_COMMANDS {
        for file in &files {
            write_output(&project, command, file).failure().says("inside a stored run");
        }
    }
    assert_eq!(crate::packed::files_in(&project.path(".testfile/runs")), expected);
}
