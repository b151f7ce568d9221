//! The runs that GitLab jobs have kept as artifacts.

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use reqwest::header::{HeaderValue, LOCATION};
use reqwest::{Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::http::{self, HttpStatusError, Page, RetryPolicy};
use super::setting;
use super::sync::{Download, RemoteArchiveInfo, Source};

const PUBLIC_HOST: &str = "https://gitlab.com";
const MAX_CONCURRENT_LISTINGS: usize = 4;
const MAX_REDIRECTS: usize = 10;

pub struct Client {
    http: reqwest::Client,
    /// `<host>/api/v4/projects/<project>`.
    base: Url,
    token: (&'static str, HeaderValue),
    patience: RetryPolicy,
}

pub struct Query {
    /// How many pipelines to look at.
    pub latest: usize,
    pub job: String,
    pub reference: Option<String>,
    pub with_forks: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact<'a> {
    pub pipeline: u64,
    pub job: u64,
    pub job_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<String>,
    pub download_url: String,
    #[serde(skip)]
    bytes: Option<u64>,
    #[serde(skip)]
    expires_at: Option<Timestamp>,
    #[serde(skip)]
    client: &'a Client,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    #[serde(rename = "ref")]
    reference: Option<String>,
}

#[derive(Deserialize)]
struct MergeRequest {
    /// Null once a fork is deleted.
    source_project_id: Option<u64>,
    target_project_id: u64,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    created_at: Option<String>,
    artifacts_file: Option<ArtifactsFile>,
    artifacts_expire_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct ArtifactsFile {
    size: Option<u64>,
}

impl Client {
    /// `project` is a path such as `group/name`, or a number.
    pub fn from_environment(
        host: Option<&str>,
        project: &str,
        patience: RetryPolicy,
    ) -> Result<Self> {
        let (header, token) = match (setting("GITLAB_TOKEN"), setting("CI_JOB_TOKEN")) {
            (Some(token), _) => ("private-token", token),
            (_, Some(token)) => ("job-token", token),
            _ => bail!("GitLab needs a token: set GITLAB_TOKEN to one with the scope read_api"),
        };
        let project = project.trim_matches('/');
        ensure!(
            !matches!(project, "" | "." | "..") && !project.contains(':'),
            "`{project}` is not a project; write it as GROUP/NAME, or give its number"
        );
        // A job's tokens are for the server that runs it, and must not go to another unasked.
        let own_host = setting("CI_SERVER_URL");
        let host = host.or(own_host.as_deref()).unwrap_or(PUBLIC_HOST);
        let mut base = http::parse_url(host).context("bad --host")?;
        if let Ok(mut path) = base.path_segments_mut() {
            path.pop_if_empty().extend(["api", "v4", "projects", project]);
        }
        Ok(Self {
            // reqwest would carry GitLab's own token headers along to any host.
            http: http::client_builder().redirect(redirect::Policy::none()).build()?,
            base,
            token: (header, http::token_header(&token)?),
            patience,
        })
    }

    /// Newest first.
    pub async fn list(&self, query: &Query) -> Result<Vec<Artifact<'_>>> {
        let mut url = self.url("pipelines?order_by=id&sort=desc")?;
        url.query_pairs_mut().extend_pairs(query.reference.iter().map(|name| ("ref", name)));
        let pipelines = (self.get_all(&url, query.latest, |pipeline: &Pipeline| pipeline.id).await)
            .with_context(|| format!("cannot list the pipelines of {}", self.base))?;
        let of_pipeline = |pipeline| async move {
            let found = self.artifacts_of(&pipeline, query).await;
            found.with_context(|| format!("cannot list the jobs of pipeline {}", pipeline.id))
        };
        stream::iter(pipelines)
            .map(of_pipeline)
            .buffered(MAX_CONCURRENT_LISTINGS)
            .try_concat()
            .await
    }

    async fn artifacts_of(&self, pipeline: &Pipeline, query: &Query) -> Result<Vec<Artifact<'_>>> {
        if !query.with_forks && self.runs_code_of_fork(pipeline).await? {
            return Ok(Vec::new());
        }
        let url = self.url(&format!("pipelines/{}/jobs", pipeline.id))?;
        let jobs = self.get_all(&url, usize::MAX, |job: &Job| job.id).await?;
        let artifact = |job: Job| {
            Some(Artifact {
                pipeline: pipeline.id,
                job: job.id,
                job_name: job.name,
                created_at: job.created_at,
                download_url: format!("{}/jobs/{}/artifacts", self.base, job.id),
                bytes: job.artifacts_file?.size,
                expires_at: job.artifacts_expire_at,
                client: self,
            })
        };
        Ok(jobs
            .into_iter()
            .filter(|job| is_leg_of(&job.name, &query.job))
            .filter_map(artifact)
            .collect())
    }

    /// A project lists a fork's pipeline only when it ran it for a merge request.
    async fn runs_code_of_fork(&self, pipeline: &Pipeline) -> Result<bool> {
        let number = (pipeline.reference.as_deref())
            .and_then(|name| name.strip_prefix("refs/merge-requests/")?.split('/').next())
            .and_then(|number| number.parse::<u64>().ok());
        let Some(number) = number else { return Ok(false) };
        match self.get::<MergeRequest>(self.url(&format!("merge_requests/{number}"))?).await {
            Ok(Page { body, .. }) => Ok(body.source_project_id != Some(body.target_project_id)),
            // Pipelines outlast a deleted merge request, and nothing says whose code they ran.
            Err(error) if HttpStatusError::of(&error).is_some_and(is_not_found) => Ok(true),
            Err(error) => Err(error),
        }
    }

    fn url(&self, route: &str) -> Result<Url> {
        Ok(format!("{}/{route}", self.base).parse()?)
    }

    async fn get_all<T: DeserializeOwned>(
        &self,
        url: &Url,
        limit: usize,
        id: fn(&T) -> u64,
    ) -> Result<Vec<T>> {
        let joint = if url.query().is_some() { '&' } else { '?' };
        let page = |paging| async move { self.get(format!("{url}{joint}{paging}").parse()?).await };
        http::collect_pages(limit, id, page).await
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<Page<T>> {
        self.patience.retry(|| async { Page::read(self.send(url.clone()).await?).await }).await
    }

    async fn send(&self, mut url: Url) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.get(url.clone());
            if url.origin() == self.base.origin() {
                request = request.header(self.token.0, &self.token.1);
            }
            let response = request.send().await.map_err(http::broken)?;
            let next =
                response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            match next.and_then(|next| url.join(next.to_str().ok()?).ok()) {
                Some(next) => url = next,
                None => return http::accepted(response).await,
            }
        }
        bail!("the server redirected more than {MAX_REDIRECTS} times")
    }
}

