//! The commands that read recorded runs, on histories that are made up or really run.

mod comparison;
mod damaged_records;
mod explaining;
mod lab_cases;
mod lab_mcp;
#[cfg(target_os = "linux")]
mod lab_tui;
mod listing;
mod mcp;
mod recorded;
mod rerun_command;
mod verdicts;

use serde_json::{Value, json};

use crate::harness::Project;

/// A name that would clear a terminal, set its title, and end a Markdown code span.
pub const HOSTILE: &str = "a\x1b[2J\x1b]0;owned\x07`<b>\u{9b}z";

/// The run `r<minute>` of a group `all` with these leaves, each a status or a whole entry.
pub fn record(project: &Project, minute: u32, leaves: Value, more: Value) {
    let mut tests = Vec::new();
    for (name, leaf) in leaves.as_object().unwrap() {
        let mut test = if leaf.is_string() { json!({"status": leaf}) } else { leaf.clone() };
        test["path"] = format!("all/{name}").into();
        tests.push(test);
    }
    let is_red = tests.iter().any(|test| test["status"] == "failed");
    let status = if is_red { "failed" } else { "passed" };
    tests.insert(0, json!({"path": "all", "status": status}));
    let mut run = json!({
        "id": format!("r{minute:02}"), "startedAt": format!("2026-01-01T00:{minute:02}:00.000Z"),
        "status": status, "exitCode": i32::from(is_red), "tests": tests,
    });
    run.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let yaml = run.to_string().replace('\u{9b}', r"\u009b");
    project.write(&format!(".testfile/runs/r{minute:02}/run.yaml"), yaml);
}

/// A test `unit` that reports the cases in the file `report`, and fails if one does.
pub fn reporting() -> Project {
    Project::new(
        r#"
        test:
          name: unit
          command: cp report "$TESTFILE_JUNIT"; ! grep -q '<failure' report
        "#,
    )
}

/// Runs it with cases such as `adds rounds! later?`, where `!` fails and `?` is skipped.
pub fn run_with_cases(project: &Project, cases: &str) -> String {
    let case = |case: &str| {
        let inner = match case.chars().last() {
            Some('!') => r#"<failure message="1 is not 2"/>"#,
            Some('?') => "<skipped/>",
            _ => "",
        };
        format!(r#"<testcase name="{}">{inner}</testcase>"#, case.trim_end_matches(['!', '?']))
    };
    let report: String = cases.split(' ').map(case).collect();
    project.write("report", format!("<testsuite>{report}</testsuite>"));
    project.start(&[]).exits(cases.contains('!').into());
    project.last_run().id().to_owned()
}

/// The words of `line` are the arguments.
pub fn answer(project: &Project, line: &str) -> Value {
    project.testfile(&line.split(' ').collect::<Vec<_>>()).args(&["--json"]).success().json()
}

/// The value of `key` in each item, joined by blanks.
pub fn column(items: &Value, key: &str) -> String {
    let cell = |item: &Value| item[key].as_str().map_or(item[key].to_string(), str::to_owned);
    items.as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
}
