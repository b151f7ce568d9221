//! Containers, as far as they need no engine.

use crate::harness::Project;

const WITH_CONTAINER: &str = "
    services: {db: {container: {image: example}}}
    test: {name: t, command: 'true'}
";

#[test]
fn an_unknown_engine_is_an_error_and_the_flag_beats_the_variable() {
    let project = Project::new("test: {name: t, command: 'true'}");

    project.start(&["--engine", "lxc"]).failure().says("podman, docker, kubernetes");
    project.start(&[]).env("TESTFILE_ENGINE", "lxc").failure().says("TESTFILE_ENGINE is `lxc`");
    assert!(project.run_ids().is_empty());

    project.start(&["--engine", "docker"]).env("TESTFILE_ENGINE", "lxc").success();
    for name in ["", " Docker "] {
        project.start(&[]).env("TESTFILE_ENGINE", name).success();
    }
}

#[test]
fn a_missing_engine_is_named() {
    let project = Project::new(WITH_CONTAINER);
    let start = |engine| project.start(&["--engine", engine]).env("PATH", &project.root);

    start("docker").failure().says("service db did not start: docker is not installed");
    start("kubernetes")
        .env("KUBECONFIG", project.path("absent"))
        .failure()
        .says("cannot use the kubeconfig");
}

#[test]
fn workers_need_an_image_and_a_cluster_unless_there_is_nothing_to_run() {
    let project = Project::new("test: {name: t, command: 'true'}");
    let start = |flags: &[&str]| project.start(flags).env("KUBECONFIG", project.path("absent"));
    let with = |flags: &[&str]| start(&["--workers=2", "--image=example"]).args(flags);

    start(&["--workers=2"]).failure().says("--image");
    start(&["--workers=0", "--image=example"]).failure().says("--workers");
    with(&["--shard=1/2"]).failure().says("cannot be used with");
    with(&["--engine=docker"]).failure().says("can only be kubernetes");
    with(&[]).failure().says("cannot run the workers: cannot use the kubeconfig");
    with(&["--dry-run"]).success();
    assert!(project.run_ids().is_empty());

    start(&[]).success();
    with(&["--failed"]).success().says("nothing to run");
}

#[cfg(unix)]
mod with_stand_ins {
    use super::*;
    use crate::harness::{Call, wait_until};

    /// Each engine notes that it was called, and then refuses; `working` answers `ps`.
    fn with_engines(project: &Project, working: &str, call: Call) -> Call {
        for name in ["podman", "docker"] {
            let script = format!(
                "#!/bin/sh\necho \"{name} $1\" >> {calls}\n\
                 [ {name}-$1 = {working}-ps ] && exit 0\necho 'Error: {name} refuses' >&2\nexit 125\n",
                calls = project.path("calls").display(),
            );
            project.write_program(&format!("bin/{name}"), script);
        }
        project.sh("ln -sf \"$(command -v sh)\" bin/sh");
        call.env("PATH", project.path("bin")).env("HOME", &project.root)
    }

    #[test]
    fn the_first_engine_that_answers_is_used_and_its_refusal_quoted() {
        let project = Project::new(WITH_CONTAINER);

        with_engines(&project, "docker", project.start(&[]))
            .failure()
            .says("docker cannot create a container from example: docker refuses");

        assert_eq!(project.read("calls"), "podman ps\ndocker ps\ndocker create\n");
    }

    #[test]
    fn without_an_engine_that_answers_all_are_named() {
        let project = Project::new(WITH_CONTAINER);

        with_engines(&project, "none", project.start(&[]))
            .failure()
            .says("podman: podman refuses; docker: docker refuses); to use a cluster");
    }

    #[test]
    fn a_run_that_starts_no_container_calls_no_engine() {
        let project = Project::new(
            "
            test:
              sequence:
                - {command: 'true'}
                - {command: 'true', if: 'false', container: {image: example}}
            ",
        );

        with_engines(&project, "podman", project.start(&[])).success();

        assert!(!project.has("calls"));
    }

    #[test]
    fn a_container_that_is_created_after_an_interrupt_is_still_removed() {
        let project = Project::new(WITH_CONTAINER);
        let engine = "#!/bin/sh
            cd \"$(dirname \"$0\")\"; echo $1 >> calls
            [ $1 != create ] || { touch asked; sleep 1; echo created >> calls; }";
        project.write_program("docker", engine);
        let path = format!("{}:/usr/bin:/bin", project.root.display());
        let mut running = project.start(&["--engine=docker"]).env("PATH", path).spawn();
        project.wait_for("asked");

        running.signal("SIGINT");
        running.child().wait().unwrap();

        let calls = project.read("calls");
        assert!(calls.contains("created\n") && calls.ends_with("rm\n"), "{calls}");
    }

    #[test]
    fn repeated_hangups_kill_no_removal_as_it_starts() {
        let project = Project::new(
            "test: {matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8]}, container: {image: example}, command: x}",
        );
        let engine = "#!/bin/sh
            cd \"$(dirname \"$0\")\"; echo $1 >> calls
            [ $1 != start ] || exec sleep 600
            [ $1 != rm ] || echo \"$@\" >> removed";
        project.write_program("docker", engine).write("calls", "");
        let path = format!("{}:/usr/bin:/bin", project.root.display());
        let call = project.start(&["--engine=docker", "--max-parallel=8"]).env("PATH", path);
        let mut running = call.spawn_as_job();
        wait_until("every start", || project.read("calls").matches("start").count() == 8);

        running.hang_up_until_it_ends();

        running.exits(130).never_says("SIGHUP");
        assert_eq!(project.read("removed").lines().count(), 8);
    }
}
