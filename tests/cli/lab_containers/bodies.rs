//! Test bodies in containers.

use super::{Lab, on_engines, setting};

on_engines!([podman, docker] [
    a_body_sees_the_project_its_directory_and_its_environment,
    a_moved_image_tag_is_a_cache_miss,
    a_shell_opens_in_the_container_and_removes_it,
    each_attempt_gets_a_new_container_and_a_timeout_ends_it,
]);
on_engines!([kubernetes][each_attempt_gets_a_new_container_and_a_timeout_ends_it]);

fn a_body_sees_the_project_its_directory_and_its_environment(lab: &Lab) {
    let project = lab.project(
        r#"
        env: {A: test, B: test}
        test:
          name: all
          container:
            image: BUSYBOX
            workdir: /src
            env: {B: container}
            volumes: ['./extra:/extra:ro']
            options: ['--user 1234']
          parallel:
            - name: UNIQUE
              workdir: sub
              command: echo "$PWD $A $B $(id -u) $(cat own /extra/file | xargs) [$TMPDIR]"
            - {name: outside, workdir: .., command: 'true'}
            - {name: missing, workdir: absent, command: 'true'}
        "#,
    );
    project.write("sub/own", "own\n").write("extra/file", "extra\n").sh("chmod -R a+rX .");

    lab.start(&project).failure();

    let run = project.last_run();
    assert_eq!(run.log(&format!("all/{}", lab.id)), "/src/sub test container 1234 own extra []\n");
    assert!(run.error("all/outside").contains("is outside the project"));
    assert!(run.error("all/missing").ends_with("absent does not exist"));
    lab.assert_nothing_is_left();
}

fn a_moved_image_tag_is_a_cache_miss(lab: &Lab) {
    let tag = format!("localhost/{}:1", lab.id);
    let test = format!(
        "{{name: UNIQUE, inputs: [Testfile], container: {{image: '{tag}'}}, command: ':'}}"
    );
    let project = lab.project(&format!("test: {test}"));
    let start = || lab.start(&project).args(&["-v"]).success();
    lab.ask(&["tag", &setting("TESTFILE_TEST_BUSYBOX"), &tag]);
    start();
    start().says("(1 cached)");

    lab.ask(&["tag", &setting("TESTFILE_TEST_POSTGRES"), &tag]);

    start().says(&format!("cache miss: the image {tag} changed"));
    lab.ask(&["rmi", &tag]);
}

fn a_shell_opens_in_the_container_and_removes_it(lab: &Lab) {
    let project =
        lab.project("test: {name: UNIQUE, env: {A: own}, container: {image: BUSYBOX}, command: x}");
    project.write("input", "echo $PWD $A; exit 3\n");
    let mut shell = lab.testfile(&project, &["shell", &lab.id]).env("SHELL", "/absent");
    shell.0.stdin(std::fs::File::open(project.path("input")).unwrap());

    assert_eq!(shell.exits(3).stdout, "/workspace own\n");
    lab.assert_nothing_is_left();
}

fn each_attempt_gets_a_new_container_and_a_timeout_ends_it(lab: &Lab) {
    let project = lab.project(
        "
        test:
          name: all
          container: {image: BUSYBOX}
          parallel:
            - {name: UNIQUE-retried, retry: 1, command: 'mkdir /mark && exit 9'}
            - {name: UNIQUE-slow, timeout: 2s, command: sleep 9000}
            - {name: UNIQUE-cut, timeout: 30ms, command: sleep 9000}
        ",
    );

    lab.start(&project).failure();

    let (run, path) = (project.last_run(), |name| format!("all/{}-{name}", lab.id));
    assert_eq!(run.test(&path("retried"))["attempts"], 2);
    assert_eq!(run.error(&path("retried")), "exit code 9");
    assert_eq!(run.error(&path("slow")), "timed out after 2.0s");
    lab.assert_nothing_is_left();
}
