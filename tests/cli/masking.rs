//! No secret leaves the runner.

mod artifacts;
mod forms;
mod includes;
mod late;
mod runner;
mod sources;

use std::path::Path;

use serde_json::json;
use testfile::secrets::masker::Masker;
use testfile::secrets::registry::SecretRegistry;

use crate::harness::Project;

const TOKEN: &str = "tok_Zq83hVx0LmN5pRt7Yw2KcB9dFg4JsA6eUi1oXvT3";

pub fn build_masker(secrets: &[impl AsRef<str>]) -> Masker {
    let mut registry = SecretRegistry::default();
    secrets.iter().for_each(|secret| registry.add_secret(secret.as_ref()));
    registry.masker()
}

fn holds(directory: &Path, secret: &str) -> bool {
    std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).any(|path| {
        path.to_string_lossy().contains(secret)
            || if path.is_dir() {
                holds(&path, secret)
            } else {
                String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(secret)
            }
    })
}

#[test]
fn a_secret_is_in_no_output_and_no_stored_file() {
    let project = Project::new(
        "
        secrets: [KEY, UNSET]
        env: {URL: 'db://me:${{ env.KEY }}@host'}
        services:
          db: {command: echo $KEY; exec sleep 600, ready: {log: hunter2}}
        test:
          name: t
          parallel:
            - {name: prints, command: echo $KEY; echo $KEY >&2; false}
            - {name: message, workdir: '${{ env.KEY }}', command: true}
            - {name: cached, inputs: [Testfile], command: true}
            - {name: files, artifacts: [out], command: 'mkdir -p out; echo a $KEY > out/$KEY.txt; printf \"\\0$KEY\" > out/bin; printf \"\\0\" > out/fine'}
        ",
    );
    for output in
        [&["-v"][..], &["-v", "--json-stream"], &["--reporter", "json"], &["--reporter", "junit"]]
    {
        let flags = ["-l", "l=hunter2", "--variant", "v=hunter2", "-c", "env.COPY=hunter2"];
        project
            .start(output)
            .args(&flags)
            .env("KEY", "hunter2")
            .failure()
            .never_says("hunter2")
            .says("out/bin is left out: it is binary and holds a secret");
    }
    project
        .testfile(&["validate", "--json"])
        .env("KEY", "hunter2")
        .env("TESTFILE_CONFIG_env__A", "hunter2")
        .success()
        .never_says("hunter2");

    assert!(!holds(&project.path(".testfile"), "hunter2"));
    let run = project.last_run();
    assert_eq!(run.record["env"]["URL"], "db://me:***@host");
    assert_eq!(run.record["fromEnvironment"]["secrets"], json!(["KEY"]));
    let artifacts = run.test("t/files")["artifacts"].as_array().unwrap();
    assert_eq!(
        artifacts.iter().map(|reference| run.file(reference)).collect::<Vec<_>>(),
        ["\0", "a ***\n"]
    );
}

fn log_of(command: &str, secrets: &[&str]) -> String {
    let project = Project::new(&format!("test: {}", json!({"name": "t", "command": command})));
    let call = secrets.iter().enumerate().fold(project.start(&[]), |call, (n, value)| {
        call.env(&format!("TESTFILE_SECRET_S{n}"), value)
    });
    call.success();
    project.last_run().log("t")
}

#[test]
fn secrets_that_span_lines_or_writes_or_overlap_vanish_whole() {
    assert_eq!(
        log_of("printenv S0; echo second-half", &["first-half\nsecond-half\n}"]),
        "***\n***\n***\n***\n"
    );
    assert_eq!(log_of("echo ab; sleep 0.1; echo cd; echo ab", &["ab\ncd"]), "***\n***\nab\n");
    assert_eq!(log_of("printf hun; sleep 0.1; printf ter2", &["hunter2"]), "***\n");
    assert_eq!(
        log_of("echo secret-long abcdef abc", &["secret", "secret-long", "abcd", "cdef", "abc"]),
        "*** *** abc\n"
    );
}

#[test]
fn an_earlier_test_cannot_print_what_a_later_one_declares() {
    let project = Project::new(
        "
        test:
          name: t
          sequence:
            - {name: a, command: cat sub/.env; echo from-host assigned; echo LATE=generated > late.env}
            - {name: b, secrets: [KEY, OWN], env: {OWN: assigned}, workdir: sub, envFile: .env, command: true}
            - {name: c, envFile: late.env, command: echo $LATE}
        ",
    );
    project.write("sub/.env", "A=from-file\n").start(&[]).env("KEY", "from-host").success();
    let run = project.last_run();
    assert_eq!([run.log("t/a"), run.log("t/c")], ["A=***\n*** ***\n", "***\n"]);
}

#[test]
fn plainly_public_env_file_values_stay_readable() {
    let project = Project::new(
        "envFile: .env\nsecrets: [NAMED]\ntest: {name: test-path, command: cut -d= -f2 .env}",
    );
    let file = "A=true\nB=54321\nC=localhost\nD=127.0.0.1\nE=Debug\nF=543210x\nDB_PASSWORD=test\nNAMED=1234\n";
    project.write(".env", file).start(&["-l", "a=543210x", "-l", "b=1234"]).success();
    let run = project.last_run();
    assert_eq!(run.log("test-path"), "true\n54321\nlocalhost\n127.0.0.1\nDebug\n***\ntest\n***\n");
    assert_eq!(run.record["labels"], json!({"a": "543210x", "b": "***"}));
}

#[test]
fn colour_codes_inside_a_secret_do_not_hide_it() {
    let project = Project::new(
        r#"test: {name: t, command: 'printf "a \033[1mhun\033[31m\033[Kter2\033[0m b\n"; false'}"#,
    );
    project
        .start(&["--reporter", "junit"])
        .env("TESTFILE_SECRET_KEY", "hunter2")
        .failure()
        .never_says("ter2");
    assert_eq!(project.last_run().log("t"), "a \x1b[1m***\x1b[0m b\n# exit code 1\n");
}

#[test]
fn nor_do_links_and_the_other_codes_that_a_terminal_does_not_show() {
    for code in [
        r"\033(B\033[m",
        r"\033]8;;x\033\\",
        r"\033]0;title\007",
        r"\0337",
        r"\033Pq\033\\",
        r"\004",
    ] {
        assert_eq!(log_of(&format!("printf 'a hun{code}ter2 b'"), &["hunter2"]), "a *** b\n");
    }
    assert_eq!(log_of(r"printf 'h\000u\000n\000t\000\n'", &["hunt"]), "***\0\n");
    assert_eq!(log_of("echo second-half", &["first-half\rsecond-half"]), "***\n");
}
