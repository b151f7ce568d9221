//! Downloading archives into a history, a few at a time, wherever they lie.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use futures_util::{Stream, StreamExt, stream};
use reqwest::{Response, StatusCode};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::http::{self, HttpStatusError};
use super::sync_index::SyncIndex;
use crate::store::archive::{self, Imported, Limits, Staging};
use crate::store::history::History;

const MAX_CONCURRENT_DOWNLOADS: usize = 4;

/// An archive that a remote history holds.
#[derive(Default)]
pub struct RemoteArchiveInfo {
    /// For people.
    pub name: String,
    /// Identifies the archive's content among all remote histories; without it, every sync
    /// downloads the archive. A run's id is not enough, since different runs can share one.
    pub address: Option<String>,
    /// Whether an archive without a run is an error.
    pub must_hold_run: bool,
    pub bytes: Option<u64>,
    /// In hex.
    pub sha256: Option<String>,
}

pub trait Source: Sync {
    fn offer(&self) -> RemoteArchiveInfo;

    /// False if the archive has expired since it was listed.
    fn download(&self, into: &Download) -> impl Future<Output = Result<bool>>;
}

pub enum Outcome {
    /// Empty for the artifact of a job that recorded nothing.
    Runs(Vec<Imported>),
    Expired,
    Failed(anyhow::Error),
}

pub trait Observer: Sync {
    fn received(&self, _bytes: usize) {}

    fn finished(&self, offer: &RemoteArchiveInfo, outcome: Outcome);
}

/// A bad archive is an outcome and stops nothing. An error means that the rest was not tried.
pub async fn sync(
    history: &History,
    sources: &[impl Source],
    observer: &dyn Observer,
) -> Result<()> {
    let (ledger, limits) = (&SyncIndex::read(history), Limits::from_environment()?);
    let visits = stream::iter(sources).map(|source| async move {
        let offer = source.offer();
        let outcome = match already_here(history, ledger, &offer) {
            Some(runs) => Ok(Outcome::Runs(runs)),
            None => fetch(history, ledger, source, &offer, limits, observer).await,
        };
        (offer, outcome)
    });
    let mut visits = visits.buffer_unordered(MAX_CONCURRENT_DOWNLOADS);
    while let Some((offer, outcome)) = visits.next().await {
        match outcome {
            Ok(outcome) => observer.finished(&offer, outcome),
            Err(error) if concerns_all(&error) => return Err(error.context("the sync stopped")),
            Err(error) => observer.finished(&offer, Outcome::Failed(error)),
        }
    }
    Ok(())
}

fn concerns_all(error: &anyhow::Error) -> bool {
    let is_lasting = |refusal: &HttpStatusError| {
        refusal.wait.is_some() || refusal.status == StatusCode::UNAUTHORIZED
    };
    archive::check_interrupted().is_err() || HttpStatusError::of(error).is_some_and(is_lasting)
}

fn already_here(
    history: &History,
    ledger: &SyncIndex,
    offer: &RemoteArchiveInfo,
) -> Option<Vec<Imported>> {
    let ids = ledger.runs_of(offer.address.as_ref()?)?;
    let here = |id: &String| {
        history.run_directory(id).exists().then(|| Imported { id: id.clone(), is_new: false })
    };
    ids.iter().map(here).collect()
}

async fn fetch(
    history: &History,
    ledger: &SyncIndex,
    source: &impl Source,
    offer: &RemoteArchiveInfo,
    limits: Limits,
    observer: &dyn Observer,
) -> Result<Outcome> {
    limits.check_bytes(offer.bytes.unwrap_or(0))?;
    let staging = Staging::new(history)?;
    let download = Download { file: staging.path().join("download"), offer, limits, observer };
    if !source.download(&download).await? {
        return Ok(Outcome::Expired);
    }
    let file = download.file;
    let runs = tokio::task::spawn_blocking(move || staging.import(&file)).await??;
    ensure!(!offer.must_hold_run || !runs.is_empty(), "it holds no run");
    if let Some(address) = &offer.address {
        ledger.note(address, &runs.iter().map(|run| &*run.id).collect::<Vec<_>>());
    }
    Ok(Outcome::Runs(runs))
}

/// Where a source puts its bytes. A second attempt starts the file anew.
pub struct Download<'a> {
    file: PathBuf,
    offer: &'a RemoteArchiveInfo,
    limits: Limits,
    observer: &'a dyn Observer,
}

impl Download<'_> {
    pub fn check_size(&self, bytes: u64) -> Result<()> {
        self.limits.check_bytes(bytes)
    }

    pub async fn receive_reply(&self, response: Response) -> Result<()> {
        self.check_size(response.content_length().unwrap_or(0))?;
        self.receive(response.bytes_stream().map(|chunk| chunk.map_err(http::broken))).await
    }

    pub async fn receive(
        &self,
        chunks: impl Stream<Item = Result<impl AsRef<[u8]>>>,
    ) -> Result<()> {
        let cannot_write = || format!("cannot write {}", self.file.display());
        // Created on this thread, so that it cannot appear after a cancelled download was removed.
        let file = std::fs::File::create(&self.file).with_context(cannot_write)?;
        let mut file = tokio::fs::File::from_std(file);
        let mut check = self.offer.sha256.as_ref().map(|listed| (listed, Sha256::new()));
        let mut bytes = 0;
        let mut chunks = std::pin::pin!(chunks);
        while let Some(chunk) = chunks.next().await.transpose()? {
            let chunk = chunk.as_ref();
            bytes += chunk.len() as u64;
            archive::check_interrupted()?;
            self.check_size(bytes)?;
            if let Some((_, hasher)) = &mut check {
                hasher.update(chunk);
            }
            file.write_all(chunk).await.with_context(cannot_write)?;
            self.observer.received(chunk.len());
        }
        if let Some((listed, hasher)) = check {
            let found = hex::encode(hasher.finalize());
            ensure!(found.eq_ignore_ascii_case(listed), "its SHA-256 is not the listed one");
        }
        file.flush().await.with_context(cannot_write)
    }
}
