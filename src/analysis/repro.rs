//! What it takes to run one recorded test again.

use indexmap::IndexSet;
use serde::Serialize;

use super::explain::Heading;
use super::lookup;
use super::rerun_command::RerunCommand;
use crate::document::overrides::CONFIG_FLAG;
use crate::model::record::{FromEnvironment, MergedRun, Pairs, Status, TestEntry};
use crate::store::run::Run;

pub const DEFAULT_LOG_LINES: usize = 40;
const SET_BY_THE_RUNNER: [&str; 3] = ["CI", "FORCE_COLOR", "TESTFILE_OS"];

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Repro {
    pub run: Source,
    pub test: Test,
    pub command: String,
    /// Opens a shell in the test's surroundings instead.
    #[serde(skip)]
    pub shell_command: String,
    pub env: Pairs,
    pub services: Vec<Service>,
    pub artifacts: Vec<String>,
    /// With its colours.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_tail: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    #[serde(flatten)]
    pub heading: Heading,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(skip_serializing_if = "FromEnvironment::is_empty")]
    pub from_environment: FromEnvironment,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Test {
    pub path: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "IndexSet::is_empty")]
    pub tags: IndexSet<String>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub matrix: Pairs,
}

#[derive(Debug, Serialize)]
pub struct Service {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
}

impl Repro {
    /// `test` is one of the run's, as from `lookup::test`.
    pub fn of(run: &Run, test: &TestEntry, log_lines: usize) -> Self {
        let record = &run.record;
        let lineage = lookup::lineage(record, &test.path);
        let matrix = lineage.last().map_or_default(|node| node.matrix.clone());
        let mut heading = Heading { duration_ms: None, ..Heading::of(record) };
        heading.variants.extend(test.variants.clone());
        let merge = record.merged.as_ref().zip(test.origin.as_ref());
        let legs = merge.and_then(|(merged, id)| MergedRun::lineage(&merged.runs, id));
        let legs = legs.unwrap_or_default();
        heading.machine = heading.machine.or_else(|| legs.first()?.machine.clone());
        let handed = legs.first().map_or(&record.from_environment, |leg| &leg.from_environment);

        let variables = handed.overrides.iter().filter(|it| it.from != CONFIG_FLAG);
        let command = RerunCommand::new(record, test);

        let mut env = record.env.clone();
        env.extend(legs.iter().flat_map(|leg| leg.env.clone()));
        env.retain(|name, _| !SET_BY_THE_RUNNER.contains(&name.as_str()));
        env.extend(variables.map(|it| (it.from.clone(), it.value.clone())));

        let mut services: Vec<_> = (lookup::services(record, test).into_iter())
            .map(|it| Service {
                name: it.name.clone(),
                status: it.status.clone(),
                log: it.log.clone(),
            })
            .collect();
        for name in lineage.iter().flat_map(|node| &node.services) {
            if !services.iter().any(|service| service.name == *name) {
                services.push(Service { name: name.clone(), status: None, log: None });
            }
        }
        Self {
            run: Source { heading, origin: test.origin.clone(), from_environment: handed.clone() },
            test: Test {
                path: test.path.clone(),
                status: test.status,
                duration_ms: test.duration_ms,
                error: test.error.clone(),
                reason: test.reason.clone(),
                tags: lineage.iter().flat_map(|node| node.tags.clone()).collect(),
                matrix,
            },
            command: command.format_start(),
            shell_command: command.format_shell(),
            env,
            services,
            artifacts: test.artifacts.clone(),
            log_tail: lookup::log_tail(run, test.log.as_deref(), log_lines),
        }
    }
}
