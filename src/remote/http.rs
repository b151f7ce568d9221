//! What every REST client needs: refusals with their cause, retries, rate limits and pages.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{ClientBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{net, text};

pub const PAGE_SIZE: usize = 100;
const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// GitHub asks for this after a rate limit that names no time.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);
const MAX_REPLY_MIB: usize = 32;

/// Gives up on a stalled connection, but not on a long transfer.
pub fn client_builder() -> ClientBuilder {
    net::client_builder()
        .connect_timeout(Duration::from_secs(15))
        .read_timeout(Duration::from_secs(60))
        .referer(false)
}

pub fn parse_url(text: &str) -> Result<Url> {
    net::http_url(text).with_context(|| format!("`{text}` is not an http:// or https:// address"))
}

/// The error never shows the token.
pub fn token_header(token: &str) -> Result<HeaderValue> {
    let mut value =
        HeaderValue::from_str(token).ok().context("the token has control characters")?;
    value.set_sensitive(true);
    Ok(value)
}

/// A reply that is no success.
#[derive(Debug)]
pub struct HttpStatusError {
    pub status: StatusCode,
    pub message: String,
    /// Set for a rate limit: how long the server wants us to wait.
    pub wait: Option<Duration>,
}

impl HttpStatusError {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }
}

impl std::fmt::Display for HttpStatusError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "the server answered {}", self.status)?;
        if !self.message.is_empty() {
            write!(formatter, ": {:.300}", text::one_line(&self.message))?;
        }
        match self.wait {
            Some(wait) => write!(formatter, "; its rate limit ends in {}", text::duration(wait)),
            None => Ok(()),
        }
    }
}

impl std::error::Error for HttpStatusError {}

/// The reply if it is a success, else a `HttpStatusError`.
pub async fn accepted(response: Response) -> Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let headers = response.headers().clone();
    let body: Value = json(response).await.unwrap_or_default();
    let keys = ["message", "msg", "error_description", "error"];
    let message = keys.iter().find_map(|key| body[key].as_str()).unwrap_or_default().to_owned();
    Err(HttpStatusError { status, wait: rate_limit_wait(status, &headers, &message), message }
        .into())
}

fn rate_limit_wait(status: StatusCode, headers: &HeaderMap, message: &str) -> Option<Duration> {
    if ![StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS].contains(&status) {
        return None;
    }
    let number = |name| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
    let now = jiff::Timestamp::now().as_second().unsigned_abs();
    let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
    let stated = number("retry-after").or(reset.map(|reset| reset.saturating_sub(now) + 1));
    let is_limit = status == StatusCode::TOO_MANY_REQUESTS || message.contains("rate limit");
    stated
        .map(|seconds| Duration::from_secs(seconds.min(1 << 32)))
        .or(is_limit.then_some(UNSTATED_WAIT))
}

/// Leaves out the address, whose query may be a signature.
pub fn broken(error: reqwest::Error) -> anyhow::Error {
    let host = error.url().and_then(Url::host_str).unwrap_or("the server").to_owned();
    anyhow::Error::from(error.without_url()).context(format!("the connection to {host} failed"))
}

pub async fn json<T: DeserializeOwned>(mut response: Response) -> Result<T> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_REPLY_MIB << 20, "the reply is over {MAX_REPLY_MIB} MiB");
    }
    serde_json::from_slice(&body).context("the reply is not the JSON that was expected")
}

/// How long a client waits for a rate limit to end, and whom it tells.
#[derive(Clone, Copy)]
pub struct RetryPolicy {
    pub attempts: u32,
    pub longest_wait: Duration,
    pub announce: fn(Duration),
}

impl RetryPolicy {
    pub const fn silent(longest_wait: Duration) -> Self {
        Self { attempts: ATTEMPTS, longest_wait, announce: |_| {} }
    }

    /// Repeats `attempt` after a broken connection, a server's error or a rate limit.
    pub async fn retry<T, F>(self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for failures in 0..self.attempts - 1 {
            let error = match attempt().await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let backoff = FIRST_BACKOFF * 2u32.pow(failures);
            let wait = match HttpStatusError::of(&error) {
                Some(&HttpStatusError { wait: Some(wait), .. }) if wait <= self.longest_wait => {
                    (self.announce)(wait);
                    wait.max(backoff)
                }
                Some(refusal) if refusal.status.is_server_error() => backoff,
                None if error.is::<reqwest::Error>() => backoff,
                _ => return Err(error),
            };
            tokio::time::sleep(wait).await;
        }
        attempt().await
    }
}

/// One page of a listing.
pub struct Page<T> {
    pub body: T,
    pub has_next: bool,
}

impl<T: DeserializeOwned> Page<T> {
    pub async fn read(response: Response) -> Result<Self> {
        let has_next = (response.headers().get_all("link").iter())
            .any(|link| link.to_str().is_ok_and(|link| link.contains("rel=\"next\"")));
        Ok(Self { body: json(response).await?, has_next })
    }
}

/// The first `limit` items of a listing, each once: items move between pages as new ones arrive.
/// Pages are asked for by number, as the address in a `Link` header could lead anywhere.
pub async fn collect_pages<T, F>(
    limit: usize,
    id: impl Fn(&T) -> u64,
    page: impl Fn(String) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<Page<Vec<T>>>>,
{
    let mut items = indexmap::IndexMap::new();
    let mut stale_pages = 0;
    for number in 1.. {
        let page = page(format!("per_page={}&page={number}", limit.min(PAGE_SIZE))).await?;
        let known = items.len();
        items.extend(page.body.into_iter().map(|item| (id(&item), item)));
        if !page.has_next || items.len() >= limit {
            break;
        }
        stale_pages += u32::from(items.len() == known);
        ensure!(stale_pages < 10, "the listing never ends");
    }
    Ok(items.into_values().take(limit).collect())
}
