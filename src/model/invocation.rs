//! The key `invocation` of `run.yaml`: what a rerun needs besides `fromEnvironment`.

use serde::{Deserialize, Serialize};

/// The options of `testfile start` that affect what a test does, masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Invocation {
    /// The Testfile or its directory, from the runner's working directory. `None` for `.`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// From `--engine` or `TESTFILE_ENGINE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<String>,
    /// The `--image` of a run with `--workers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub forward_env: Vec<String>,
    /// The host variables that were set and that `--forward-env` names without a wildcard, and
    /// the `TESTFILE_SECRET_*` variables. Their values are not recorded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub host_variables: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_cache: bool,
}

impl Invocation {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
