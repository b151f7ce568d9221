//! Short calls of `podman` and `docker`, whose command lines are the same for our needs.

use std::path::PathBuf;
use std::process::{Output, Stdio};

use serde_json::Value;

use crate::container::Kind;
use crate::env::Env;
use crate::process;

#[derive(Clone)]
pub struct Program {
    pub kind: Kind,
    pub path: PathBuf,
}

impl Program {
    pub fn find(kind: Kind, host: &Env) -> Option<Self> {
        let path = which::which_in_global(kind.name(), host.get("PATH")).ok()?.next()?;
        Some(Self { kind, path })
    }

    pub fn words(&self, arguments: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
        let program = self.path.to_string_lossy().into_owned();
        [program].into_iter().chain(arguments.into_iter().map(Into::into)).collect()
    }

    pub async fn output(&self, arguments: &[&str]) -> Result<Output, String> {
        let mut command = tokio::process::Command::from(process::aside(&self.path));
        let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        output.await.map_err(|error| format!("cannot start {}: {error}", self.kind))
    }

    /// What it printed, or its complaint.
    pub async fn ask(&self, arguments: &[&str]) -> Result<String, String> {
        let Output { status, stdout, stderr } = self.output(arguments).await?;
        if status.success() {
            return Ok(String::from_utf8_lossy_owned(stdout));
        }
        Err(complaint(&String::from_utf8_lossy(&stderr)).unwrap_or_else(|| status.to_string()))
    }

    pub async fn inspect(&self, name: &str) -> Result<Value, String> {
        let json = self.ask(&["container", "inspect", name]).await?;
        let [container] = serde_json::from_str::<[Value; 1]>(&json)
            .map_err(|error| format!("cannot read what {} says: {error}", self.kind))?;
        Ok(container)
    }

    /// Kills it first, and takes its anonymous volumes along.
    pub async fn remove(&self, name: &str) -> Result<(), String> {
        match self.ask(&["rm", "--force", "--volumes", name]).await {
            Err(cause) if !is_gone(&cause) => Err(cause),
            _ => Ok(()),
        }
    }
}

pub fn is_gone(complaint: &str) -> bool {
    let complaint = complaint.to_lowercase();
    ["no such container", "already in progress"].iter().any(|sign| complaint.contains(sign))
}

/// The line of an engine's error output that gives the reason.
pub fn complaint(stderr: &str) -> Option<String> {
    let is_noise = |line: &str| {
        line.is_empty() || line.contains("--help'") || line.contains("failed to start containers")
    };
    let line = stderr.lines().map(str::trim).rfind(|line| !is_noise(line))?;
    let prefixes = ["docker: ", "Error: ", "Error response from daemon: "];
    let reason = prefixes.iter().fold(line, |line, prefix| line.trim_prefix(prefix));
    Some(reason.to_owned())
}
