//! Reading a Testfile: syntax, shape, errors, limits and overrides.

use serde_json::json;

use crate::harness::Project;

#[track_caller]
fn refused(yaml: &str, message: &str) {
    let project = Project::new(yaml);
    project.start(&[]).failure().says(message).says("--> Testfile:");
    assert!(!project.has(".testfile"));
}

#[test]
fn an_unknown_key_is_shown_in_its_line_with_the_nearest_known_one() {
    let project = Project::new(
        "
        test:
          name: a
          comand: true
        ",
    );

    let stderr = project.start(&[]).failure().stderr;

    let expected = "\
error: unknown key `comand`; did you mean `command`?
 --> Testfile:4:3
  |
4 |   comand: true
  |   ^^^^^^
";
    assert_eq!(stderr, expected);
}

#[test]
fn mistakes_are_named_at_their_place() {
    for (yaml, message) in [
        ("test: {command: a, command: b}", "the key `command` is repeated"),
        ("test:\n  command:", "expected text, found nothing"),
        ("test: [", "invalid YAML"),
        ("test:\n\tcommand: a", "invalid YAML"),
        ("test: {command: a}\n---\nversion: 0", "found a second"),
        ("test: {command: a, timeout: soon}", "expected a duration"),
        ("test: {command: a, timeout: -1}", "expected a duration"),
        ("test: {command: a, tags: [x, x]}", "`x` is repeated"),
        ("test: {command: a, continueOnError: yes}", "expected `true` or `false`"),
        ("test:\n  command: a\n  if: ! ${{ env.A }}", "must be quoted"),
        ("test: {command: a, env: {A-B: 1}}", "`A-B` is not a valid name"),
        ("test: {command: 'echo ${{ port.a || 1 }}'}", "did you mean `ports`?"),
        ("test: {command: a, if: '${{ secrets.A }}'}", "unknown template scope `secrets`"),
        ("test: {command: '${{ each.name }}'}", "only in the `template`"),
        ("test: {command: a, inputs: ['+(a|b)']}", "an extglob"),
        ("test: {command: a, artifacts: ['{1..3}']}", "a range"),
        ("test: {include: '[[:alpha:]]'}", "a POSIX class"),
        ("test: {foreach: none/*, template: {command: a}}", "matches nothing"),
        ("test: {include: .}", "includes itself"),
        ("test: {include: missing}", "cannot read"),
        ("test: {sequence: [{command: a, needs: [b]}]}", "only on the children of `parallel`"),
        (
            "test: {parallel: [{command: build}, {command: b, needs: [biuld]}]}",
            "did you mean `build`?",
        ),
        (
            "test: {parallel: [{command: a}, {command: a}, {command: b, needs: [a]}]}",
            "several siblings",
        ),
        ("test: {parallel: [{command: a, needs: [a]}]}", "cannot need itself"),
        ("test: {parallel: [{command: a, needs: [b]}, {command: b, needs: [a]}]}", "a → b → a"),
        ("services: {a: {command: a, needs: [b]}}\ntest: {command: a}", "no sibling is named `b`"),
        (
            "services: {a: {command: a, ready: {log: '('}}}\ntest: {command: a}",
            "regular expression",
        ),
    ] {
        refused(yaml, message);
    }
}

