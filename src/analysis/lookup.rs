//! Finds a test in a run, and what belongs to it.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::model::record::{RunRecord, ServiceEntry, SuiteNode, TestEntry};
use crate::store::logs;
use crate::store::run::Run;
use crate::text;

/// Among the results of `path` that have all `variants`, the first bad one, else the first.
pub fn test<'a>(
    record: &'a RunRecord,
    path: &str,
    variants: &[(String, String)],
) -> Result<&'a TestEntry> {
    let results = || record.tests.iter().filter(|test| test.path == path);
    let fits = |test: &&TestEntry| {
        variants.iter().all(|(key, value)| {
            test.variants.get(key).or_else(|| record.variants.get(key)) == Some(value)
        })
    };
    if let Some(test) = results().filter(fits).min_by_key(|test| !test.status.is_bad()) {
        return Ok(test);
    }
    let (id, name) = (text::one_line(&record.id), text::one_line(path));
    if results().next().is_some() {
        let wanted: Vec<_> = variants.iter().map(|(key, value)| format!("{key}={value}")).collect();
        bail!("the run {id} has no result of `{name}` with {}", wanted.join(" and "));
    }
    let paths = || record.tests.iter().map(|test| &*test.path);
    let advice = match paths().find(|known| known.ends_with(&format!("/{path}"))) {
        Some(known) => format!("; did you mean `{known}`?"),
        None => text::suggestion(path, paths()),
    };
    bail!("the run {id} has no test `{name}`{}", text::one_line(&advice))
}

/// The suite's nodes from the root down to `path`; none if it is not there.
pub fn lineage<'a>(record: &'a RunRecord, path: &str) -> Vec<&'a SuiteNode> {
    let nodes = record.suite.as_ref().and_then(|root| root.find_with_ancestors(path));
    nodes.into_iter().flatten().rev().collect()
}

/// What ran for this test on its leg: the top-level services, its ancestors' and its own.
pub fn services<'a>(record: &'a RunRecord, test: &TestEntry) -> Vec<&'a ServiceEntry> {
    let on_leg = || {
        record.services.iter().filter(|service| match &test.origin {
            Some(_) => service.origin == test.origin,
            None => test.variants.iter().all(|(key, own)| service.variants.get(key) == Some(own)),
        })
    };
    // The TypeScript runner names no owners: there, a top-level service is one that no test declares.
    let has_owners = record.services.iter().any(|service| service.owner.is_some());
    let nodes = record.suite.iter().flat_map(SuiteNode::walk);
    let declared: HashSet<_> = nodes.flat_map(|node| &node.services).collect();
    let mut found: Vec<_> = on_leg()
        .filter(|service| service.owner.is_none())
        .filter(|service| has_owners || !declared.contains(&service.name))
        .collect();
    for node in lineage(record, &test.path) {
        for name in &node.services {
            let named = || on_leg().filter(|service| service.name == *name);
            let own = named().rfind(|service| service.owner.as_ref() == Some(&node.path));
            // A shared one is owned by whichever test started it.
            found.extend(own.or_else(|| named().next().filter(|_| test.started_at.is_some())));
        }
    }
    found
}

/// The path under which a leaf's cases are compared: cases move between the parts of a `split`.
pub fn case_owner(test: &TestEntry) -> &str {
    test.split.as_ref().map_or(&test.path, |share| &share.test)
}

/// The last lines of a log, with their colours. Nothing if there are none.
pub fn log_tail(run: &Run, log: Option<&str>, lines: usize) -> Option<String> {
    logs::tail(&run.file(log?)?, lines).ok().filter(|tail| !tail.is_empty())
}

pub fn log(run: &Run, test: &TestEntry) -> Result<PathBuf> {
    test.log.as_ref().and_then(|log| run.file(log)).with_context(|| {
        let (id, path) = (text::one_line(&run.record.id), text::one_line(&test.path));
        format!("the run {id} has no log of `{path}`")
    })
}
