//! The one owner of the question which values are secret.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::OnceLock;

use super::classify::{self, NameKind};
use super::masker::Masker;
use super::{embedded, forms};
use crate::env::Env;

#[derive(Clone, Default)]
pub struct SecretRegistry {
    /// Masked everywhere, in every form. The flag says whether prefixes and suffixes count.
    secrets: BTreeMap<String, bool>,
    /// Values from env files that are not `secrets`. The format requires them to be masked in logs.
    env_file_values: BTreeSet<String>,
    /// Names that came through `TESTFILE_SECRET_` or got a value under `secrets`.
    received_names: BTreeSet<String>,
    /// Every name under some `secrets` key.
    declared_names: HashSet<String>,
    /// Built on first use, and reset when a value is added.
    masker: OnceLock<Masker>,
    log_masker: OnceLock<Masker>,
}

impl SecretRegistry {
    /// The secrets that can be recognized without a Testfile.
    pub fn from_host(env: &Env) -> Self {
        let mut registry = Self::default();
        env.below("TESTFILE_SECRET_").for_each(|(_, value)| registry.add_secret(value));
        registry.add_variables(env.iter());
        registry
    }

    /// Registers a name under a `secrets` key, and its value on the host.
    pub fn declare(&mut self, name: &str, host: &Env) {
        self.declared_names.insert(name.to_owned());
        self.add_secret(host.get(name).unwrap_or_default());
    }

    /// Registers a declared secret that tests receive as `name`.
    pub fn add_received(&mut self, name: &str, value: &str) {
        self.received_names.insert(name.to_owned());
        self.add_secret(value);
    }

    /// Registers `value` even if it looks like a placeholder, and the credentials inside it.
    pub fn add_secret(&mut self, value: &str) {
        if self.insert_secret(value, true) {
            self.add_embedded_credentials(value);
            let token = embedded::find_authorization_token(value);
            for part in classify::find_random_parts(value).chain(token) {
                self.insert_secret(part, true);
            }
        }
    }

    /// Registers the credentials among variables that are defined together.
    pub fn add_variables<'a>(&mut self, variables: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let variables = Vec::from_iter(variables);
        // `POSTGRES_PASSWORD=storefront` beside `POSTGRES_USER=storefront` is a placeholder.
        let is_account = |value: &str| {
            classify::is_word(value)
                && variables.iter().any(|it| it.1 == value && classify::is_account_name(it.0))
        };
        for &(name, value) in &variables {
            let kind = match self.declared_names.contains(name) {
                true => NameKind::Credential,
                false if classify::is_ordinary_setting(name, value) => NameKind::Ordinary,
                false => classify::classify_name(name),
            };
            let is_secret = match kind {
                NameKind::Ordinary => false,
                NameKind::CredentialSetting => classify::find_random_parts(value).next().is_some(),
                NameKind::Credential => {
                    !(classify::is_placeholder(value.trim())
                        || classify::is_path(value)
                        || is_account(value))
                }
            };
            if is_secret && classify::is_word(value) {
                // The ends of `secret-for-the-integration-tests` are common text.
                self.insert_secret(value, false);
            } else if is_secret {
                self.add_secret(value);
            } else {
                self.add_embedded_credentials(value);
            }
        }
    }

    /// Env files exist to hold credentials, so a generated value is secret unless it is an identifier.
    pub fn add_env_file(&mut self, variables: &[(String, String)]) {
        self.add_variables(variables.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        for (name, value) in variables {
            if !classify::is_public_identifier(name, value) {
                classify::find_random_parts(value).for_each(|part| self.add_secret(part));
            }
            if self.declared_names.contains(name) || !embedded::find_credentials(value).is_empty() {
                self.add_secret(value);
            } else if !(classify::is_placeholder(value)
                || classify::is_path(value)
                || self.secrets.contains_key(value))
                && self.env_file_values.insert(value.clone())
            {
                self.log_masker.take();
            }
        }
    }

    /// Registers the credentials in a label or variant. Its key alone is not enough, as in
    /// `auth=oauth2` or `issue-key=SHOP-12`.
    pub fn add_label(&mut self, key: &str, value: &str) {
        self.add_embedded_credentials(value);
        if classify::is_credential_name(key) {
            classify::find_random_parts(value).for_each(|part| self.add_secret(part));
        }
    }

    /// Masks only the secrets that `earlier` lacks.
    pub fn build_masker_since(&self, earlier: &Self) -> Masker {
        let mut secrets = self.secrets.clone();
        secrets.retain(|secret, flag| earlier.secrets.get(secret) != Some(&*flag));
        Self { secrets, ..Self::default() }.masker()
    }

    /// Masks every secret in every form. For artifacts, labels and variants.
    pub fn masker(&self) -> Masker {
        self.masker.get_or_init(|| self.build_masker(&BTreeSet::new())).clone()
    }

    /// Like [`Self::masker`], but also masks the other values of env files. For logs and messages.
    pub fn log_masker(&self) -> Masker {
        if self.env_file_values.is_empty() {
            return self.masker();
        }
        self.log_masker.get_or_init(|| self.build_masker(&self.env_file_values)).clone()
    }

    /// The values that must not be written into a pod's spec, including those too short to mask.
    pub fn list_values(&self) -> Vec<String> {
        self.secrets.keys().chain(&self.env_file_values).cloned().collect()
    }

    /// Sorted.
    pub fn list_received_names(&self) -> Vec<String> {
        self.received_names.iter().cloned().collect()
    }

    fn build_masker(&self, literals: &BTreeSet<String>) -> Masker {
        let secrets =
            self.secrets.iter().flat_map(|(secret, &flag)| forms::build_all_patterns(secret, flag));
        let literals = literals.iter().flat_map(|value| forms::build_literal_patterns(value));
        Masker::new(secrets.chain(literals).collect())
    }

    fn add_embedded_credentials(&mut self, value: &str) {
        for credential in embedded::find_credentials(value) {
            self.insert_secret(&credential, !classify::is_word(&credential));
        }
    }

    /// Returns whether `value` is new, or newly has fragments.
    fn insert_secret(&mut self, value: &str, with_fragments: bool) -> bool {
        let is_new = !value.is_empty()
            && self.secrets.get(value).is_none_or(|&known| with_fragments && !known);
        if is_new {
            self.secrets.insert(value.to_owned(), with_fragments);
            self.masker.take();
            self.log_masker.take();
        }
        is_new
    }
}
