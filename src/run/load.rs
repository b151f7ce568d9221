//! From a path on the command line to a suite.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use crate::attestation::subject::{Subject, SubjectUnderTest};
use crate::document::overrides::{self, Override};
use crate::document::{self, LoadResult};
use crate::env::Env;
use crate::model::record::Tested;
use crate::plan::scope::Host;
use crate::plan::suite::Suite;
use crate::secrets::registry::SecretRegistry;
use crate::store::revision::StatusQuery;

pub struct LoadedSuite {
    pub suite: Arc<Suite>,
    pub host: Host,
    /// Started before loading, for the run to take.
    pub git_status: Cell<Option<StatusQuery>>,
    overrides: Vec<Override>,
    subject: Option<SubjectUnderTest>,
}

impl LoadedSuite {
    /// `config` holds the `--config` flags.
    pub fn from(path: &Path, config: &[String]) -> LoadResult<Self> {
        let env = Env::of_host();
        let overrides = overrides::collect(env.iter(), config)?;
        let file = document::locate(path)?;
        let document = document::load(&file, &overrides)?;
        let to_variable = |setting: &Override| {
            (setting.path.rsplit('.').next().unwrap_or_default().to_owned(), setting.value.clone())
        };
        let variables = overrides.iter().map(to_variable).collect();
        Ok(Self {
            suite: Arc::new(Suite::build(file, document)?),
            host: Host { env, overrides: variables, ..Host::default() },
            overrides,
            subject: None,
            git_status: Cell::default(),
        })
    }

    /// `checkout` is where git is asked, if the subject is a commit.
    pub fn set_subject(&mut self, text: Option<&str>, checkout: &Path) -> anyhow::Result<()> {
        let subject = text.map(|text| Subject::under_test(text, checkout)).transpose()?;
        (self.subject, self.host.subject) = subject.unzip();
        Ok(())
    }

    pub fn tested(&self) -> Tested {
        let subject = self.subject.as_ref().map(|under_test| under_test.subject.to_string());
        Tested { config: self.suite.document.digest.clone(), subject, subject_change: None }
    }

    /// Checks the subject again, after the tests.
    pub fn recheck_tested(&self) -> Tested {
        let directory = self.suite.project_directory();
        let error =
            self.subject.as_ref().and_then(|subject| subject.ensure_unchanged(directory).err());
        Tested { subject_change: error.map(|error| format!("{error:#}")), ..self.tested() }
    }

    /// The overrides as they are shown and recorded.
    pub fn masked_overrides(&self, secrets: &SecretRegistry) -> Vec<Override> {
        let mut overrides = overrides::effective(&self.overrides);
        if !overrides.is_empty() {
            let masker = secrets.log_masker();
            overrides.iter_mut().for_each(|setting| setting.value = masker.text(&setting.value));
        }
        overrides
    }
}

pub fn describe_override(setting: &Override) -> String {
    format!("{} is overridden by {}", setting.path, setting.from)
}
