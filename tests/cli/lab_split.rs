//! `split` with the real pytest, which `TESTFILE_LAB_PYTEST` names.

use std::collections::BTreeSet;

use crate::harness::Project;
use crate::merge::{leg, merge};

const FILES: usize = 36;

/// Each case notes its name in `ran`; those of the files in `broken` fail.
fn suite() -> Project {
    let pytest = std::env::var("TESTFILE_LAB_PYTEST").expect("TESTFILE_LAB_PYTEST");
    let project = Project::new(&format!(
        r#"
        test:
          name: unit
          workdir: app
          split: tests/**/test_*.py
          command: {pytest} -q ${{{{ split.files }}}} --junitxml "$TESTFILE_JUNIT"
        "#
    ));
    for number in 0..FILES {
        let seconds = if number == 7 { 0.5 } else { 0.0 };
        let source = format!(
            "import pathlib, time\n\
             def note(case):\n    \
                 with open('ran', 'a') as ran: ran.write(f'{number}:{{case}}\\n')\n    \
                 assert '{number}' not in pathlib.Path('broken').read_text().split()\n\
             def test_plain():\n    time.sleep({seconds}); note('plain')\n\
             class TestGroup:\n    def test_inner(self): note('inner')\n"
        );
        let directory = ["api", "web ui", "api/v2"][number % 3];
        project.write(&format!("app/tests/{directory}/test_{number}.py"), source);
    }
    project.write("app/broken", "");
    project
}

fn cases_run(project: &Project) -> Vec<String> {
    project.sh("sort app/ran; rm app/ran").lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs pytest"]
fn four_shards_run_each_case_once_and_time_each_file() {
    let project = suite();

    let ids = ["1/4", "2/4", "3/4", "4/4"].map(|shard| leg(&project, &["--shard", shard], 0));

    let ran = cases_run(&project);
    assert_eq!((ran.len(), BTreeSet::from_iter(&ran).len()), (2 * FILES, 2 * FILES));
    let (_, run) = merge(&project, &ids, 0);
    assert_eq!(run.file(&run.record["junit"]).matches("::test_").count(), 2 * FILES);
    let timings = project.testfile(&["timings"]).success().json();
    let time = |file: &str| timings["files"]["unit"][format!("app/tests/{file}")].as_u64().unwrap();
    assert_eq!(timings["files"]["unit"].as_object().unwrap().len(), FILES);
    assert!(time("web ui/test_7.py") >= 500);
}

#[test]
#[ignore = "needs pytest"]
fn failed_reruns_only_the_files_with_failing_cases() {
    let project = suite();
    project.write("app/broken", "4 20");
    project.start(&["-c", "test.split={files: 'tests/**/test_*.py', parts: 2}"]).failure();
    project.start(&[]).failure();
    assert_eq!(cases_run(&project).len(), 4 * FILES);

    project.start(&["--failed"]).failure();

    assert_eq!(cases_run(&project), ["20:inner", "20:plain", "4:inner", "4:plain"]);
}

#[test]
#[ignore = "needs pytest"]
fn failed_reruns_every_file_after_an_error_that_kept_pytest_from_starting_any() {
    let project = suite();
    project.write("app/tests/test_syntax.py", "def");
    project.start(&[]).failure();
    project.write("app/tests/test_syntax.py", "");

    project.start(&["--failed"]).success();

    assert_eq!(cases_run(&project).len(), 2 * FILES);
}
