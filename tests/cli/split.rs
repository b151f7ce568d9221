//! `split`: one command, spread by file.

use serde_json::{Value, json};

use crate::harness::Project;
use crate::merge::{leg, merge};

/// Notes its files in `ran`. A file is a line with the seconds that it takes and how it ends.
const RUNNER: &str = r#"
echo "$*" >> ran
status=0
{
  echo '<testsuite>'
  for file; do
    read -r seconds result < "$file"
    class=$(echo "${file%.*}" | tr / .)
    printf '<testcase classname="%s.Class" name="case" time="%s">' "$class" "$seconds"
    case $result in fail|stop) status=1; echo '<failure message="wrong"/>';; esac
    echo '</testcase>'
    [ "$result" != stop ] || break
  done
  echo '</testsuite>'
} > "$TESTFILE_JUNIT"
exit $status
"#;

/// A test `unit` over the files `t/a.x`, `t/b.x` and so on; `keys` replace its own.
fn project(files: &[&str], keys: Value) -> Project {
    let mut test =
        json!({"name": "unit", "split": "t/*.x", "command": "sh runner ${{ split.files }}"});
    test.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let project = Project::new(&format!("test: {test}"));
    project.write("runner", RUNNER);
    for (name, content) in ('a'..).zip(files) {
        project.write(&format!("t/{name}.x"), format!("{content}\n"));
    }
    project
}

/// The calls of the runner since the last look, sorted, as `a b | c`.
fn calls(project: &Project) -> String {
    let ran = project.sh("touch ran; sort ran; rm ran").replace("t/", "").replace(".x", "");
    ran.lines().collect::<Vec<_>>().join(" | ")
}

fn in_parts(parts: u32) -> Value {
    json!({"files": ["t/*.x"], "parts": parts})
}

#[test]
fn without_shards_the_command_runs_once_with_all_files() {
    let project = project(&["0"; 3], json!({}));

    project.start(&[]).success();

    assert_eq!(calls(&project), "a b c");
    let files = ["t/a.x", "t/b.x", "t/c.x"];
    assert_eq!(project.last_run().test("unit")["split"], json!({"test": "unit", "files": files}));
    project.start(&["--dry-run"]).success().says("3 files");
}

#[test]
fn each_file_runs_on_one_shard_and_the_merge_names_those_that_nobody_ran() {
    for split in [json!("t/*.x"), in_parts(3)] {
        let project = project(&["0"; 5], json!({ "split": split }));
        let ids = ["1/3", "2/3", "3/3"].map(|shard| leg(&project, &["--shard", shard], 0));

        let (_, whole) = merge(&project, &ids, 0);
        let (output, partial) = merge(&project, &ids[1..], 1);

        let expected = if split.is_string() { "a d | b e | c" } else { "a | b | c | d | e" };
        assert_eq!(calls(&project), expected);
        let cases = whole.tests().iter().filter_map(|test| test["cases"]["passed"].as_u64());
        assert_eq!(cases.sum::<u64>(), 5);
        assert_eq!(whole.file(&whole.record["junit"]).matches(".Class::case").count(), 5);
        output.says("nobody ran:\n  unit: t/a.x\n  unit: t/d.x\n");
        let unrun = partial.tests().last().unwrap();
        assert_eq!(unrun["status"], "aborted");
        assert_eq!(unrun["split"]["files"], json!(["t/a.x", "t/d.x"]));
    }
}

#[test]
fn a_shard_without_files_does_not_run_the_command() {
    let project = project(&["0"], json!({"split": in_parts(2), "setup": {"command": "exit 1"}}));

    project.start(&["--shard", "2/2"]).success().says("no test is left");

    assert_eq!(calls(&project), "");
}

#[test]
fn shards_that_saw_different_files_do_not_merge_to_green() {
    let project = project(&["0"; 2], json!({}));
    let first = leg(&project, &["--shard", "1/2"], 0);
    project.write("t/c.x", "0\n");
    let second = leg(&project, &["--shard", "2/2"], 0);

    merge(&project, &[first, second], 1).0.says("different plans").says("unit: t/c.x");
}

