//! GitHub's REST API, for one repository.

pub mod artifacts;

use anyhow::{Context, Result, ensure};
use octocrab::Octocrab;
use octocrab::service::middleware::retry::RetryConfig;
use reqwest::{Method, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::http::{self, Page, RetryPolicy};

const PUBLIC_API: &str = "https://api.github.com";

/// Routes are relative to the repository, as in `/statuses/<sha>`. A reply that is no success
/// is an error holding an `http::Refusal`. Needs a tokio runtime from its creation on.
pub struct Client {
    octocrab: Octocrab,
    api_url: String,
    repository: String,
    patience: RetryPolicy,
}

impl Client {
    /// `api_url` is the value of `GITHUB_API_URL`, if there is one.
    pub fn new(
        api_url: Option<&str>,
        repository: &str,
        token: &str,
        patience: RetryPolicy,
    ) -> Result<Self> {
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            repository.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)),
            "`{repository}` is not a repository; write it as OWNER/REPO"
        );
        let api_url =
            http::parse_url(api_url.unwrap_or(PUBLIC_API)).context("bad GITHUB_API_URL")?;
        let api_url = api_url.as_str().trim_end_matches('/').to_owned();
        http::token_header(token)?;
        // octocrab's own retries do not pause after a server's error, wait out a rate limit of
        // any length, and cannot tell a secondary limit from a missing permission.
        let octocrab = Octocrab::builder()
            .base_uri(&api_url)?
            .personal_token(token.to_owned())
            .add_retry_config(RetryConfig::None)
            .build_with_reqwest(http::client_builder().build()?)?;
        Ok(Self { octocrab, api_url, repository: repository.to_owned(), patience })
    }

    pub async fn post(&self, route: &str, body: &Value) -> Result<()> {
        self.patience.retry(|| self.send(Method::POST, route, Some(body))).await.map(drop)
    }

    pub async fn patch(&self, route: &str, body: &Value) -> Result<()> {
        self.patience.retry(|| self.send(Method::PATCH, route, Some(body))).await.map(drop)
    }

    pub async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<Page<T>> {
        self.patience
            .retry(|| async { Page::read(self.send(Method::GET, route, None).await?).await })
            .await
    }

    /// Every item of a listing that is a bare array, such as an issue's comments.
    pub async fn get_all<T: DeserializeOwned>(
        &self,
        route: &str,
        id: fn(&T) -> u64,
    ) -> Result<Vec<T>> {
        let page = |paging| async move { self.get(&format!("{route}?{paging}")).await };
        http::collect_pages(usize::MAX, id, page).await
    }

    fn address(&self, route: &str) -> String {
        format!("{}/repos/{}{route}", self.api_url, self.repository)
    }

    /// One attempt. Redirects are followed, and the token stays behind if the origin changes.
    async fn send(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Response> {
        let address = self.address(route);
        let sent = match method {
            Method::POST => self.octocrab._post(address, body).await,
            Method::PATCH => self.octocrab._patch(address, body).await,
            _ => self.octocrab._get(address).await,
        };
        let response = sent.map_err(|error| match error {
            octocrab::Error::Reqwest { source, .. } => http::broken(source),
            other => other.into(),
        })?;
        http::accepted(response.map(reqwest::Body::wrap).into()).await
    }
}
