//! The settings of `testfile ci`. Each is a flag, an input of the action and a `TESTFILE_` variable.

use std::collections::HashMap;
use std::fmt::Display;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use super::{Job, System};
use crate::env::Env;
use crate::export::Reporter;
use crate::merge::Expectation;
use crate::model::record::{Pairs, ShardIndex};
use crate::plan::filter::Filters;
use crate::text::Choice;
use crate::{container, text};

#[derive(Clone, Copy)]
pub enum Shape {
    Switch(bool),
    Text(&'static str),
    List(&'static str),
}
use Shape::{List, Switch, Text};

#[rustfmt::skip]
pub const GENERAL: &[(&str, Shape, &str)] = &[
    ("path", Text("PATH"), "A Testfile, or a folder that holds one [default: .]"),
    ("command", Text("NAME"), "`start`, `merge`, or `install`, which does nothing [default: start]"),
    ("filter", Text("VALUE"), "Keep tests by a part of their path, by tag, or by KEY:VALUE of a matrix"),
    ("filter-name", Text("TEXT"), "Keep tests whose path contains the text"),
    ("filter-tags", Text("A,B"), "Keep tests that have one of the tags"),
    ("filter-matrix", Text("KEY:VALUE"), "Keep only the matrix instances with that value"),
    ("changed", Switch(false), "Keep the tests whose `inputs` changed in git"),
    ("changed-since", Text("REF"), "The base for --changed [default: the pull request's]"),
    ("shard", Text("I/N"), "Run one share of the tests; `auto` asks the CI system which"),
    ("timings", Text("FILE"), "Balance the shards by this file"),
    ("fail-fast", Switch(false), "Stop everything at the first failure"),
    ("max-parallel", Text("N"), "Run at most N tests at a time"),
    ("engine", Text("NAME"), "`podman`, `docker` or `kubernetes`"),
    ("variants", List("KEY=VALUE"), "What tells this run from its siblings"),
    ("labels", List("KEY=VALUE"), "Labels to search by"),
    ("auto-labels", Switch(true), "Add the branch, commit, job and so on as labels"),
    ("reporter", Text("FORMAT"), "Write a `junit` or `json` report"),
    ("output", Text("FILE"), "Where the report goes"),
    ("doctor", Switch(true), "Check the machine first"),
    ("expect", List("N|KEY=A,B"), "The legs that a merge needs"),
    ("subject", Text("SUBJECT"), "What is under test: NAME@sha256:…, a file, or HEAD"),
    ("cdevents", Text("URL"), "Send CDEvents to this address"),
    ("s3", Text("PREFIX"), "Push the run to s3://BUCKET/PREFIX"),
];

#[rustfmt::skip]
pub const GITHUB: &[(&str, Shape, &str)] = &[
    ("needs", Text("JSON"), "For a merge: toJSON(needs), to fail for a job that failed without a failed run"),
    ("annotations", Switch(true), "Annotate failures"),
    ("summary", Switch(true), "Write the job summary"),
    ("statuses", Switch(false), "Post a commit status per test"),
    ("status-prefix", Text("TEXT"), "How their names begin [default: \"Testfile: \"]"),
    ("comment", Switch(false), "Keep one comment on the pull request up to date"),
    ("token", Text("TOKEN"), "For statuses and the comment; better given as TESTFILE_TOKEN"),
    ("upload-run", Switch(true), "Upload the run as an artifact"),
    ("artifact-name", Text("NAME"), "Its name [default: testfile-run, with the job and leg in a matrix]"),
    ("artifact-prefix", Text("TEXT"), "A merge takes the artifacts that start so [default: testfile-run]"),
    ("retention-days", Text("N"), "How long the artifact is kept"),
];

pub const DEFAULT_ARTIFACT: &str = "testfile-run";

pub fn definitions() -> impl Iterator<Item = &'static (&'static str, Shape, &'static str)> {
    GENERAL.iter().chain(GITHUB)
}

/// The flags as typed. They are checked later, when a mistake can still be published as the outcome.
#[derive(Clone, Debug, Default)]
pub struct Flags(pub HashMap<&'static str, Vec<String>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Start,
    Merge,
    Install,
    Upload,
}

impl Choice for Command {
    const ALL: &'static [Self] = &[Self::Start, Self::Merge, Self::Install];

