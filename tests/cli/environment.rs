//! What a test's environment holds; env files, templates and conditions.

use serde_json::json;

use crate::harness::Project;
use crate::running::run;

#[test]
fn host_variables_are_withheld_unless_admitted() {
    let project = Project::new(
        "
        forwardEnv: [APP_*_URL]
        test:
          name: t
          forwardEnv: [OWN]
          command: echo ${HIDDEN-} ${APP_X-} $APP_A_URL $OWN $FLAG $HANDED $LC_FOO $CI$FORCE_COLOR$CLICOLOR_FORCE $TESTFILE_OS
        ",
    );
    let host = [
        ("HIDDEN", "no"),
        ("APP_X", "no"),
        ("APP_A_URL", "a"),
        ("OWN", "b"),
        ("FLAG", "c"),
        ("TESTFILE_ENV_HANDED", "d"),
        ("LC_FOO", "e"),
        ("CI", "no"),
    ];
    host.iter()
        .fold(project.start(&["--forward-env", "FL*"]), |call, (name, value)| call.env(name, value))
        .success();

    let run = project.last_run();
    let os = std::env::consts::OS.replace("macos", "darwin").replace("windows", "win32");
    assert_eq!(run.log("t"), format!("a b c d e 111 {os}\n"));
    assert_eq!(run.record["fromEnvironment"], json!({"variables": ["HANDED"]}));
}

#[test]
fn each_map_sees_only_what_came_before_it() {
    let project = Project::new(
        "
        env: {A: outer}
        test:
          name: t
          envFile: t.env
          env: {A: own, B: '${{ env.A }}', C: '${{ env.F || unseen }}', D: 1}
          if: ${{ env.A }} == own && !${{ env.F }}
          setup: {env: {H: '${{ env.A }}${{ env.F }}'}, command: echo $H}
          command: echo $A $B $C $D $F $G ${{ env.A }}
        ",
    );
    project.write("t.env", "D=2\nF=3\nG=${{ env.F || 4 }}${{ env.D }}").start(&[]).success();
    assert_eq!(project.last_run().log("t"), "# setup\nown3\nown outer unseen 1 3 41 own\n");
}

#[test]
fn env_files_take_quotes_comments_and_several_lines() {
    let text = "# c\n export A = x#y # c\nB=\"two\n lines\" # c\nC='$A \\n'\nD=\nE= # c\nF=\"a\" and b\nG=\"a # b\"\nH=\"{\"k\":\"#1\"}\"\nexport=1";
    let entries = testfile::document::env_file::parse(text).unwrap();
    let entries: Vec<_> =
        entries.iter().map(|(name, value)| (name.as_str(), value.as_written())).collect();
    let expected = [
        ("A", "x#y"),
        ("B", "two\n lines"),
        ("C", "$A \\n"),
        ("D", ""),
        ("E", ""),
        ("F", "\"a\" and b"),
        ("G", "a # b"),
        ("H", "{\"k\":\"#1\"}"),
        ("export", "1"),
    ];
    assert_eq!(entries, expected);
}

#[test]
fn a_bad_env_file_line_is_given_by_number_only() {
    let project = Project::new("test: {name: t, envFile: .env, command: true}");
    project
        .write(".env", "A=1\n\nhunter2-pasted\n")
        .start(&[])
        .failure()
        .says(".env:3: expected NAME=value")
        .never_says("hunter2");
    project
        .write(".env", "A=\"hunter2\nB=2")
        .start(&[])
        .failure()
        .says(".env:1: the quote around A")
        .never_says("hunter2");
}

#[test]
fn templates_are_one_textual_pass() {
    let project = Project::new(
        r#"
        env: {EMPTY: ''}
        test:
          name: t
          command: echo '${{env.RAW}}|${{ env.EMPTY || "a b" }}|${{ env.EMPTY }}|${{ x }}|${{ env.NO-NE ||}}|${{ env.RAW }'
        "#,
    );
    project.start(&[]).env("TESTFILE_ENV_RAW", "${{ env.CI }}").success();
    assert_eq!(project.last_run().log("t"), "${{ env.CI }}|a b||${{ x }}||${{ env.RAW }\n");
}

#[test]
fn a_missing_value_fails_only_the_test_that_needs_it() {
    let (_project, run) = run(
        "ports: {web: 1}\ntest: {name: t, parallel: [{name: a, command: '${{ ports.webb }}'}, {name: b, command: true}]}",
        1,
    );
    assert_eq!(run.statuses(), "t=failed t/a=failed t/b=passed");
    assert_eq!(run.error("t/a"), "${{ ports.webb }} has no value; did you mean `web`?");
}

#[test]
fn conditions_follow_their_grammar_and_values_stay_text() {
    let cases = [
        ("yes", true),
        ("OFF", false),
        ("'0'", false),
        ("a == a && b != c", true),
        ("a == b || no || x", true),
        ("no && no || yes", true),
        ("no && (no || yes)", false),
        ("(a) == (a)", true),
        ("!a == b", true),
        ("!!no", false),
        ("!= x", true),
        ("!(no || no)", true),
        ("'a || b' == \"a || b\"", true),
        ("two words == two words", true),
        ("no == no's || yes", false),
        ("${{ env.UNSET }} == ''", true),
        ("${{ env.UNSET || a }} == a", true),
        ("${{ env.EVIL }} == main", false),
        ("'${{ env.EVIL }}' != main && ${{ env.EVIL }} == ${{ env.EVIL }}", true),
        ("${{ env.BANG }}", true),
    ];
    let tests: Vec<_> = cases
        .iter()
        .enumerate()
        .map(|(n, (text, _))| json!({"name": n, "if": text, "command": "true"}))
        .collect();
    let project = Project::new(&format!("test: {}", json!({"name": "t", "sequence": tests})));
    project
        .start(&[])
        .env("TESTFILE_ENV_EVIL", "x' || (yes) || main")
        .env("TESTFILE_ENV_BANG", "!yes")
        .success();

    let run = project.last_run();
    for (n, (text, holds)) in cases.iter().enumerate() {
        assert_eq!(run.test(&format!("t/{n}"))["status"] == "passed", *holds, "{text}");
    }
}
