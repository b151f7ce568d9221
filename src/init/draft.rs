//! The Testfile while it is put together. Its strings are templates: see [`literal`].

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::directory::{Directory, Source};
use super::toolchain::Toolchain;
use super::{names, yaml};
use crate::text;

const PLACEHOLDER: &str =
    "echo 'Put the command that runs your tests into the Testfile, in place of this one.'; exit 1";

#[derive(Clone, Default)]
pub struct Draft {
    pub name: Option<String>,
    pub sources: Vec<String>,
    /// What was left out or needs a look, for the head of the file.
    pub notes: IndexSet<String>,
    pub unreadable: Vec<String>,
    pub toolchains: IndexSet<Toolchain>,
    pub forward_env: IndexSet<String>,
    pub secrets: IndexSet<String>,
    pub env_files: IndexSet<String>,
    pub env: IndexMap<String, String>,
    pub ports: IndexSet<String>,
    pub services: IndexMap<String, Value>,
    /// Installing and building, in order.
    pub preparations: Vec<Value>,
    pub checks: Vec<Value>,
    /// The checks write to the same files.
    pub is_serial: bool,
    /// Commands whose work the tests so far do, such as `go test`.
    pub covered: IndexSet<String>,
}

/// Foreign text as a template that gives just that text. The format has no escape, so the `$` of
/// a `${{` becomes the default of a value that never exists.
pub fn literal(text: &str) -> String {
    text.replace("${{", "${{ matrix._ || $ }}{{")
}

/// A test that runs `code` in `folder`.
pub fn leaf(directory: &Directory, name: &str, code: &str) -> Value {
    let mut test = json!({"name": name});
    if names::is_fast(name) {
        test["tags"] = json!(["fast"]);
    }
    if !directory.is_top() {
        test["name"] = format!("{} {name}", directory.relative).into();
        test["workdir"] = literal(&directory.relative).into();
    }
    test[if code.contains('\n') { "script" } else { "command" }] = literal(code).into();
    test
}

impl Draft {
    pub fn prepare(&mut self, mut step: Value) {
        step["shard"] = "each".into();
        self.preparations.push(step);
    }

    /// `origin` tells the test from an earlier one of the same name.
    pub fn check(&mut self, origin: &str, mut test: Value) {
        if self.checks.iter().any(|known| known["name"] == test["name"]) {
            test["name"] = format!("{origin} {}", test["name"].as_str().unwrap_or_default()).into();
        }
        self.checks.push(test);
    }

    pub fn cover(&mut self, commands: &[&str]) {
        self.covered.extend(commands.iter().map(|&command| command.to_owned()));
    }

    /// Why `code` adds nothing, if it has a command that is covered.
    pub fn repetition(&self, code: &str) -> Option<String> {
        let command = self.covered.iter().find(|command| names::mentions(code, command))?;
        Some(format!("its `{command}` is covered, though not with its flags"))
    }

    pub fn leave_out(&mut self, what: &str, why: &str) {
        self.notes.insert(format!("left out {what}: {why}"));
    }

    pub fn skip(&mut self, source: &Source, cause: &anyhow::Error) {
        self.unreadable.push(format!("skipped {}: {cause:#}", source.label()));
    }

    /// Reads a file that adds to another. It may be missing, but one that is broken is named.
    pub fn read_extra<'a, T: Default>(
        &mut self,
        source: &Source<'a>,
        read: impl FnOnce(&Source<'a>) -> anyhow::Result<T>,
    ) -> T {
        // `.env` may be a virtual environment.
        if !source.directory.path(&source.name).is_file() {
            return T::default();
        }
        read(source).inspect_err(|cause| self.skip(source, cause)).unwrap_or_default()
    }

    pub fn render(&self) -> String {
        let repository = env!("CARGO_PKG_REPOSITORY").trim_start_matches("https://github.com/");
        let mut head = vec![format!(
            "yaml-language-server: $schema=https://raw.githubusercontent.com/{repository}/main/schema/testfile.schema.json"
        )];
        if !self.sources.is_empty() {
            head.push(format!("Written by `testfile init` from {}.", self.sources.join(", ")));
        }
        head.extend(self.unreadable.iter().chain(&self.notes).map(|note| format!("- {note}")));
        let head: String = head.iter().map(|line| yaml::comment(&text::one_line(line))).collect();
        let sections = self.sections().map(|section| yaml::document(&without_empty(section)));
        let sections: Vec<_> = sections.into_iter().filter(|text| !text.is_empty()).collect();
        head + &sections.join("\n")
    }

    fn sections(&self) -> [Value; 5] {
        let of_toolchains = self.toolchains.iter().flat_map(|toolchain| toolchain.variables());
        let forwarded: IndexSet<_> =
            of_toolchains.chain(self.forward_env.iter().map(String::as_str)).collect();
        let ports: Map<_, _> =
            self.ports.iter().map(|name| (name.clone(), "random".into())).collect();
        [
            json!({"version": 0, "name": self.name}),
            json!({
                "forwardEnv": forwarded,
                "secrets": self.secrets,
                "envFile": self.env_files,
                "env": self.env,
            }),
            json!({"ports": ports}),
            json!({"services": self.services}),
            json!({"test": self.root()}),
        ]
    }

    fn root(&self) -> Value {
        let checks = match self.checks.as_slice() {
            [] => json!({"name": "test", "command": PLACEHOLDER}),
            [only] => only.clone(),
            several => without_empty(json!({
                "name": "checks",
                "maxParallel": self.is_serial.then_some(1),
                "parallel": several,
            })),
        };
        if self.preparations.is_empty() && self.checks.len() < 2 {
            return checks;
        }
        let steps: Vec<_> = self.preparations.iter().chain([&checks]).collect();
        json!({"name": "all", "sequence": steps})
    }
}

/// A map without the keys whose value is null, an empty list or an empty map.
pub fn without_empty(mut map: Value) -> Value {
    if let Some(map) = map.as_object_mut() {
        map.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    map
}
