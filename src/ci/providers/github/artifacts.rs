//! Runs as artifacts: their names, whose artifact may be replaced, and the legs of a merge.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::service::{Artifact, Service};
use crate::ci::settings::{Command, DEFAULT_ARTIFACT, Settings};
use crate::ci::{Job, number};
use crate::env::Env;
use crate::model::record::{RunRecord, Time};
use crate::store::archive;
use crate::store::run::Run;

const MAX_CONCURRENT_DOWNLOADS: usize = 6;
const MAX_LEG_NAME_LEN: usize = 100;

pub enum Upload {
    Done {
        id: String,
    },
    /// The name belongs to something that is not an earlier attempt of this leg.
    Clash,
}

/// The same in every attempt.
pub fn leg_name(settings: &Settings, job: &Job) -> String {
    if let Some(name) = &settings.artifact_name {
        return name.clone();
    }
    let mut name = DEFAULT_ARTIFACT.to_owned();
    if settings.command == Command::Merge {
        name += "-merged";
    }
    if job.matrix_keys > 0 {
        // The number keeps apart the legs whose values read alike here. act does not tell it.
        let number = job.leg.map(|leg| leg.index.to_string());
        let values = job.matrix.values().filter(|value| Some(*value) != number.as_ref());
        let parts = job.ci.job.iter().chain(&number).chain(values);
        let is_kept = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_';
        let mut words =
            parts.flat_map(|part| part.split(|c| !is_kept(c))).filter(|word| !word.is_empty());
        while let Some(word) = words.next().filter(|word| fits(&name, word, job)) {
            name = format!("{name}-{word}");
        }
    }
    name
}

/// The job's name and the leg's number always stay; long matrix values are left out.
fn fits(name: &str, word: &str, job: &Job) -> bool {
    name.len() + word.len() < MAX_LEG_NAME_LEN + job.ci.job.as_ref().map_or(0, String::len)
}

/// Where we chose a leg's name, each attempt has its own, so that a merge can show them all.
pub fn name(settings: &Settings, job: &Job) -> String {
    let name = leg_name(settings, job);
    let is_free = settings.artifact_name.is_none() && job.matrix_keys > 0;
    match job.ci.attempt {
        Some(attempt @ 2..) if is_free => format!("{name}-attempt-{attempt}"),
        _ => name,
    }
}

pub async fn upload(env: &Env, run: &Run, name: &str, settings: &Settings) -> Result<Upload> {
    let service = Service::connect(env)?;
    let mut zip = tempfile::tempfile()?;
    archive::write_zip(run, &mut zip)?;
    let expiry = expiry(env, settings);
    // GitHub takes a name again in a later attempt, and act overwrites, so a refusal is not enough.
    // If the list fails, as act's does before the first upload, the refusal has to do.
    let mut listed = service.list_once().await.unwrap_or_default();
    for _ in 0..2 {
        listed.retain(|artifact| artifact.name == name);
        for artifact in &listed {
            let scratch = tempfile::tempdir()?;
            let runs = fetch(&service, artifact, scratch.path()).await?.unwrap_or_default();
            match runs.as_slice() {
                // The job was cancelled just after the upload.
                [old] if old.record.id == run.record.id && old.record.ci == run.record.ci => {
                    return Ok(Upload::Done { id: artifact.id.clone() });
                }
                [old] if is_earlier_attempt(&old.record, &run.record) => {}
                _ => return Ok(Upload::Clash),
            }
        }
        for artifact in &listed {
            service.delete(artifact).await?;
        }
        match service.create(name, expiry.clone()).await? {
            Some(slot) => return Ok(Upload::Done { id: service.fill(&slot, &mut zip).await? }),
            None => listed = service.list().await?,
        }
    }
    Ok(Upload::Clash)
}

fn is_earlier_attempt(old: &RunRecord, new: &RunRecord) -> bool {
    let Some((before, now)) = old.ci.as_ref().zip(new.ci.as_ref()) else { return false };
    let shard = |record: &RunRecord| record.shard.as_ref().map(|shard| shard.position());
    // What a merge's legs have in common changes when a missing one arrives.
    let is_same_leg = match (&old.merged, &new.merged) {
        (None, None) => old.variants == new.variants && shard(old) == shard(new),
        (old, new) => old.is_some() && new.is_some(),
    };
    is_same_leg && (&before.job, before.leg) == (&now.job, now.leg) && before.attempt < now.attempt
}

fn expiry(env: &Env, settings: &Settings) -> Option<String> {
    let longest = number(env, "GITHUB_RETENTION_DAYS").filter(|&days| days > 0);
    // No repository can keep an artifact longer than 400 days.
    let days = settings.retention_days?.get().min(longest.unwrap_or(400));
    Some(Time::from_ms(Time::now().ms() + i64::from(days) * 86_400_000).to_string())
}

/// A leg that cannot be read is an error: it may be the one that failed.
pub async fn legs(env: &Env, own_name: &str, prefix: &str, scratch: &Path) -> Result<Vec<Run>> {
    let service = Service::connect(env).context("cannot download the legs")?;
    let mut listed = service.list().await.context("cannot list the artifacts")?;
    let mut seen = HashSet::new();
    listed.retain(|artifact| {
        artifact.name.starts_with(prefix)
            && artifact.name != own_name
            && seen.insert(artifact.id.clone())
    });
    let download = async |(position, artifact): (usize, &Artifact)| {
        let runs = fetch(&service, artifact, &scratch.join(position.to_string())).await??;
        ensure!(
            !runs.is_empty(),
            "the artifact {} holds no run; give it another name, or set `artifact-prefix`",
            artifact.name
        );
        Ok(runs)
    };
    let downloads = stream::iter(listed.iter().enumerate()).map(download);
    downloads.buffered(MAX_CONCURRENT_DOWNLOADS).try_concat().await
}

/// The outer error is the download's, the inner one says that this is no archive of runs.
async fn fetch(
    service: &Service,
    artifact: &Artifact,
    directory: &Path,
) -> Result<Result<Vec<Run>>> {
    let (zip, target) = (directory.join("artifact.zip"), directory.join("unpacked"));
    let context = || format!("cannot read the artifact {}", artifact.name);
    std::fs::create_dir_all(&target)?;
    service.download(artifact, &zip).await.with_context(context)?;
    let runs = archive::unpack_runs(&zip, &target).with_context(context);
    std::fs::remove_file(&zip)?;
    Ok(runs)
}
