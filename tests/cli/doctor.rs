//! `testfile doctor`. Every engine here is a script, so no real one is asked.

use std::net::TcpListener;

use serde_json::Value;

use crate::harness::{Call, Project};

/// `name=status` for the rows that are about the suite.
#[track_caller]
fn rows(call: Call, exit_code: i32) -> Vec<String> {
    let report = call.args(&["doctor", "--json"]).exits(exit_code).json();
    let row = |check: &Value| {
        format!("{}={}", check["name"].as_str().unwrap(), check["status"].as_str().unwrap())
    };
    report["checks"].as_array().unwrap().iter().map(row).collect()
}

/// The status of the command `nosuch`, if it has a row. A `fail` must come with a run that fails.
#[track_caller]
fn verdict(test: &str) -> Option<String> {
    let project = Project::new(test);
    let output = project.testfile(&["doctor", "--json"]).0.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.success(), report["status"] != "fail");
    if report["status"] == "fail" {
        project.start(&[]).failure();
    }
    let is_it = |check: &&Value| check["name"].as_str().unwrap().ends_with("nosuch)");
    let row = report["checks"].as_array().unwrap().iter().find(is_it)?;
    row["status"].as_str().map(str::to_owned)
}

#[test]
fn a_healthy_project_has_the_rows_in_order() {
    let project = Project::new(
        "test: { name: t, command: 'A=1 grep x Testfile 2>&1 | (sort; echo \"a;b\")' }",
    );
    project.sh("git init -q");
    let expected = "Testfile=ok, git=ok, shell (sh)=ok, command (grep)=ok, command (sort)=ok, \
                    container engine=ok, ports=ok, .testfile/=ok";
    assert_eq!(rows(project.testfile(&[]), 0).join(", "), expected);
    assert_eq!(project.read(".testfile/.gitignore"), "*\n");
    project.testfile(&["doctor"]).success().says("ok    command (grep): ");
}

#[test]
fn a_missing_or_invalid_testfile_is_a_warning() {
    let expected = ["Testfile=warn", "git=ok", "git repository=warn", ".testfile/=ok"];
    for project in [Project::empty(), Project::new("tset: {}")] {
        let call =
            project.testfile(&[]).env("GIT_CEILING_DIRECTORIES", project.root.parent().unwrap());
        assert_eq!(rows(call, 0), expected);
    }
}

#[test]
fn a_missing_command_fails_only_where_its_line_is_sure_to() {
    for (expected, lines) in [
        (
            Some("fail"),
            &["nosuch", "A=1 nosuch 2>&1", "./nosuch", "echo a && nosuch && ls", "ls | nosuch"][..],
        ),
        (
            Some("warn"),
            &[
                "nosuch || true",
                "true || nosuch",
                "nosuch; true",
                "nosuch | cat",
                "nosuch &",
                "mkdir a && nosuch",
                "cd sub && ./nosuch",
                "PATH=bin nosuch",
                "echo : >nosuch && ./nosuch",
                "if false; then :; nosuch; fi",
                "nosuch() { :; }; nosuch",
                "cat <<E\nnosuch\nE",
            ],
        ),
        (
            None,
            &[
                "echo 'a; nosuch'",
                "echo \"a | nosuch\"",
                "true # ; nosuch",
                "echo a\\; nosuch",
                "echo ${{ env.X || nosuch }}",
            ],
        ),
    ] {
        for line in lines {
            let test = format!("test: {{ name: t, command: {} }}", Value::from(*line));
            assert_eq!(verdict(&test).as_deref(), expected, "{line}");
        }
    }
}

