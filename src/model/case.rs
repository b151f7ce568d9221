//! One case of a test, as its JUnit report gives it.

use serde::{Deserialize, Serialize};

use super::event::Status;
use crate::secrets::masker::Masker;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<String>,
    pub status: Status,
    /// It passed, but not at the first attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub flaky: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    /// One line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
    /// From the Testfile's folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl Case {
    /// What tells it from the other cases of its test.
    pub fn title(&self) -> String {
        match &self.class {
            Some(class) => format!("{class}::{}", self.name),
            None => self.name.clone(),
        }
    }

    pub fn mask(mut self, masker: &Masker) -> Self {
        let optional = [&mut self.class, &mut self.message, &mut self.details, &mut self.file];
        for text in optional.into_iter().flatten().chain([&mut self.name]) {
            *text = masker.text(text);
        }
        self
    }

    pub fn has_failed_once(&self) -> bool {
        self.status.is_bad() || self.flaky
    }

    /// `file:line`, or as much as is known of it.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(self.line.map_or_else(|| file.clone(), |line| format!("{file}:{line}")))
    }
}