    fn name(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Merge => "merge",
            Self::Install => "install",
            Self::Upload => "upload",
        }
    }
}

pub struct Settings {
    pub command: Command,
    pub path: PathBuf,
    pub filters: Filters,
    pub changed: bool,
    pub changed_since: Option<String>,
    pub shard: Option<ShardIndex>,
    pub timings: Option<PathBuf>,
    pub fail_fast: bool,
    pub max_parallel: Option<NonZeroUsize>,
    pub engine: Option<container::Kind>,
    pub variants: Pairs,
    pub labels: Pairs,
    pub reporter: Option<Reporter>,
    pub output: Option<PathBuf>,
    pub doctor: bool,
    pub expect: Expectation,
    pub subject: Option<String>,
    pub cdevents: Option<String>,
    pub s3: Option<String>,
    pub annotations: bool,
    pub summary: bool,
    pub statuses: bool,
    pub status_prefix: String,
    pub comment: bool,
    pub token: Option<String>,
    pub upload_run: bool,
    pub artifact_name: Option<String>,
    pub artifact_prefix: String,
    pub retention_days: Option<NonZeroU32>,
}

impl Settings {
    /// `command` is the one that the command line has named.
    pub fn read(
        flags: &Flags,
        command: Option<Command>,
        env: &Env,
        system: &dyn System,
    ) -> Result<Self> {
        let job = system.job();
        let given = SettingsReader { flags, env, system, job: &job };
        let list = |name| given.text(name).into_iter().collect();
        let command = command.or(given.parsed("command", Choice::parse)?).unwrap_or(Command::Start);
        let changed = given.switch("changed")?;
        let shard = given.parsed("shard", |text| parse_shard(text, &job))?;
        Ok(Self {
            command,
            path: given.text("path").unwrap_or(".".to_owned()).into(),
            filters: Filters {
                any: list("filter"),
                names: list("filter-name"),
                tags: list("filter-tags"),
                matrix: list("filter-matrix"),
                ..Filters::default()
            },
            changed,
            changed_since: given.text("changed-since").filter(|_| changed),
            shard,
            timings: given.text("timings").map(PathBuf::from),
            fail_fast: given.switch("fail-fast")?,
            max_parallel: given.parsed("max-parallel", positive)?,
            engine: given.parsed("engine", Choice::parse)?,
            variants: given.variants(shard)?,
            labels: given.labels()?,
            reporter: given.parsed("reporter", Choice::parse)?,
            output: given.text("output").map(PathBuf::from),
            doctor: given.switch("doctor")?,
            expect: given.expectation()?.with_needs(given.text("needs").as_deref())?,
            subject: given.text("subject"),
            cdevents: given.text("cdevents"),
            s3: given.text("s3"),
            annotations: given.switch("annotations")?,
            summary: given.switch("summary")?,
            statuses: given.switch("statuses")?,
            // Not trimmed, and empty when it is given so.
            status_prefix: given
                .find("status-prefix")
                .map_or("Testfile: ".to_owned(), |(_, values)| values.concat()),
            comment: given.switch("comment")?,
            token: given.text("token"),
            upload_run: given.switch("upload-run")?,
            artifact_name: given.parsed("artifact-name", artifact_name)?,
            artifact_prefix: given.text("artifact-prefix").unwrap_or(DEFAULT_ARTIFACT.to_owned()),
            retention_days: given.parsed("retention-days", positive)?,
        })
    }
}

struct SettingsReader<'a> {
    flags: &'a Flags,
    env: &'a Env,
    system: &'a dyn System,
    job: &'a Job,
}

enum Source {
    Flag,
    Input,
    Variable,
}

impl Source {
    fn spell(&self, name: &str) -> String {
        match self {
            Self::Flag => format!("--{name}"),
            Self::Input => format!("the input `{name}`"),
            Self::Variable => format!("TESTFILE_{}", name.to_uppercase().replace('-', "_")),
        }
    }
}

