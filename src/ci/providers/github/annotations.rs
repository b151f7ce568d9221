//! Failures as annotations of the job.

use std::path::Path;

use super::commands::Commands;
use super::failures;
use crate::model::record::TestEntry;
use crate::store::cases::{self, Case};
use crate::store::run::Run;
use crate::text;

/// GitHub keeps this many of each level per step.
const PER_LEVEL: usize = 10;

pub fn write(run: &Run, workspace: &Path, commands: &Commands) {
    let record = &run.record;
    let missing = record.missing();
    if let Some(missing) = missing {
        let message = format!("Missing: {}", missing.legs.join("; "));
        commands.annotate("error", &[title("the merge is incomplete")], &text::cut(&message, 4096));
    }
    let failures = failures::of(run);
    let (tolerated, counted): (Vec<&TestEntry>, Vec<_>) =
        failures.iter().partition(|test| test.tolerated);
    let room_for_errors = PER_LEVEL - usize::from(missing.is_some());
    let name =
        |test: &TestEntry| if record.merged.is_some() { test.title() } else { test.path.clone() };
    let mut shown = 0;
    for (level, tests, room) in
        [("error", counted, room_for_errors), ("warning", tolerated, PER_LEVEL)]
    {
        for test in tests.iter().take(room) {
            let message = format!("{}\n{}", failures::cause(test), failures::log_end(run, test));
            commands.annotate(level, &[title(&name(test))], message.trim_end());
            shown += 1;
        }
        let cases =
            tests.iter().flat_map(|&test| cases::failed(run, test).map(move |case| (test, case)));
        for (test, case) in cases.take(room.saturating_sub(tests.len())) {
            let mut properties = vec![title(&format!("{}: {}", name(test), case.title()))];
            if let Some(file) = file_in(workspace, run, &case) {
                properties.push(("file", file));
                properties.extend(case.line.map(|line| ("line", line.to_string())));
            }
            commands.annotate(level, &properties, &text::cut(&describe(&case), 4096));
        }
    }
    if !failures.is_empty() {
        let mut message = format!(
            "{} in run {}, exit code {}",
            text::count(failures.len(), "failure"),
            record.id,
            record.exit_code
        );
        if shown < failures.len() {
            message += &format!("; GitHub shows only {shown} of them here");
        }
        commands.annotate("notice", &[("title", "Testfile".to_owned())], &message);
    }
}

fn title(name: &str) -> (&'static str, String) {
    ("title", text::cut(&format!("Testfile: {name}"), 255).into_owned())
}

/// None in a merge, which has no checkout, and whose legs have marked the line already.
fn file_in(workspace: &Path, run: &Run, case: &Case) -> Option<String> {
    let project = run.directory.ancestors().nth(3).filter(|_| run.record.merged.is_none())?;
    let file = dunce::canonicalize(project.join(case.file.as_ref()?)).ok()?;
    file.strip_prefix(dunce::canonicalize(workspace).ok()?).ok().map(text::to_slash_path)
}

fn describe(case: &Case) -> String {
    let parts: Vec<_> =
        [case.message.clone(), case.place(), case.details.clone()].into_iter().flatten().collect();
    if parts.is_empty() { case.status.name().to_owned() } else { parts.join("\n") }
}