#[test]
fn limits_are_refused_by_name() {
    let doubling = (1..40).map(|n| format!("x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    refused(
        &format!("x-0: &a0 [x]\n{}test: {{command: a}}", doubling.collect::<String>()),
        "16 MiB",
    );
    let variables: String =
        (0..30).map(|n| format!("v{n}: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], ")).collect();
    refused(&format!("test: {{command: a, matrix: {{{variables}}}}}"), "100000 tests");
    refused(&nested(101), "100 levels");
    refused(
        &format!("test: {{command: a, if: '{}x{}'}}", "(".repeat(200), ")".repeat(200)),
        "100 levels",
    );

    let project = Project::new("test: {include: f0}");
    for n in 0..40 {
        project.write_testfile(&format!("f{n}"), &format!("test: {{include: f{}}}", n + 1));
    }
    project.start(&[]).failure().says("32 files");
    project.write("Testfile", vec![b'#'; 17 << 20]).start(&[]).failure().says("16 MiB");
}

fn nested(depth: usize) -> String {
    let group = "{name: g, matrix: {a: [1]}, sequence: [";
    format!("test: {}{{command: true}}{}", group.repeat(depth - 1), "]}".repeat(depth - 1))
}

#[test]
fn the_deepest_suite_runs_and_its_record_opens() {
    let project = Project::new(&nested(100));
    project.start(&[]).success();
    project.testfile(&["runs"]).success().says("1 passed");
    project.testfile(&["archive", "pack", "-o", "run.tgz"]).success();
    project.testfile(&["archive", "import", "run.tgz"]).success().says("already");
}

#[test]
fn merge_keys_and_anchors_under_x_keys_work() {
    let project = Project::new(
        "
        x-base: &base {name: base, command: echo $A, env: {A: shared}}
        test:
          name: all
          sequence:
            - {<<: *base, name: own}
            - {name: first, <<: [{command: echo early}, *base]}
        ",
    );
    project.start(&[]).success();
    let run = project.last_run();
    assert_eq!((run.log("all/own"), run.log("all/first")), ("shared\n".into(), "early\n".into()));
}

#[test]
fn scalars_count_as_the_text_written() {
    let project = Project::new(
        "
        env: {A: 3.10, B: True, C: yes, D: 007, E: 2024-01-02, F: 1e3}
        test:
          name: 2024
          matrix: {v: [3.10]}
          setup: {command: true}
          command: echo $A $B $C $D $E $F ${{ matrix.v }}
        ",
    );
    project.start(&[]).success();
    let run = project.last_run();
    assert_eq!(run.log("2024/2024 (v=3.10)"), "# setup\n3.10 true yes 007 2024-01-02 1e3 3.10\n");
    assert_eq!(
        run.record["env"],
        json!({"A": "3.10", "B": "true", "C": "yes", "D": "007", "E": "2024-01-02", "F": "1e3"})
    );
}

#[test]
fn durations_take_fractions_sums_and_quotes() {
    let ms = |text| testfile::document::parse_duration(text).map(|duration| duration.as_millis());
    assert_eq!(
        ["30", "1m30s", "1.5s", "250ms", "2h", "0"].map(ms),
        [30_000, 90_000, 1500, 250, 7_200_000, 0].map(Some)
    );
    assert_eq!(["", "1.5", "s", "1 s", "1m30", "1..5s", "1d"].map(ms), [None; 7]);
    Project::new("test: {command: true, timeout: '30', retry: {count: 1, delay: 1m30s}}")
        .start(&[])
        .success();
}

#[test]
fn files_as_editors_save_them_read_alike() {
    let text =
        "version: 0\nenvFile: .env\ntest:\n  name: é\n  script: |\n    echo $A\n    echo b\n";
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    type Saver = fn(&str) -> Vec<u8>;
    let savers: [Saver; 4] = [
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| text.replace('\n', "\r").into(),
        utf16,
    ];
    for save in savers {
        let project = Project::empty();
        project
            .write("Testfile", save(text))
            .write(".env", save("B=2\nA=1\n\n"))
            .start(&[])
            .success();
        assert_eq!(project.last_run().log("é"), "1\nb\n");
        project.write("Testfile", save(&text.replace("script", "scirpt")));
        project.start(&[]).failure().says("--> Testfile:5:3");
    }
}

#[test]
fn a_missing_testfile_names_a_near_miss() {
    let project = Project::empty();
    project.write("Testfile.json", "").write("Makefile", "");
    project.start(&[]).failure().says("should `Testfile.json` be named `Testfile`?");
    project.write_testfile("testfile.yml", "test: {command: true}").testfile(&[]).success();
}

#[test]
fn validate_gives_a_pointer_to_programs() {
    let project = Project::new("test: {sequence: [{command: [a]}]}");
    let verdict = project.testfile(&["validate", "--json"]).failure().json();
    assert_eq!((&verdict["path"], &verdict["valid"]), (&json!("."), &json!(false)));
    assert_eq!(verdict["errors"], json!(["/test/sequence/0/command expected text, found a list"]));
}

#[test]
fn overrides_find_keys_loosely_take_types_and_are_recorded() {
    let project = Project::new(
        "
        services: {my-db: {command: exit 1, once: true}}
        test: {name: all, continueOnError: false, sequence: [{name: a, command: exit 1}]}
        ",
    );
    let flags = [
        "-c",
        "env.A=first",
        "-c",
        "test.sequence.0.command=echo \"$A|$B\"",
        "-c",
        "test.tags=[x]",
        "-cenv__A=2.50",
        "-cenv.B= 007",
    ];
    project
        .start(&flags)
        .env("TESTFILE_CONFIG_SERVICES__MY_DB__COMMAND", "true")
        .success()
        .says("env.A is overridden by --config");

    let run = project.last_run();
    assert_eq!(run.log("all/a"), "2.50| 007\n");
    assert_eq!(run.record["suite"]["tags"], json!(["x"]));
    let overrides = run.record["fromEnvironment"]["overrides"].as_array().unwrap();
    assert_eq!(overrides.len(), 5);
    assert_eq!(overrides[0]["path"], "SERVICES.MY_DB.COMMAND");
    assert_eq!(overrides[1], json!({"path": "env.A", "from": "--config", "value": "2.50"}));
}

#[test]
fn a_bad_override_is_named() {
    let project = Project::new("test: {sequence: [{command: true}]}");
    for (setting, message) in [
        ("test..name=a", "empty segment"),
        ("test.sequence.1.name=a", "no index"),
        ("version.a=1", "inside a single value"),
        ("test.tags=[a", "invalid YAML"),
        ("test.name=null", "found nothing"),
        ("test.timeot=1", "did you mean `timeout`?"),
        ("test.name", "expected PATH=VALUE"),
    ] {
        project.start(&["-c", setting]).failure().says(message).says("--config");
    }
}