#[test]
fn what_an_earlier_step_may_provide_is_a_warning() {
    let (install, uses) = ("{ name: i, command: ls }", "name: u, command: nosuch");
    for (expected, test) in [
        (Some("fail"), format!("parallel: [{install}, {{ {uses} }}]")),
        (Some("fail"), format!("sequence: [{{ {uses} }}, {install}]")),
        (Some("fail"), "command: ls, setup: { command: nosuch }".to_owned()),
        (Some("fail"), "command: ls, services: { s: { command: nosuch, once: true } }".to_owned()),
        (Some("fail"), "command: ls, shell: nosuch -e".to_owned()),
        (Some("warn"), format!("sequence: [{install}, {{ name: g, parallel: [{{ {uses} }}] }}]")),
        (Some("warn"), format!("parallel: [{install}, {{ {uses}, needs: [i] }}]")),
        (Some("warn"), format!("maxParallel: 1, parallel: [{install}, {{ {uses} }}]")),
        (Some("warn"), format!("setup: {{ command: ls }}, parallel: [{{ {uses} }}]")),
        (Some("warn"), "command: nosuch, services: { s: { command: ls, once: true } }".to_owned()),
        (Some("warn"), "command: ls, teardown: { command: nosuch }".to_owned()),
        (Some("warn"), format!("parallel: [{{ {uses}, continueOnError: true }}]")),
        (None, format!("if: '${{{{ env.TESTFILE_OS }}}} == plan9', parallel: [{{ {uses} }}]")),
        (None, "script: nosuch".to_owned()),
        (None, "command: nosuch, shell: sh".to_owned()),
    ] {
        assert_eq!(
            verdict(&format!("test: {{ name: all, {test} }}")).as_deref(),
            expected,
            "{test}"
        );
    }
}

#[test]
fn only_the_selection_is_examined() {
    let project = Project::new(
        "test: { name: all, parallel: [{ name: good, command: ls }, { name: bad, command: nosuch }] }",
    );
    project.testfile(&["doctor"]).failure().says("the test all/bad uses it");
    project.testfile(&["doctor", "-n", "good"]).success();
    project.testfile(&["ci", "--filter-name", "good"]).success();
}

#[test]
fn a_taken_port_fails_if_a_service_is_to_listen_on_it() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!(
        "ports: {{ db: {} }}\ntest: {{ name: t, command: ls }}",
        holder.local_addr().unwrap().port()
    );
    assert!(rows(Project::new(&ports).testfile(&[]), 0).contains(&"port db=warn".to_owned()));
    let service = "services: { db: { command: sleep 9, ready: { tcp: '${{ ports.db }}' } } }";
    let project = Project::new(&format!("{ports}\n{service}"));
    assert!(rows(project.testfile(&[]), 1).contains(&"port db=fail".to_owned()));
}

#[test]
fn a_history_that_cannot_be_written_fails() {
    let project = Project::new("test: { name: t, command: ls }");
    project.write(".testfile", "a file");
    assert!(rows(project.testfile(&[]), 1).contains(&".testfile/=fail".to_owned()));
}

#[cfg(unix)]
#[test]
fn engines_are_asked_only_if_this_platform_needs_one() {
    let project = Project::new(
        "test: { name: t, if: '${{ env.WANTED }}', command: nosuch, container: { image: x } }",
    );
    project.write_program("bin/podman", "#!/bin/sh\n: >\"$0.asked\"; echo down >&2; exit 1");
    project.write_program("bin/docker", "#!/bin/sh\n[ -z \"$DOWN\" ]");
    let engines = |variables: &str, exit_code| {
        let call =
            project.testfile(&[]).env("PATH", project.path("bin")).env("HOME", &project.root);
        let mut rows = rows(call.envs(variables), exit_code);
        rows.retain(|row| row.contains("engine"));
        rows.join(", ").replace("container engine ", "")
    };
    assert_eq!(engines("", 0), "container engine=ok");
    assert!(!project.has("bin/podman.asked"));
    let wanted = "TESTFILE_ENV_WANTED=1";
    assert_eq!(engines(wanted, 0), "(podman)=warn, (docker)=ok");
    assert_eq!(
        engines(&format!("{wanted}; TESTFILE_ENGINE=podman"), 1),
        "(podman)=fail, engine selection=fail"
    );
    assert_eq!(engines(&format!("{wanted}; TESTFILE_ENGINE=lxc"), 1), "engine selection=fail");
    assert_eq!(
        engines(&format!("{wanted}; DOWN=1"), 1),
        "(podman)=fail, (docker)=fail, engine selection=fail"
    );
}
