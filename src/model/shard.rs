//! Which shard a run is, as the record has it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// More than any CI system runs at once; it bounds what a merge may have to list as missing.
pub const MAX_LEGS: u32 = 10_000;

/// Which of how many, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShardIndex {
    pub index: u32,
    pub total: u32,
}

impl ShardIndex {
    pub fn is_valid(self) -> bool {
        (1..=self.total).contains(&self.index) && self.total <= MAX_LEGS
    }
}

impl FromStr for ShardIndex {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |text: &str| text.trim().parse().ok();
        text.split_once('/')
            .and_then(|(index, total)| Some(Self { index: number(index)?, total: number(total)? }))
            .filter(|position| position.is_valid())
            .ok_or_else(|| format!("expected I/N, such as 2/4, with 1 <= I <= N <= {MAX_LEGS}"))
    }
}

impl fmt::Display for ShardIndex {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.total)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u32,
    pub total: u32,
    /// The fingerprint of the whole assignment, the same on all shards that belong together.
    pub plan: String,
    /// The leaves of all shards together, unless they are the whole suite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planned: Option<Vec<String>>,
    /// The leaves of this shard that another shard also runs, such as prerequisites.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shared: BTreeSet<String>,
    /// For each test with a `split`, the files of all shards together.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Vec<String>>,
}

impl Shard {
    pub fn position(&self) -> ShardIndex {
        ShardIndex { index: self.index, total: self.total }
    }
}
