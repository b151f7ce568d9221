//! Secrets that become known during the run.

use super::{TOKEN, holds};
use crate::harness::Project;

#[test]
fn stored_files_are_masked_when_a_later_test_loads_the_secret() {
    let project = Project::new(
        r#"
        test:
          name: t
          sequence:
            - name: generate
              artifacts: [gen.env, out]
              inputs: [token]
              script: |
                value=$(cat token); mkdir out
                echo API_TOKEN=$value | tee gen.env
                printf '\0%s' $value > out/binary
                echo kept > out/$value.txt
                echo "<testsuite><testcase name='c $value'/></testsuite>" > "$TESTFILE_JUNIT"
            - {name: use, envFile: gen.env, command: 'true'}
        "#,
    );
    project.write("token", TOKEN);
    project.start(&[]).success().says("out/binary is left out: it is binary and holds a secret");
    assert!(!holds(&project.path(".testfile"), TOKEN));
    let run = project.last_run();
    let test = run.test("t/generate");
    let artifacts = test["artifacts"].as_array().unwrap();
    let contents = Vec::from_iter(artifacts.iter().map(|reference| run.file(reference)));
    assert_eq!(contents, ["API_TOKEN=***\n", "kept\n"]);
    assert!(run.log("t/generate").contains("\nAPI_TOKEN=***\n"));
    assert!(run.log("t/generate").contains("out/binary is left out"));
    assert!(run.file(&test["cases"]["file"]).contains("c ***"));
}

#[test]
fn cases_from_the_cache_are_masked_with_the_secrets_of_the_current_run() {
    let project = Project::new(
        r#"
        test:
          name: t
          sequence:
            - {name: report, inputs: [report.xml], command: 'cp report.xml "$TESTFILE_JUNIT"'}
            - {name: use, envFile: .env, command: 'true'}
        "#,
    );
    project.write("report.xml", format!("<testsuite><testcase name='{TOKEN}'/></testsuite>"));
    project.write(".env", "").start(&[]).success();
    project.write(".env", format!("API_TOKEN={TOKEN}")).start(&[]).success();
    let run = project.last_run();
    assert_eq!(run.test("t/report")["cached"], true);
    assert!(!holds(&project.path(".testfile/runs").join(run.id()), TOKEN));
}
