//! The rest of a record: where it ran, its services, its environment and its files.

use askama::Template;

use crate::model::record::describe_pairs;
use crate::store::run::RECORD_FILE;
use crate::view::web::run_view::RunView;

const MAX_SERVICES: usize = 500;

#[derive(Template)]
#[template(path = "details.html", config = "src/view/web/askama.toml")]
pub struct Details<'a> {
    shown: &'a RunView,
    /// Titles, each with its names and values.
    sections: Vec<(&'static str, Vec<(String, String)>)>,
    files: Vec<&'a str>,
}

impl<'a> Details<'a> {
    pub fn of(shown: &'a RunView) -> Self {
        let record = shown.record();
        let (ci, handed) = (record.ci.clone().unwrap_or_default(), &record.from_environment);
        let tested = record.tested.as_ref();
        let facts = [
            ("Id", Some(record.id.clone())),
            ("Started", Some(record.started_at.to_string())),
            ("Exit code", (!shown.is_live).then(|| record.exit_code.to_string())),
            ("Cancelled", (record.cancelled && !shown.is_live).then(|| "yes".to_owned())),
            ("Machine", record.machine.clone()),
            ("Variants", Some(describe_pairs(&record.variants))),
            ("Labels", Some(describe_pairs(&record.labels))),
            ("Shard", record.shard.as_ref().map(|shard| shard.position().to_string())),
            ("Commit", ci.commit),
            ("Pipeline run", ci.run),
            ("Job", ci.job),
            ("Attempt", ci.attempt.map(|attempt| attempt.to_string())),
            ("Subject", tested.and_then(|tested| tested.subject.clone())),
            ("Testfile digest", tested.map(|tested| tested.config.clone())),
            ("Handed-in variables", Some(handed.variables.join(", "))),
            ("Handed-in secrets", Some(handed.secrets.join(", "))),
        ];
        let given = |(name, value): (&str, Option<String>)| {
            Some((name.to_owned(), value.filter(|value| !value.is_empty())?))
        };
        let mut sections = vec![("Run", facts.into_iter().filter_map(given).collect::<Vec<_>>())];
        // A report travels further than a run's folder does.
        if !shown.is_report {
            let overrides = handed.overrides.iter().map(|it| (it.path.clone(), it.value.clone()));
            let ports = record.ports.iter().map(|(name, port)| (name.clone(), port.to_string()));
            sections.push(("Overrides", overrides.collect()));
            sections.push(("Environment", record.env.clone().into_iter().collect()));
            sections.push(("Ports", ports.collect()));
        }
        sections.retain(|(_, facts)| !facts.is_empty());
        let files = [RECORD_FILE].into_iter().chain(record.junit.as_deref());
        let files = files.filter(|file| shown.run.file(file).is_some()).collect();
        Self { shown, sections, files }
    }
}
