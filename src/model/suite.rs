//! How events and records identify and classify a test.

use serde::{Deserialize, Serialize};

/// A test's position in document order, parents first.
pub type TestId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Command,
    Script,
    Sequence,
    Parallel,
    Matrix,
}

impl Kind {
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Command | Self::Script)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Script => "script",
            Self::Sequence => "sequence",
            Self::Parallel => "parallel",
            Self::Matrix => "matrix",
        }
    }
}
