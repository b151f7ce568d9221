//! `run.yaml`, with its keys in writing order. Keys of other tools are kept in `other`.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use super::ancestry::Ancestry;
use super::event::CaseCounts;
pub use super::event::Status;
use super::invocation::Invocation;
pub use super::legs::{
    Ci, Merged, MergedRun, Missing, Shard, ShardIndex, SplitAssignment, describe_pairs,
    in_brackets, without_shard,
};
use super::suite::Kind;
use crate::document::overrides::Override;

pub type Pairs = IndexMap<String, String>;
pub type OtherKeys = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    #[serde(default)]
    pub id: String,
    pub started_at: Time,
    /// When a merged run was made. `History::latest` finds it in the first bytes of the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged_at: Option<Time>,
    #[serde(default)]
    pub duration_ms: u64,
    pub status: Status,
    #[serde(default)]
    pub exit_code: i32,
    #[serde(default)]
    pub cancelled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub variants: Pairs,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub labels: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci: Option<Ci>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tested: Option<Tested>,
    /// Absent outside a git work tree. A merged run has it only if its legs agree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitRevision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merged: Option<Merged>,
    #[serde(default)]
    pub env: Pairs,
    #[serde(default, skip_serializing_if = "FromEnvironment::is_empty")]
    pub from_environment: FromEnvironment,
    #[serde(default, skip_serializing_if = "Invocation::is_empty")]
    pub invocation: Invocation,
    #[serde(default)]
    pub ports: IndexMap<String, u16>,
    #[serde(default)]
    pub selected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<SuiteNode>,
    pub tests: Vec<TestEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<ServiceEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub junit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<Analysis>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

/// What a run is evidence about. A merged run has it only if all its legs agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tested {
    /// The Testfile's digest.
    pub config: String,
    /// `NAME@ALGORITHM:DIGEST`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// How `subject` differed at the end of the run, which then cannot be attested.
    #[serde(rename = "subjectChange", skip_serializing_if = "Option::is_none")]
    pub subject_change: Option<String>,
}

impl Tested {
    pub fn format_subject_warning(&self) -> Option<String> {
        let change = crate::text::one_line(self.subject_change.as_ref()?);
        Some(format!("the subject changed during the run, which cannot be attested: {change}"))
    }
}

/// The state of the git work tree when the run started. An unknown field is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitRevision {
    /// The full object id of `HEAD`; `None` before the first commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// `None` if `HEAD` is detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Whether the work tree differed from `commit`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modified: Option<bool>,
}

/// Written in UTC with three decimals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Time(pub Timestamp);

impl Time {
    pub fn now() -> Self {
        Self::from_ms(Timestamp::now().as_millisecond())
    }

    pub fn from_ms(milliseconds: i64) -> Self {
        Self(Timestamp::from_millisecond(milliseconds).unwrap_or_default())
    }

    pub fn ms(self) -> i64 {
        self.0.as_millisecond()
    }

    pub fn ms_since(self, earlier: Self) -> u64 {
        (self.ms() - earlier.ms()).max(0).cast_unsigned()
    }

    /// How a run's id begins.
    pub fn id_prefix(self) -> String {
        self.0.strftime("%Y%m%d-%H%M%S").to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:.3}", self.0)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FromEnvironment {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Override>,
}

impl FromEnvironment {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SuiteNode {
    pub name: String,
    pub path: String,
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub matrix: Pairs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub services: Vec<String>,
    #[serde(default, rename = "continueOnError", skip_serializing_if = "std::ops::Not::not")]
    pub continue_on_error: bool,
    /// The paths of the siblings that are direct prerequisites of this test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prerequisites: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<SuiteNode>,
}

impl SuiteNode {
    /// The node at `path`, then its ancestors up to `self`.
    pub fn find_with_ancestors(&self, path: &str) -> Option<Vec<&Self>> {
        let mut nodes = match path.strip_prefix(&self.path)? {
            "" => Vec::new(),
            _ => self.children.iter().find_map(|child| child.find_with_ancestors(path))?,
        };
        nodes.push(self);
        Some(nodes)
    }

