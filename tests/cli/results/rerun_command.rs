//! The rerun command, executed by `sh` as it is printed.

use std::path::Path;

use crate::harness::{BINARY, Call, Project};
use crate::merge::{leg, merge};

fn get_command(project: &Project, arguments: &[&str]) -> String {
    let repro = project.testfile(&["repro"]).args(arguments).args(&["--json"]).success().json();
    repro["command"].as_str().unwrap().to_owned()
}

/// `testfile` is the binary under test.
fn prepare_shell(project: &Project, command: &str) -> Call {
    let inherited = std::env::var_os("PATH").unwrap();
    let directory = Path::new(BINARY).parent().unwrap().to_owned();
    let path =
        std::env::join_paths([directory].into_iter().chain(std::env::split_paths(&inherited)));
    project.program("sh").args(&["-c", command]).env("PATH", path.unwrap())
}

#[test]
fn every_view_prints_one_command_that_keeps_the_settings() {
    let project = Project::empty();
    project.write_testfile(
        "it's here/Testfile",
        r#"
        env: {A: default, B: default}
        services: {my-db: {script: 'exit 1', ready: {log: up}}}
        test:
          name: unit
          command: test "$A $B $HANDED $FORWARDED $TOKEN" != "$(printf 'a a b\nb 1 2 hunter2-token')"
        "#,
    );
    let unrecorded = "TESTFILE_ENV_HANDED=1; FORWARDED=2; TESTFILE_SECRET_TOKEN=hunter2-token";
    let started = (project.start(&["it's here", "-c", "env.B=b\nb", "--forward-env", "FORWARDED"]))
        .envs("TESTFILE_CONFIG_env__A=a a")
        .env("TESTFILE_CONFIG_services__my-db__script", "echo up; exec sleep 60")
        .envs(unrecorded)
        .failure();
    let mut explained = project.testfile(&["explain", "--json"]);
    explained.0.current_dir(project.path("it's here"));
    let explanation = explained.success().json();
    let id = explanation["run"]["id"].as_str().unwrap();

    let command = get_command(&project, &[id, "unit", "it's here"]);

    started.says(&format!("rerun: {command}\n"));
    assert_eq!(explanation["failures"][0]["command"], command);
    for arguments in [&["explain", id, "it's here"][..], &["repro", id, "unit", "it's here"]] {
        project.testfile(arguments).success().says(&command).never_says("hunter2");
    }
    prepare_shell(&project, &command).envs(unrecorded).failure().says("1 failed");
    let without_variables = prepare_shell(&project, &format!("({command}) || echo refused"));
    without_variables.success().says("refused").says("TESTFILE_ENV_HANDED").never_says("passed");
}

#[test]
fn the_command_of_a_cached_test_executes_it() {
    let project = Project::new("test: {name: unit, inputs: [source], command: echo run >> log}");
    project.write("source", "");
    let ids = [leg(&project, &[], 0), leg(&project, &[], 0)];
    assert_eq!(project.read("log"), "run\n");

    for id in ids {
        prepare_shell(&project, &get_command(&project, &[&id, "unit"])).success();
    }

    assert_eq!(project.read("log"), "run\nrun\nrun\n");
}

#[test]
fn the_command_names_every_prerequisite_and_nothing_else() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - {name: install, command: 'true'}
            - {name: generate, parallel: [{name: x, command: 'true'}, {name: y, command: 'true'}]}
            - name: checks
              parallel:
                - {name: compile, command: 'true'}
                - {name: link, needs: [compile], command: 'true'}
                - {name: lint, command: 'true'}
                - {name: unit, needs: [link], command: 'false'}
            - {name: publish, command: 'true'}
        ",
    );
    let id = leg(&project, &[], 1);

    prepare_shell(&project, &get_command(&project, &[&id, "all/checks/unit"])).failure();

    assert_eq!(
        project.last_run().paths().join(" ").replace("all/", ""),
        "all install generate generate/x generate/y checks checks/compile checks/link checks/unit"
    );
}

#[test]
fn the_command_of_a_split_test_runs_the_files_of_its_leg() {
    let project =
        Project::new("test: {name: unit, split: '*.txt', command: 'cat ${{ split.files }}'}");
    for name in ["a", "b b", "-c", "d", "e"] {
        project.write(&format!("{name}.txt"), "");
    }
    let shards = ["1/3", "2/3", "3/3"];
    let legs = shards.map(|shard| leg(&project, &["--shard", shard], 0));
    let (_, merged) = merge(&project, &legs, 0);

    for (shard, id) in shards.iter().zip(&legs) {
        let variant = format!("shard={shard}");
        let command = get_command(&project, &[merged.id(), "unit", "--variant", &variant]);
        assert_eq!(command, get_command(&project, &[id, "unit"]));
        assert!(!command.contains("shard"), "{command}");
        prepare_shell(&project, &command).success();
        let get_files = |run: crate::harness::Run| run.test("unit")["split"]["files"].clone();
        assert_eq!(get_files(project.last_run()), get_files(project.run(id)));
    }
}

#[test]
fn the_command_of_a_part_runs_its_files_after_a_whole_split_prerequisite() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - {name: build, split: '*.c', command: 'cat ${{ split.files }}'}
            - {name: unit, split: {files: ['*.txt'], parts: 2}, command: 'cat ${{ split.files }}'}
        ",
    );
    for name in ["x.c", "y.c", "a.txt", "b.txt", "c.txt"] {
        project.write(name, "");
    }
    let id = leg(&project, &[], 0);

    prepare_shell(&project, &get_command(&project, &[&id, "all/unit/part 2"])).success();

    for path in ["all/build", "all/unit/part 2"] {
        let [rerun, original] = [project.last_run(), project.run(&id)];
        assert_eq!(rerun.test(path)["split"]["files"], original.test(path)["split"]["files"]);
    }
    project.start(&["--file", "./a.txt", "--file", "d.txt"]).failure().says("--file `d.txt`");
}
