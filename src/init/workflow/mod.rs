//! A GitHub workflow's jobs, as far as they check something and can run on any machine.

mod expression;
mod job;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::directory::{Directory, Source, entries, strings};
use super::draft::Draft;
use super::names;

/// The workflow that most likely tests: by its triggers, then by its name, then the first.
pub fn detect<'a>(top: &Directory<'a>) -> Option<Source<'a>> {
    let mut found = all(top);
    found.retain(|source| {
        let runs_on_changes =
            source.yaml().map_or(true, |workflow| runs_on_changes(&workflow["on"]));
        runs_on_changes
            && (is_about_tests(&source.name) || !names::sounds_like_shipping(&source.name))
    });
    found.into_iter().min_by_key(|source| !is_about_tests(&source.name))
}

/// For hints about which tools the project uses.
pub fn all_text(top: &Directory) -> String {
    all(top).iter().map(|source| source.text().unwrap_or_default() + "\n").collect()
}

pub fn all<'a>(top: &Directory<'a>) -> Vec<Source<'a>> {
    let directory = top.below(".github/workflows");
    let names = directory.entries().into_iter();
    let names = names.filter(|name| name.ends_with(".yml") || name.ends_with(".yaml"));
    names.map(|name| directory.source(&name)).collect()
}

fn is_about_tests(name: &str) -> bool {
    names::has_word(name, &["ci", "test", "tests"])
}

fn runs_on_changes(on: &Value) -> bool {
    let is_for_tags = !on["push"]["tags"].is_null() && on["push"]["branches"].is_null();
    let events = strings(on);
    on.is_null() || events.contains(&"pull_request") || events.contains(&"push") && !is_for_tags
}

pub fn import(source: &Source, draft: &mut Draft) -> Result<()> {
    let workflow = source.yaml()?;
    ensure!(workflow["jobs"].is_object(), "it has no `jobs`");
    let earlier = (!source.is_named && !draft.checks.is_empty()).then(|| draft.clone());
    for (id, written) in entries(&workflow["jobs"]) {
        let mut extended = draft.clone();
        let job = job::Job { id, written, workflow: &workflow, earlier: earlier.as_ref() };
        match job.import(&mut extended) {
            Ok(()) => *draft = extended,
            Err(why) => draft.leave_out(&format!("the job {id}"), &why.to_string()),
        }
    }
    Ok(())
}
