//! GitHub's `${{ … }}`, where a template can stand in for it.

use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::Value;

use crate::document::template::is_identifier;
use crate::init::directory::{items, strings};
use crate::init::draft::literal;
use crate::init::names;
use crate::init::service::Service;

pub struct Expressions<'a> {
    pub services: &'a [Service],
    written_matrix: &'a Value,
    /// The variables met so far. The others pick a machine or a toolchain's version.
    pub matrix: IndexMap<String, Vec<String>>,
}

impl<'a> Expressions<'a> {
    pub fn new(services: &'a [Service], written_matrix: &'a Value) -> Self {
        Self { services, written_matrix, matrix: IndexMap::new() }
    }

    pub fn template(&mut self, mut text: &str) -> Result<String> {
        let mut result = String::new();
        while let Some((before, rest)) = text.split_once("${{") {
            let Some((inner, after)) = rest.split_once("}}") else { break };
            result += before;
            result += &self.expression(inner.trim())?;
            text = after;
        }
        result += &literal(text);
        Ok(self.services.iter().fold(result, |text, service| service.redirect(&text)))
    }

    fn expression(&mut self, inner: &str) -> Result<String> {
        let found = match inner.split_once('.') {
            Some(("env", name)) if is_identifier(name, "") => {
                Some(format!("${{{{ env.{name} || '' }}}}"))
            }
            Some(("matrix", key)) => self.matrix_variable(key),
            Some(("job", path)) => self.port(path),
            _ => None,
        };
        let Some(template) = found else { bail!("only GitHub knows `{inner}`") };
        Ok(template)
    }

    fn matrix_variable(&mut self, key: &str) -> Option<String> {
        let listed = self.written_matrix[key].as_array().map_or_default(Vec::as_slice);
        let included =
            items(&self.written_matrix["include"]).iter().filter_map(|entry| entry.get(key));
        let values: Option<indexmap::IndexSet<_>> =
            listed.iter().chain(included).map(Value::as_str).collect();
        let is_excluded = items(&self.written_matrix["exclude"])
            .iter()
            .any(|entry| strings(entry).contains(&key));
        let values = values.filter(|values| {
            !listed.is_empty() && !is_excluded && !values.iter().any(|value| value.contains("${{"))
        })?;
        let name = names::identifier(key, "");
        self.matrix.insert(name.clone(), values.into_iter().map(str::to_owned).collect());
        Some(format!("${{{{ matrix.{name} }}}}"))
    }

    /// `services.NAME.ports[5432]`
    fn port(&self, path: &str) -> Option<String> {
        let (host, number) = path.strip_prefix("services.")?.split_once(".ports")?;
        let number: u16 = number.trim_matches(['[', ']', '\'', '.']).parse().ok()?;
        let service = self.services.iter().find(|service| service.host == host)?;
        Some(service.ports.iter().find(|port| port.inner == number)?.template())
    }
}
