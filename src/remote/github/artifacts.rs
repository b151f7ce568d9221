//! The runs that workflows have uploaded as artifacts.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use super::Client;
use crate::remote::http::{self, HttpStatusError, PAGE_SIZE, Page};
use crate::remote::sync::{Download, RemoteArchiveInfo, Source};

const MAX_CONCURRENT_LISTINGS: usize = 4;
/// A listing of workflow runs that has a filter ends here without a word.
const MAX_FILTERED: usize = 1000;

pub struct Query {
    /// How many completed workflow runs to look at.
    pub latest: usize,
    pub name: String,
    pub is_exact: bool,
    pub with_forks: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact<'a> {
    pub workflow_run: u64,
    pub workflow_name: String,
    pub artifact_id: u64,
    pub name: String,
    pub download_url: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size_bytes: Option<u64>,
    #[serde(skip)]
    digest: Option<String>,
    #[serde(skip)]
    client: &'a Client,
}

// octocrab's models lack the digest, and fail on fields that the API allows to be null.

#[derive(Deserialize)]
struct RunList {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    name: Option<String>,
    status: Option<String>,
    repository: Option<Repository>,
    /// Null once a fork is deleted.
    head_repository: Option<Repository>,
}

#[derive(Deserialize, PartialEq)]
struct Repository {
    id: u64,
}

#[derive(Deserialize)]
struct ArtifactList {
    total_count: usize,
    artifacts: Vec<ListedArtifact>,
}

#[derive(Deserialize)]
struct ListedArtifact {
    id: u64,
    name: String,
    size_in_bytes: Option<u64>,
    expired: bool,
    created_at: Option<String>,
    digest: Option<String>,
    workflow_run: Option<Origin>,
}

#[derive(Deserialize)]
struct Origin {
    id: Option<u64>,
    repository_id: Option<u64>,
    head_repository_id: Option<u64>,
}

impl Query {
    fn wants(&self, listed: &ListedArtifact) -> bool {
        let is_named = if self.is_exact {
            listed.name == self.name
        } else {
            listed.name.starts_with(&self.name)
        };
        let is_forked = |origin: &Origin| origin.repository_id != origin.head_repository_id;
        let is_trusted = self.with_forks || !listed.workflow_run.as_ref().is_some_and(is_forked);
        is_named && is_trusted && !listed.expired
    }
}

/// Newest first.
pub async fn list<'a>(client: &'a Client, query: &Query) -> Result<Vec<Artifact<'a>>> {
    let filter = if query.latest > MAX_FILTERED { "" } else { "status=completed&" };
    let page = |paging| async move {
        let route = format!("/actions/runs?{filter}{paging}");
        let Page { mut body, has_next } = client.get::<RunList>(&route).await?;
        body.workflow_runs.retain(|run| run.status.as_ref().is_none_or(|now| now == "completed"));
        Ok(Page { body: body.workflow_runs, has_next })
    };
    let mut runs = http::collect_pages(query.latest, |run: &WorkflowRun| run.id, page)
        .await
        .with_context(|| format!("cannot list the workflow runs of {}", client.repository))?;
    runs.retain(|run| query.with_forks || run.repository == run.head_repository);
    let mut by_run = listed_by_run(client, query, &runs)
        .await
        .with_context(|| format!("cannot list the artifacts of {}", client.repository))?;
    let mut artifacts = Vec::new();
    for run in runs {
        let mut listed = by_run.remove(&run.id).unwrap_or_default();
        listed.sort_by_key(|listed| Reverse(listed.id));
        artifacts.extend(listed.into_iter().map(|listed| Artifact {
            workflow_run: run.id,
            workflow_name: run.name.clone().unwrap_or_default(),
            artifact_id: listed.id,
            name: listed.name,
            download_url: client.address(&download_route(listed.id)),
            created_at: listed.created_at,
            size_bytes: listed.size_in_bytes,
            digest: listed.digest,
            client,
        }));
    }
    Ok(artifacts)
}

/// Asks for the whole repository's artifacts if that takes fewer requests than asking run by run.
async fn listed_by_run(
    client: &Client,
    query: &Query,
    runs: &[WorkflowRun],
) -> Result<HashMap<u64, Vec<ListedArtifact>>> {
    if runs.len() > 2 {
        let total =
            client.get::<ArtifactList>("/actions/artifacts?per_page=1").await?.body.total_count;
        if total.div_ceil(PAGE_SIZE) < runs.len()
            && let Some(by_run) = group(wanted(client, query, "/actions/artifacts").await?)
        {
            return Ok(by_run);
        }
    }
    let of_run = |id| async move {
        Ok((id, wanted(client, query, &format!("/actions/runs/{id}/artifacts")).await?))
    };
    stream::iter(runs)
        .map(|run| of_run(run.id))
        .buffer_unordered(MAX_CONCURRENT_LISTINGS)
        .try_collect()
        .await
}

/// Nothing if an artifact does not say which run it belongs to.
fn group(all: Vec<ListedArtifact>) -> Option<HashMap<u64, Vec<ListedArtifact>>> {
    let mut by_run = HashMap::<_, Vec<_>>::new();
    for listed in all {
        by_run.entry(listed.workflow_run.as_ref()?.id?).or_default().push(listed);
    }
    Some(by_run)
}

async fn wanted(client: &Client, query: &Query, route: &str) -> Result<Vec<ListedArtifact>> {
    let page = |paging| async move {
        let Page { body, has_next } =
            client.get::<ArtifactList>(&format!("{route}?{paging}")).await?;
        Ok(Page { body: body.artifacts, has_next })
    };
    let mut all =
        http::collect_pages(usize::MAX, |listed: &ListedArtifact| listed.id, page).await?;
    all.retain(|listed| query.wants(listed));
    Ok(all)
}

fn download_route(id: u64) -> String {
    format!("/actions/artifacts/{id}/zip")
}

impl Source for Artifact<'_> {
    fn offer(&self) -> RemoteArchiveInfo {
        let sha256 = self.digest.as_ref().and_then(|digest| digest.strip_prefix("sha256:"));
        RemoteArchiveInfo {
            name: format!("artifact {} of workflow run {}", self.name, self.workflow_run),
            address: Some(self.download_url.clone()),
            must_hold_run: false,
            bytes: self.size_bytes,
            sha256: sha256.map(str::to_owned),
        }
    }

    async fn download(&self, into: &Download<'_>) -> Result<bool> {
        let route = download_route(self.artifact_id);
        // Each attempt asks anew, since the address that it is sent on to lasts one minute.
        let attempt = || async {
            into.receive_reply(self.client.send(Method::GET, &route, None).await?).await
        };
        match self.client.patience.retry(attempt).await {
            Err(error)
                if HttpStatusError::of(&error).is_some_and(|no| no.status == StatusCode::GONE) =>
            {
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }
}