fn is_not_found(refusal: &HttpStatusError) -> bool {
    refusal.status == StatusCode::NOT_FOUND
}

/// The job itself, or one that `parallel` made of it: `job 1/3` or `job: [linux, 22]`.
fn is_leg_of(name: &str, job: &str) -> bool {
    let Some(rest) = name.strip_prefix(job) else { return false };
    let is_number = |text: &str| text.parse::<u32>().is_ok();
    let part = rest.strip_prefix(' ').and_then(|part| part.split_once('/'));
    rest.is_empty()
        || rest.starts_with(": [") && rest.ends_with(']')
        || part.is_some_and(|(index, total)| is_number(index) && is_number(total))
}

impl Source for Artifact<'_> {
    fn offer(&self) -> RemoteArchiveInfo {
        RemoteArchiveInfo {
            name: format!("job {} ({}) of pipeline {}", self.job, self.job_name, self.pipeline),
            address: Some(self.download_url.clone()),
            bytes: self.bytes,
            ..RemoteArchiveInfo::default()
        }
    }

    async fn download(&self, into: &Download<'_>) -> Result<bool> {
        let attempt = || async {
            into.receive_reply(self.client.send(self.download_url.parse()?).await?).await
        };
        // The date alone does not tell: GitLab keeps the latest artifacts of each ref beyond it.
        let has_expired = |refusal: &HttpStatusError| {
            is_not_found(refusal) && self.expires_at.is_some_and(|end| end < Timestamp::now())
        };
        match self.client.patience.retry(attempt).await {
            Err(error) if HttpStatusError::of(&error).is_some_and(has_expired) => Ok(false),
            result => result.map(|()| true),
        }
    }
}
