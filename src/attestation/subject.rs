//! What was tested: an image, a file or a commit, known by its digest.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::fs::file_stat;
use crate::git;

const SHA256: &str = "sha256";
const COMMIT: &str = "gitCommit";
const CHECKED_OUT: &str = "HEAD";

/// An in-toto resource descriptor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    #[serde(default)]
    pub name: String,
    /// In hex, by algorithm.
    pub digest: BTreeMap<String, String>,
}

impl Subject {
    pub fn with_sha256(name: &str, hex: &str) -> Self {
        Self::new(name, SHA256, hex)
    }

    fn new(name: &str, algorithm: &str, hex: &str) -> Self {
        Self { name: name.to_owned(), digest: [(algorithm.to_owned(), hex.to_lowercase())].into() }
    }

    /// `NAME@sha256:…`, `NAME@gitCommit:…`, `HEAD` for the commit checked out in `project`, or a file.
    pub fn resolve(text: &str, project: &Path) -> Result<Self> {
        let text = text.trim();
        if let Some(pinned) = Self::pinned(text) {
            return pinned;
        }
        if text == CHECKED_OUT {
            return Ok(Self::new("source", COMMIT, &git::head(project)?));
        }
        let path = Path::new(text);
        ensure!(
            path.is_file(),
            "the subject `{text}` is no file; an image needs its digest, as in NAME@sha256:…"
        );
        let hex = file_stat::sha256(path, &mut Vec::new())
            .map(hex::encode)
            .with_context(|| format!("cannot read {text}"))?;
        Ok(Self::with_sha256(&path.file_name().unwrap_or_default().to_string_lossy(), &hex))
    }

    /// Nothing if the text does not try to give a digest.
    pub fn pinned(text: &str) -> Option<Result<Self>> {
        let (name, digest) = text.rsplit_once('@')?;
        let (algorithm, hex) = digest.split_once(':')?;
        let known = [(SHA256, &[64][..]), (COMMIT, &[40, 64])];
        let (algorithm, lengths) =
            known.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(algorithm))?;
        let is_whole =
            lengths.contains(&hex.len()) && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(match is_whole && !name.is_empty() {
            true => Ok(Self::new(name, algorithm, hex)),
            false => Err(anyhow::anyhow!(
                "`{text}` needs a name, and a digest of {} hex digits",
                lengths[0]
            )),
        })
    }

    /// For a run that is about to start: the subject, and how its tests are told of it.
    pub fn under_test(text: &str, project: &Path) -> Result<(SubjectUnderTest, String)> {
        let (subject, text) = (Self::resolve(text, project)?, text.trim());
        if let Some(commit) = subject.commit() {
            let head = git::head(project)?;
            ensure!(
                head == commit,
                "the subject is the commit {commit}, but {head} is checked out"
            );
            if let Some(path) = git::first_local_change(project)? {
                bail!("the subject is a commit, but the work tree differs from it, as in {path}");
            }
        } else if Self::pinned(text).is_none() {
            let path = std::path::absolute(text)?;
            let told = path.to_string_lossy().into_owned();
            return Ok((SubjectUnderTest { subject, source: Source::File(path) }, told));
        }
        let told = subject.to_string();
        let source = match subject.commit() {
            Some(_) => Source::Checkout(project.to_owned()),
            None => Source::Digest,
        };
        Ok((SubjectUnderTest { subject, source }, told))
    }

    pub fn commit(&self) -> Option<&str> {
        self.digest.get(COMMIT).map(String::as_str)
    }

    /// Names do not count, as in all of in-toto: an image stays the same in another registry.
    pub fn is_same(&self, other: &Self) -> bool {
        let agrees = |(algorithm, hex): (&String, &String)| {
            other.digest.get(algorithm).is_some_and(|theirs| theirs.eq_ignore_ascii_case(hex))
        };
        self.digest.iter().any(agrees)
    }
}

/// The subject of a run in progress, which its tests may modify.
pub struct SubjectUnderTest {
    pub subject: Subject,
    source: Source,
}

enum Source {
    Digest,
    File(PathBuf),
    Checkout(PathBuf),
}

impl SubjectUnderTest {
    /// Fails with the difference from the start of the run. `test_directory` is the project
    /// directory in which the tests ran: the checkout's own, or that of a copy.
    pub fn ensure_unchanged(&self, test_directory: &Path) -> Result<()> {
        match &self.source {
            Source::Digest => {}
            Source::File(path) => {
                let name = &self.subject.name;
                let digest = file_stat::sha256(path, &mut Vec::new())
                    .with_context(|| format!("cannot read {name}"))?;
                let current = Subject::with_sha256(name, &hex::encode(digest));
                ensure!(self.subject.is_same(&current), "the file is now {current}");
            }
            Source::Checkout(checkout) => {
                // A copy of a subdirectory is not a work tree.
                let directory =
                    if git::head(test_directory).is_ok() { test_directory } else { checkout };
                let head = git::head(directory)?;
                ensure!(self.subject.commit() == Some(&head), "HEAD moved to {head}");
                if let Some(path) = git::find_tracked_change(directory)? {
                    bail!("the tracked file {path} differs from the commit");
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&crate::text::one_line(&self.name))?;
        let first = self.digest.first_key_value();
        first.map_or(Ok(()), |(algorithm, hex)| write!(formatter, "@{algorithm}:{hex}"))
    }
}
