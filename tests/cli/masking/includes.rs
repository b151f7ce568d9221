//! The top-level `envFile` and `forwardEnv` of an included Testfile.

use super::{TOKEN, holds};
use crate::harness::Project;

#[test]
fn an_included_file_has_the_environment_that_it_has_alone() {
    let included = r#"
        envFile: .env
        forwardEnv: [REGION]
        env: {ZONE: '${{ env.REGION }}-${{ env.SUFFIX }}', MODE: own}
        test:
          command: echo got $API_TOKEN $ZONE $MODE $REGION
        "#;
    for (include, path) in [("a", "."), ("'*/Testfile'", "."), ("a", "a")] {
        let project = Project::new(&format!("test: {{include: {include}}}"));
        project.write_testfile("a/Testfile", included);
        project.write("a/.env", format!("API_TOKEN={TOKEN}\nSUFFIX=1\nMODE=file"));
        project.write_testfile("b/Testfile", r#"test: {command: 'test -z "$REGION$API_TOKEN"'}"#);
        project.start(&[path, "-v"]).env("REGION", "eu").success().says("got *** eu-1 own eu");
        assert!(!holds(&project.path(path).join(".testfile"), TOKEN));
    }
}

#[test]
fn the_env_file_of_the_including_test_wins() {
    let project = Project::new("test: {include: a, envFile: ../outer.env}");
    project.write_testfile("a/Testfile", "envFile: .env\ntest: {command: echo got $A$B}");
    project.write("a/.env", "A=1\nB=2").write("outer.env", "B=3");
    project.start(&["-v"]).success().says("got 13");
}

#[test]
fn a_missing_env_file_fails_only_an_include_that_runs() {
    for env in ["{}", "{A: '1'}"] {
        let project = Project::new("test: {include: a, if: '${{ env.RUN }}'}");
        let included = format!("envFile: .env\nenv: {env}\ntest: {{command: 'true'}}");
        project.write_testfile("a/Testfile", &included);
        project.testfile(&["validate"]).success();
        project.start(&[]).success();
        let failed = project.start(&[]).env("TESTFILE_ENV_RUN", "1").failure();
        failed.says("cannot read the env file").says("provide the file or remove the key");
    }
}
