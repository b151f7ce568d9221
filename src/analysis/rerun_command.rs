//! Builds the POSIX shell command that runs a recorded test again, from the record alone.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use indexmap::IndexSet;

use super::lookup;
use crate::document::overrides::CONFIG_FLAG;
use crate::document::template::is_identifier;
use crate::model::invocation::Invocation;
use crate::model::record::{
    FromEnvironment, MergedRun, Pairs, RunRecord, Status, SuiteNode, TestEntry, without_shard,
};
use crate::text;

/// In a summary, `testfile repro` replaces a longer command, as of a shard with many files.
const MAX_SUMMARY_COMMAND_BYTES: usize = 4096;
const MASK: &str = "***";

pub struct RerunCommand<'a> {
    record: &'a RunRecord,
    test: &'a TestEntry,
    /// This and `environment` are those of the leg that ran `test`.
    invocation: &'a Invocation,
    environment: &'a FromEnvironment,
}

impl<'a> RerunCommand<'a> {
    /// `test` is an entry of `record`.
    pub fn new(record: &'a RunRecord, test: &'a TestEntry) -> Self {
        let (invocation, environment) = match find_leg(record, test) {
            Some(leg) => (&leg.invocation, &leg.from_environment),
            None => (&record.invocation, &record.from_environment),
        };
        Self { record, test, invocation, environment }
    }

    /// Runs the test and its prerequisites.
    pub fn format_start(&self) -> String {
        let lineage = lookup::lineage(self.record, &self.test.path);
        let prerequisites = list_prerequisites(&lineage);
        let mut command = self.format_start_prefix();
        command += &format_option("--only", &self.test.path);
        command.extend(prerequisites.iter().map(|path| format_option("--only", path)));
        command.extend(self.list_files().iter().map(|file| format_option("--file", file)));
        command += &self.format_settings();
        // The path already identifies the instance, and `-m` would deselect other instances.
        if let Some(node) =
            lineage.last().filter(|it| it.kind.is_leaf() && prerequisites.is_empty())
        {
            let pairs = node.matrix.iter().filter(|(key, value)| is_filterable(key, value));
            command
                .extend(pairs.map(|(key, value)| format_option("-m", &format!("{key}:{value}"))));
        }
        command += &format_variants(&self.list_variants());
        if self.invocation.no_cache || self.may_hit_cache(lineage.last().copied()) {
            command += " --no-cache";
        }
        command
    }

    /// As `format_start`, but of bounded length.
    pub fn format_for_summary(&self) -> String {
        let command = self.format_start();
        if command.len() <= MAX_SUMMARY_COMMAND_BYTES {
            return command;
        }
        let (id, path) = (quote_word(&self.record.id), quote_word(&self.test.path));
        let variants = format_variants(&self.test.variants);
        format!("testfile repro {id} {path}{}{variants}", self.format_path())
    }

    /// Runs every failed test with the settings that this test had.
    pub fn format_start_failed(&self) -> String {
        let (prefix, settings) = (self.format_start_prefix(), self.format_settings());
        format!("{prefix}{settings}{} --failed", format_variants(&self.list_variants()))
    }

    /// Opens a shell with the test's services and environment.
    pub fn format_shell(&self) -> String {
        format!(
            "{}testfile shell {}{}{}{}",
            self.format_assignments(),
            quote_word(&self.test.path),
            self.format_path(),
            format_joined_option("--engine", self.invocation.engine.as_deref()),
            self.format_settings()
        )
    }

    fn format_start_prefix(&self) -> String {
        let Invocation { engine, worker_image, subject, .. } = self.invocation;
        format!(
            "{}testfile start{}{}{}{}{}",
            self.format_assignments(),
            self.format_path(),
            format_joined_option("--engine", engine.as_deref()),
            if worker_image.is_some() { " --workers=1" } else { "" },
            format_joined_option("--image", worker_image.as_deref()),
            format_joined_option("--subject", subject.as_deref()),
        )
    }

    fn format_path(&self) -> String {
        self.invocation.path.as_ref().map_or_default(|path| {
            format!(" {}{}", if path.starts_with('-') { "./" } else { "" }, quote_word(path))
        })
    }

    fn format_settings(&self) -> String {
        let flags = self.environment.overrides.iter().filter(|it| it.from == CONFIG_FLAG);
        let overrides = flags.map(|it| format_option("-c", &format!("{}={}", it.path, it.value)));
        let patterns = self.invocation.forward_env.iter();
        overrides.chain(patterns.map(|pattern| format_option("--forward-env", pattern))).collect()
    }