#[test]
fn a_leaf_before_a_split_prepares_it_and_a_needed_split_runs_whole() {
    let project = project(&["0"; 2], json!({}));
    project.write_testfile(
        "Testfile",
        "
        test:
          name: all
          sequence:
            - { name: install, command: echo install >> ran }
            - { name: unit, split: t/*.x, command: 'sh runner ${{ split.files }}' }
        ",
    );
    project.start(&["--shard", "2/2"]).success();
    assert_eq!(calls(&project), "install | b");

    project.write_testfile(
        "Testfile",
        "
        test:
          name: all
          parallel:
            - { name: unit, split: t/*.x, command: 'sh runner ${{ split.files }}' }
            - { name: after, needs: [unit], matrix: { n: [1, 2] }, command: 'true' }
        ",
    );
    let ids = ["1/2", "2/2"].map(|shard| leg(&project, &["--shard", shard], 0));
    assert_eq!(calls(&project), "a b | a b");
    let (_, run) = merge(&project, &ids, 0);
    assert_eq!(run.paths().iter().filter(|path| **path == "all/unit").count(), 1);
}

#[test]
fn parts_run_at_once_inside_one_setup() {
    let meet =
        "touch $(basename ${{ split.files }}); until [ -f a.x -a -f b.x ]; do sleep 0.01; done";
    let keys = json!({
        "split": in_parts(4), "command": meet, "timeout": "60s", "setup": {"command": "echo up >> ran"},
    });
    let project = project(&["0"; 2], keys);

    project.start(&[]).success();

    assert_eq!(calls(&project), "up");
    let run = project.last_run();
    assert_eq!(run.statuses(), "unit=passed unit/part 1=passed unit/part 2=passed");
    assert_eq!(run.record["selected"], json!([]));
}

#[test]
fn the_selected_parts_share_all_files() {
    let project = project(&["0"; 3], json!({"split": in_parts(3)}));

    project.start(&["--only", "unit/part 2"]).success();

    assert_eq!(calls(&project), "a b c");
}

#[test]
fn timings_come_from_the_cases_and_balance_shards_and_parts() {
    let project = project(&["100", "100", "100", "400", "50"], json!({}));
    project.start(&[]).success();
    project.sh("rm ran t/e.x; echo 0 > t/new.x");

    project.testfile(&["timings", "-o", "t.json"]).success();

    let times = json!({"t/a.x": 100_000, "t/b.x": 100_000, "t/c.x": 100_000, "t/d.x": 400_000});
    assert_eq!(project.testfile(&["timings"]).success().json()["files"], json!({ "unit": times }));
    for shard in ["1/2", "2/2"] {
        project.start(&["--shard", shard, "--timings", "t.json"]).success();
    }
    assert_eq!(calls(&project), "a b c new | d");
    project.start(&["--timings", "t.json", "-c", "test.split={files: t/*.x, parts: 2}"]).success();
    assert_eq!(calls(&project), "a b c new | d");
}

#[test]
fn without_cases_each_file_gets_an_even_share_of_the_time() {
    let project = project(&["0"; 2], json!({"command": "true"}));
    project.start(&[]).success();

    let half = project.last_run().test("unit")["durationMs"].as_u64().unwrap() / 2;

    let timings = project.testfile(&["timings"]).success().json();
    assert_eq!(timings["files"]["unit"], json!({"t/a.x": half, "t/b.x": half}));
}

#[test]
fn failed_reruns_the_files_that_failed_or_were_not_reached() {
    let project = project(&["0", "0 fail", "0", "0 stop", "0"], json!({}));
    project.start(&[]).failure();
    calls(&project);
    project.write("t/d.x", "0\n");

    project.start(&["--failed"]).failure();
    assert_eq!(calls(&project), "b d e");
    project.start(&["--failed"]).failure();
    assert_eq!(calls(&project), "b");
}

#[test]
fn failed_goes_by_all_parts_and_shards_of_a_merge() {
    let project = project(
        &["0 fail", "0", "0", "0", "0", "0 fail", "0", "0", "0"],
        json!({"split": in_parts(2)}),
    );
    let ids =
        [("1/3", 1), ("2/3", 0)].map(|(shard, code)| leg(&project, &["--shard", shard], code));
    let (_, run) = merge(&project, &ids, 1);
    project.sh(&format!("cd .testfile/runs; rm -r {} {}; test -d {}", ids[0], ids[1], run.id()));
    calls(&project);

    project.start(&["--failed"]).failure();

    assert_eq!(calls(&project), "a f | c i");
}

#[test]
fn failed_reruns_every_file_when_the_cases_do_not_explain_the_failure() {
    let foreign = r#"echo '<testsuite><testcase name="x"><failure/></testcase></testsuite>'"#;
    for after in ["exit 1".to_owned(), format!(r#"{foreign} > "$TESTFILE_JUNIT"; exit 1"#)] {
        let command = format!("sh runner ${{{{ split.files }}}}; {after}");
        let project = project(&["0"; 2], json!({ "command": command }));
        project.start(&[]).failure();

        project.start(&["--failed"]).failure();

        assert_eq!(calls(&project), "a b | a b");
    }
}

#[test]
fn a_pass_is_cached_only_for_the_same_files() {
    let project = project(&["0"; 2], json!({"inputs": ["t"]}));

    for flags in [&["--shard", "1/2"][..], &["--shard", "2/2"], &[], &["--shard", "1/2"], &[]] {
        project.start(flags).success();
    }

    assert_eq!(calls(&project), "a | a b | b");
}

#[test]
#[cfg(unix)]
fn a_name_stays_a_name() {
    let names =
        ["$(touch pwned).x", "*.x", "-rf.x", "`touch pwned` é.x", "a \\ b.x", "it's \"so\";.x"];
    let project = Project::new(
        r#"
        test:
          name: unit
          workdir: sub
          split: "*.x"
          script: |
            printf '%s\n' ${{ split.files }} > ../words
            echo "careless: ${{ split.files }}"
            cd / && cat "$TESTFILE_FILES" > "$OLDPWD/../list"
        "#,
    );
    for name in names {
        project.write(&format!("sub/{name}"), "");
    }

    project.start(&[]).success();

    assert_eq!(project.read("words"), names.join("\n").replace("-rf", "./-rf") + "\n");
    assert_eq!(project.read("list"), project.read("words"));
    assert!(!project.has("sub/pwned"));
    project.start(&["-c", "test.shell=pwsh"]).failure().says("cannot be quoted for `pwsh`");
    project.write("sub/two\nlines.x", "");
    project.start(&[]).failure().says(r"sub/two\nlines.x` cannot be listed");
}

#[test]
#[cfg(unix)]
fn names_are_the_same_when_the_project_is_reached_through_a_link() {
    let project = Project::empty();
    project.write_testfile("real/Testfile", "test: { include: app/Testfile }");
    project.write_testfile(
        "real/app/Testfile",
        "test: { name: unit, split: '*.x', command: 'echo ${{ split.files }}' }",
    );
    project.write("real/app/a.x", "").sh("ln -s real link");

    let output = project.start(&["link", "--reporter", "json"]).success().says(" a.x\n");

    let tests = output.json()["tests"].take();
    assert_eq!(tests.as_array().unwrap().last().unwrap()["split"]["files"], json!(["app/a.x"]));
}

#[test]
fn patterns_can_use_the_matrix_even_if_an_env_file_is_yet_to_be_written() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - { name: prepare, command: touch .env }
            - name: unit
              matrix: { side: [web, api] }
              envFile: .env
              split: { files: ['${{ matrix.side }}/*.x', '!**/slow.x'] }
              command: echo ${{ split.files }} >> ran
        ",
    );
    project.write("web/a.x", "").write("api/b.x", "").write("api/slow.x", "");

    project.start(&[]).success();

    assert_eq!(calls(&project), "api/b | web/a");
}

#[test]
fn mistakes_are_load_errors() {
    for (keys, message) in [
        (json!({"split": "t/*.y"}), "`t/*.y` matches no file"),
        (json!({"split": {"files": ["t/*.x", "typo/*.x"]}}), "`typo/*.x` matches no file"),
        (json!({"split": {"files": ["t/*.x", "!t/*"]}}), "leave no file"),
        (json!({"split": {"parts": 2}}), "`files` is missing"),
        (json!({"split": in_parts(0)}), "256"),
    ] {
        let project = project(&["0"], keys);

        project.start(&[]).failure().says(message).says("Testfile:2:");
        project.testfile(&["validate"]).failure().says(message);
        assert!(project.run_ids().is_empty());
    }
    let invalid = |test| Project::new(&format!("test: {test}")).testfile(&["validate"]).failure();
    invalid("{split: a, parallel: [{command: a}]}").says("only beside `command`");
    invalid("{command: 'a ${{ split.files }}'}").says("only in a test with `split`");
}