impl SettingsReader<'_> {
    /// The first source that has a value, else the first that mentions the setting at all.
    fn find(&self, name: &str) -> Option<(Source, Vec<String>)> {
        let single = |value: Option<&str>| value.map(|value| vec![value.to_owned()]);
        let sources = [
            (Source::Flag, self.flags.0.get(name).cloned()),
            (Source::Input, single(self.system.input(name))),
            (Source::Variable, single(self.env.get(&Source::Variable.spell(name)))),
        ];
        let mentions = sources.into_iter().filter_map(|(source, values)| Some((source, values?)));
        mentions.min_by_key(|(_, values)| values.iter().all(|value| value.trim().is_empty()))
    }

    fn text(&self, name: &str) -> Option<String> {
        let default = || self.job.defaults.iter().find(|(known, _)| *known == name)?.1.clone();
        let text = self.find(name).map(|(_, values)| values.concat()).or_else(default)?;
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn refuse(&self, name: &str, value: &str, why: impl Display) -> anyhow::Error {
        let source = self.find(name).map_or(Source::Flag, |(source, _)| source);
        anyhow!("{} is `{}`: {why}", source.spell(name), text::one_line(value))
    }

    fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let parse = |text: String| parse(&text).map_err(|why| self.refuse(name, &text, why));
        self.text(name).map(parse).transpose()
    }

    /// A flag's values are whole items. Other sources are cut at line ends and `separators`.
    fn parsed_list<T, E: Display>(
        &self,
        name: &str,
        separators: &[char],
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>> {
        let Some((source, values)) = self.find(name) else { return Ok(Vec::new()) };
        let cuts = |c| !matches!(source, Source::Flag) && (c == '\n' || separators.contains(&c));
        let items = values.iter().flat_map(|value| value.split(cuts)).map(str::trim);
        items
            .filter(|item| !item.is_empty())
            .map(|item| parse(item).map_err(|why| self.refuse(name, item, why)))
            .collect()
    }

    fn switch(&self, name: &str) -> Result<bool> {
        let parse = |text: &str| text.to_lowercase().parse().or(Err("expected `true` or `false`"));
        let is_on = |&(known, shape, _): &(_, _, _)| known == name && matches!(shape, Switch(true));
        Ok(self.parsed(name, parse)?.unwrap_or_else(|| definitions().any(is_on)))
    }

    fn variants(&self, shard: Option<ShardIndex>) -> Result<Pairs> {
        let squeeze = |text: &str| text.split_whitespace().collect::<String>();
        let parse = |item: &str| text::pair(&squeeze(item)).ok_or("expected KEY=VALUE");
        let mut variants = Pairs::from_iter(self.parsed_list("variants", &[','], parse)?);
        match shard {
            Some(shard) if self.job.has_shard_variant => {
                variants.entry("shard".to_owned()).or_insert(shard.to_string());
            }
            None if variants.is_empty() && self.job.leg.is_none_or(|leg| leg.total > 1) => {
                variants.clone_from(&self.job.matrix);
            }
            _ => {}
        }
        Ok(variants)
    }

    fn expectation(&self) -> Result<Expectation> {
        let check = |item: &str| {
            let parsed = Expectation::parse(&[item.to_owned()]);
            parsed.map(|_| item.to_owned()).or(Err("expected a number of legs, or KEY=A,B"))
        };
        Expectation::parse(&self.parsed_list("expect", &[], check)?)
    }

    fn labels(&self) -> Result<Pairs> {
        let derived = if self.switch("auto-labels")? { &self.job.labels[..] } else { &[] };
        let derived =
            derived.iter().filter_map(|(key, value)| Some(((*key).to_owned(), value.clone()?)));
        let own = self.parsed_list("labels", &[','], |item| anyhow::Ok(text::pair(item)))?;
        Ok(derived.chain(own.into_iter().flatten()).collect())
    }
}

fn parse_shard(text: &str, job: &Job) -> Result<ShardIndex, String> {
    if !text.eq_ignore_ascii_case("auto") {
        return text.parse().map_err(|why| format!("{why}, or `auto`"));
    }
    if job.matrix_keys > 1 {
        return Err(format!(
            "the job's matrix has {} keys, so each platform would get only some of the shards; \
             give I/N from the matrix, and the other keys as `variants`",
            job.matrix_keys
        ));
    }
    job.leg.ok_or("nothing says which of how many parallel jobs this is; give I/N".to_owned())
}

fn positive<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.parse().or(Err("expected a number from 1"))
}

fn artifact_name(text: &str) -> Result<String, &'static str> {
    if text.contains(['"', ':', '<', '>', '|', '*', '?', '\\', '/', '\r', '\n']) {
        return Err(r#"an artifact's name cannot hold a line break or any of " : < > | * ? \ /"#);
    }
    Ok(text.to_owned())
}