    /// This node and all below it, parents first.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending.pop().inspect(|node| pending.extend(node.children.iter().rev()))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TestEntry {
    pub path: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_after_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cached: bool,
    /// Absent on a group that failed only because a child did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tolerated: bool,
    /// Skipped because of a failure elsewhere, not by a condition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cases: Option<CaseCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<SplitAssignment>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

impl TestEntry {
    pub fn duration(&self) -> Option<Duration> {
        self.duration_ms.map(Duration::from_millis)
    }

    /// Changes every reference to a file of the run, or drops it.
    pub fn map_files(&mut self, mut change: impl FnMut(String) -> Option<String>) {
        self.log = self.log.take().and_then(&mut change);
        self.artifacts = self.artifacts.drain(..).filter_map(&mut change).collect();
        self.cases = self
            .cases
            .take()
            .and_then(|cases| Some(CaseCounts { file: change(cases.file)?, ..cases }));
    }

    /// The path, and in a merged run the variants.
    pub fn title(&self) -> String {
        format!("{}{}", self.path, in_brackets(&self.variants))
    }

    /// How the journal has a test that is waiting or running.
    pub fn is_unfinished(&self) -> bool {
        self.status == Status::Aborted && self.error.is_none()
    }

    /// A leaf, or a group that failed by itself. Other groups only repeat what their tests say.
    pub fn has_own_result(&self, groups: &HashSet<&str>) -> bool {
        self.error.is_some() || !groups.contains(self.path.as_str())
    }

    /// It passed, but not at the first attempt.
    pub fn is_flaky(&self) -> bool {
        self.status == Status::Passed && self.attempts.is_some_and(|attempts| attempts > 1)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceEntry {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    /// From the run's start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_after_ms: Option<u64>,
    /// From its own start until it was ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The path of the test that started it; absent for a top-level service.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<String>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

impl ServiceEntry {
    /// It never got ready, or it died.
    pub fn has_failed(&self) -> bool {
        self.error.is_some() || self.status.as_deref() == Some("failed")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
}

impl RunRecord {
    /// One of several runs that belong together.
    pub fn is_leg(&self) -> bool {
        !self.variants.is_empty() || self.shard.is_some()
    }

    /// What an incomplete merge lacks.
    pub fn missing(&self) -> Option<&Missing> {
        self.merged.as_ref()?.missing.as_ref()
    }

    /// The entries that are not groups, in record order.
    pub fn leaves(&self) -> impl Iterator<Item = &TestEntry> {
        let groups = self.group_paths();
        self.tests.iter().filter(move |test| !groups.contains(test.path.as_str()))
    }

    /// What went wrong and is not tolerated: leaves, and groups that have a cause of their own.
    pub fn faults(&self) -> impl Iterator<Item = &TestEntry> {
        let groups = self.group_paths();
        let bad = self.tests.iter().filter(|test| test.status.is_bad() && !test.tolerated);
        bad.filter(move |test| test.has_own_result(&groups))
    }

    /// The suite says what is a group; only where it is silent do the paths.
    pub fn group_paths(&self) -> HashSet<&str> {
        let kinds: HashMap<_, _> = self
            .suite
            .iter()
            .flat_map(SuiteNode::walk)
            .map(|node| (node.path.as_str(), node.kind))
            .collect();
        let unlisted = self
            .tests
            .iter()
            .map(|test| test.path.as_str())
            .filter(|path| !kinds.contains_key(path));
        let ancestry = LazyCell::new(|| Ancestry::among(&self.tests));
        let prefixes = unlisted.flat_map(|path| ancestry.of(path));
        let listed = kinds.iter().filter(|(_, kind)| !kind.is_leaf()).map(|(path, _)| *path);
        listed.chain(prefixes.filter(|path| !kinds.contains_key(path))).collect()
    }
}

/// How many entries have each status that occurs, in the order met.
pub fn count_statuses<'a>(
    entries: impl IntoIterator<Item = &'a TestEntry>,
) -> IndexMap<Status, usize> {
    let mut counts = IndexMap::new();
    for entry in entries {
        *counts.entry(entry.status).or_default() += 1;
    }
    counts
}
