//! What only Windows has.

use crate::harness::Project;
use crate::running::run;

#[test]
fn cmd_runs_one_line_and_refuses_more() {
    let (_project, run) = run(
        r#"
        test:
          name: all
          parallel:
            - {name: quotes, shell: cmd, command: 'echo "a b"&& echo %TESTFILE_OS%'}
            - {name: fails, shell: CMD.exe /C, command: exit 3}
            - {name: lines, shell: cmd, script: "echo a\nexit 3"}
        "#,
        1,
    );
    assert_eq!(run.log("all/quotes").lines().collect::<Vec<_>>(), ["\"a b\"", "win32"]);
    assert_eq!(run.error("all/fails"), "exit code 3");
    assert!(run.error("all/lines").contains("only one line"));
}

#[test]
fn toolchains_get_the_variables_that_say_where_windows_keeps_things() {
    let project = Project::new(
        "
        forwardEnv: [app_*]
        test: {name: t, shell: cmd, command: 'echo %ProgramFiles(x86)% %SystemDrive% %App_Mode%'}
        ",
    );
    project.start(&[]).envs(r"ProgramFiles(x86)=C:\x86; SystemDrive=C:; App_Mode=on").success();
    assert_eq!(project.last_run().log("t").trim_end(), r"C:\x86 C: on");
}

/// VS Code, for one, starts its terminals in `c:`.
#[test]
fn files_have_the_same_names_under_a_lower_case_drive_letter() {
    let project = Project::new("test: {name: t, split: '*.txt', command: 'true'}");
    let mut root = project.write("a.txt", "").root.to_str().unwrap().to_owned();
    root[..1].make_ascii_lowercase();
    project.start(&[&root]).success();
    let run = project.last_run();
    let share = run.tests().iter().find_map(|test| test.get("split")).unwrap();
    assert_eq!(share["files"], serde_json::json!(["a.txt"]));
}