    /// A variable whose value is not recorded expands as `${NAME?}`, so that the shell refuses
    /// the command while it is unset, rather than running the test without it.
    fn format_assignments(&self) -> String {
        let overrides = self.environment.overrides.iter();
        let (masked, known): (Vec<_>, Vec<_>) = overrides
            .filter(|it| it.from.starts_with("TESTFILE_CONFIG_"))
            .partition(|it| it.value.contains(MASK));
        let variables =
            self.environment.variables.iter().map(|name| format!("TESTFILE_ENV_{name}"));
        let required: IndexSet<_> = variables
            .chain(self.invocation.host_variables.iter().cloned())
            .chain(masked.iter().map(|it| it.from.clone()))
            .filter(|name| is_identifier(name, ""))
            .collect();
        let mut prefix: String =
            required.iter().map(|name| format!("{name}=\"${{{name}?}}\" ")).collect();
        if !known.iter().all(|it| is_identifier(&it.from, "")) {
            prefix += "env ";
        }
        for setting in known {
            let _ = write!(prefix, "{}={} ", quote_word(&setting.from), quote_word(&setting.value));
        }
        prefix
    }

    /// Without `shard`: the rerun is not a shard, and `--file` selects the shard's files.
    fn list_variants(&self) -> Pairs {
        let mut variants = self.record.variants.clone();
        variants.extend(self.test.variants.clone());
        without_shard(&variants)
    }

    /// The files of a `split` test or of one of its parts; none if it ran all files.
    fn list_files(&self) -> IndexSet<&'a str> {
        let (record, test) = (self.record, self.test);
        let entries = match test.split {
            Some(_) => std::slice::from_ref(test),
            None if record.merged.is_none() => &record.tests,
            None => &[],
        };
        let is_sharded = record.shard.is_some() || record.merged.is_some();
        let shares = entries.iter().filter_map(|entry| entry.split.as_ref());
        let subsets = shares.filter(|share| match share.test == test.path {
            true => is_sharded || share.partial,
            false => test.split.is_some(),
        });
        subsets.flat_map(|share| &share.files).map(String::as_str).collect()
    }

    /// Whether the test or a descendant was a cache hit, or may have stored its pass.
    /// The runner records a `reason` for each cache lookup.
    fn may_hit_cache(&self, node: Option<&SuiteNode>) -> bool {
        let is_cached = |test: &TestEntry| {
            test.cached || test.status == Status::Passed && test.reason.is_some()
        };
        let Some(group) = node.filter(|node| !node.kind.is_leaf()) else {
            return is_cached(self.test);
        };
        let paths: HashSet<_> = group.walk().map(|node| &node.path).collect();
        self.record.tests.iter().any(|test| paths.contains(&test.path) && is_cached(test))
    }
}

/// A merged group or a test that no leg ran has no origin; a leg with its variants stands in.
fn find_leg<'a>(record: &'a RunRecord, test: &TestEntry) -> Option<&'a MergedRun> {
    let mut legs = record.merged.as_ref()?.runs.iter().flat_map(MergedRun::flattened);
    legs.find(|leg| match &test.origin {
        Some(origin) => leg.id == *origin,
        None => without_shard(&leg.variants) == without_shard(&test.variants),
    })
}

/// The transitive prerequisites of each node of `lineage`, in suite order. They are siblings, and
/// `--only` selects a whole subtree, which includes the prerequisites inside it.
fn list_prerequisites<'a>(lineage: &[&'a SuiteNode]) -> Vec<&'a str> {
    let mut paths = Vec::new();
    for [parent, node] in lineage.array_windows().filter(|[_, node]| !node.prerequisites.is_empty())
    {
        let siblings: HashMap<_, _> = parent.children.iter().map(|it| (&it.path, it)).collect();
        let (mut required, mut pending) = (HashSet::new(), vec![*node]);
        while let Some(next) = pending.pop() {
            let unseen = next.prerequisites.iter().filter(|path| required.insert(*path));
            pending.extend(unseen.filter_map(|path| siblings.get(path).copied()));
        }
        let children = parent.children.iter().map(|child| &child.path);
        paths.extend(children.filter(|path| required.contains(path)).map(String::as_str));
    }
    paths
}

/// Whether `-m` parses `key:value` back to this pair.
fn is_filterable(key: &str, value: &str) -> bool {
    !key.contains(':') && [key, value].iter().all(|text| !text.is_empty() && text.trim() == *text)
}

fn format_variants(variants: &Pairs) -> String {
    let pairs = variants.iter().map(|(key, value)| format!("{key}={value}"));
    pairs.map(|pair| format_option("--variant", &pair)).collect()
}

/// With a leading space. A value that looks like a flag is joined with `=`.
fn format_option(flag: &str, value: &str) -> String {
    format!(" {flag}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quote_word(value))
}

fn format_joined_option(flag: &str, value: Option<&str>) -> String {
    value.map_or_default(|value| format!(" {flag}={}", quote_word(value)))
}

/// Control characters become `printf` escapes, since views do not display them.
fn quote_word(word: &str) -> Cow<'_, str> {
    if !word.contains(char::is_control) {
        return text::shell_word(word);
    }
    let mut escaped = String::new();
    for c in word.chars() {
        if c.is_control() || c == '\\' {
            c.to_string().bytes().for_each(|byte| _ = write!(escaped, "\\0{byte:03o}"));
        } else {
            escaped.push(c);
        }
    }
    format!("\"$(printf %b {})\"", text::shell_word(&escaped)).into()
}
