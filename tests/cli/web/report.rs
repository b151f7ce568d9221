use super::Words;
use crate::harness::Project;

#[test]
fn a_report_holds_the_failure_and_refers_to_nothing_outside() {
    let project = Project::new(
        r"
        env: {REGION: atlantis}
        test:
          name: all
          parallel:
            - {name: fine, command: 'true'}
            - name: <b>ui
              command: printf '\033[31m<i>wrong</i>\n'; printf picture > shot.png; exit 2
              artifacts: [shot.png]
        ",
    );
    project.start(&[]).failure();
    project.testfile(&["report", "-o", "out.html"]).success().says("wrote out.html");
    let html = project.read("out.html");

    let words = Words::of(&html).says("Failed 1 failed, 1 passed").says("exit code 2");
    words.says("all/&#60;b&#62;ui").says("all/fine").never_says("atlantis");
    assert!(html.contains(r#"<span style="color:var(--ansi1);">&#60;i&#62;wrong"#));
    assert!(html.contains("data:image/png;base64,cGljdHVyZQ=="));
    assert!(!html.contains("<script") && !html.contains("<link"));
    assert_eq!(html.matches("href=").count(), html.matches("href=\"#").count());
    assert_eq!(html.matches("src=").count(), html.matches("src=\"data:").count());
}

#[test]
fn a_report_of_no_run_is_an_error_and_writes_nothing() {
    let project = Project::empty();
    project.testfile(&["report"]).failure().says("no runs are recorded");
    assert!(!project.has("report.html"));
}
