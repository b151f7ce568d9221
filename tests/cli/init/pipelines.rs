use serde_json::json;

use super::{init, project};
use crate::harness::read_yaml;

const GO: (&str, &str) = ("go.mod", "module shop");

#[test]
fn the_github_workflow_sets_up_the_toolchains() {
    let project = project(&[GO, ("pom.xml", "<project/>")]);

    init(&project, &["--ci", "github"]);

    let workflow = read_yaml(&project.path(".github/workflows/testfile.yml"));
    assert_eq!(
        workflow["jobs"]["test"]["steps"].as_array().unwrap()[1..],
        [
            json!({"uses": "actions/setup-go@v5", "with": {"go-version-file": "go.mod"}}),
            json!({"uses": "actions/setup-java@v4", "with": {"java-version": "21", "distribution": "temurin"}}),
            json!({"uses": "testfile-dev/testfile@main"}),
        ]
    );
}

#[test]
fn gitlab_and_tekton_get_the_shipped_files_with_the_toolchains_image() {
    for (system, file, shipped) in [
        ("gitlab", "testfile.gitlab-ci.yml", "workflows/testfile.gitlab-ci.yml"),
        ("tekton", "tekton/testfile-pipeline.yaml", "tekton/testfile-pipeline.yaml"),
        ("tekton", "tekton/testfile-task.yaml", "tekton/testfile-task.yaml"),
    ] {
        let project = project(&[GO]);

        init(&project, &["--ci", system]);

        let shipped = std::fs::read_to_string(format!("{}/{shipped}", env!("CARGO_MANIFEST_DIR")));
        let written = project.read(file);
        assert!(written.contains("golang:1"), "{written}");
        assert_eq!(written.replace("golang:1", "node:22"), shipped.unwrap().replace("\r\n", "\n"));
        assert_eq!(project.has(".gitlab-ci.yml"), system == "gitlab");
    }
}

#[test]
fn a_testfile_and_a_gitlab_pipeline_that_exist_are_kept() {
    let project = project(&[("Testfile", "mine"), (".gitlab-ci.yml", "mine")]);

    project.testfile(&["init", "--ci", "gitlab"]).success().says("Kept Testfile").says("`include`");

    assert_eq!([project.read("Testfile"), project.read(".gitlab-ci.yml")], ["mine\n"; 2]);
    assert!(project.has("testfile.gitlab-ci.yml"));
}

#[test]
fn nothing_is_written_if_one_file_is_in_the_way() {
    let project = project(&[GO, ("tekton/testfile-rbac.yaml", "mine")]);

    project
        .testfile(&["init", "--ci", "tekton"])
        .failure()
        .says("testfile-rbac.yaml exists already");

    assert!(!project.has("Testfile") && !project.has("tekton/testfile-task.yaml"));
}
