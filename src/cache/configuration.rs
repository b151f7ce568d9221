//! Everything but files, images and prerequisites that can change a test's outcome.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::digest::{Digest, compute_digest};
use crate::document::model::Leaf;
use crate::env::{affects_results, is_essential};
use crate::plan::preview::{Level, port_placeholder};
use crate::plan::scope::{Host, JUNIT_VARIABLE};
use crate::plan::suite::Suite;

#[derive(Clone, Serialize, Deserialize)]
pub struct Configuration {
    pub digest: Digest,
    /// A truncated digest of each part by its description, only to explain a miss.
    parts: BTreeMap<String, u16>,
}

#[derive(Default)]
struct Parts(BTreeMap<String, Vec<(usize, String)>>);

impl Parts {
    /// `depth` counts the levels above the test.
    fn add(&mut self, description: impl Into<String>, depth: usize, value: impl Serialize) {
        let value = json!(value);
        if !value.is_null() {
            self.0.entry(description.into()).or_default().push((depth, value.to_string()));
        }
    }
}

impl Configuration {
    /// Templates count as written, beside all the values that they could resolve to.
    /// `levels` go from the test up to the document.
    pub fn new<'a>(
        suite: &Suite,
        host: &Host,
        leaf: &Leaf,
        split_files: Option<&Vec<String>>,
        levels: &[&Level],
        random_ports: impl Iterator<Item = (&'a String, &'a u16)>,
    ) -> Self {
        let random_ports: Vec<_> = random_ports
            .map(|(name, number)| (number.to_string(), port_placeholder(name)))
            .collect();
        let junit = levels[0].scope.env.non_empty(JUNIT_VARIABLE).unwrap_or(JUNIT_VARIABLE);
        let normalize =
            |text: &str| replace_ports(&text.replace(junit, JUNIT_VARIABLE), &random_ports);
        let is_incidental = |name: &str, value: &str| {
            is_essential(name) && !affects_results(name) && host.env.get(name) == Some(value)
        };

        let mut parts = Parts::default();
        let platform = [env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH];
        parts.add("the platform or the version of testfile", 0, platform);
        parts.add("the command", 0, &leaf.code);
        parts.add("`shell`", 0, &leaf.shell);
        parts.add("`inputs`", 0, &leaf.inputs);
        parts.add("`allowEmpty`", 0, leaf.allow_empty);
        parts.add("the file list of `split`", 0, split_files);
        for (depth, level) in levels.iter().enumerate() {
            let test = level.test.and_then(|id| suite[id].test());
            let context = match level.test {
                Some(id) => &suite[id].written.context,
                None => &suite.document.context,
            };
            let runs_commands = depth == 0
                || !context.services.is_empty()
                || test.is_some_and(|test| test.setup.is_some() || test.teardown.is_some());
            if runs_commands {
                let scope = &level.scope;
                parts.add("`workdir`", depth, normalize(&scope.workdir.to_string_lossy()));
                parts.add("the matrix", depth, &scope.matrix);
                for (name, value) in scope.env.iter().filter(|(n, v)| !is_incidental(n, v)) {
                    parts.add(format!("the variable {name}"), depth, normalize(value));
                }
                for (name, number) in &scope.ports {
                    parts.add(format!("the port {name}"), depth, normalize(number));
                }
            }
            for (name, template) in &context.env {
                parts.add(format!("the variable {name}"), depth, [template]);
            }
            for (name, service) in &context.services {
                parts.add(format!("the service {name}"), depth, service);
            }
            if let Some(test) = test {
                parts.add("`setup`", depth, &test.setup);
                parts.add("`teardown`", depth, &test.teardown);
                parts.add("`container`", depth, &test.container);
                parts.add("`artifacts`", depth, &test.artifacts);
                parts.add("`timeout`", depth, test.timeout);
            }
        }
        let digest = compute_digest(&parts.0);
        let truncate = |(description, values)| (description, compute_digest(&values).truncate());
        Self { digest, parts: parts.0.into_iter().map(truncate).collect() }
    }

    /// Names what differs from `earlier`.
    pub fn describe_difference(&self, earlier: &Self) -> String {
        let mut descriptions = self.parts.keys().chain(earlier.parts.keys());
        let part = descriptions.find(|part| self.parts.get(*part) != earlier.parts.get(*part));
        format!("{} changed", part.map_or("its configuration", String::as_str))
    }
}

/// Replaces each whole number in `text` that is a random port by its placeholder.
fn replace_ports(text: &str, ports: &[(String, String)]) -> String {
    let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let replace = |run| {
        let port = ports.iter().find(|(number, _)| number.as_bytes() == run);
        port.map_or(run, |(_, placeholder)| placeholder.as_bytes())
    };
    String::from_utf8_lossy_owned(runs.map(replace).collect::<Vec<_>>().concat())
}
