//! What goes to the repository itself: commit statuses and the pull-request comment.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, future, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::context;
use crate::ci::settings::Settings;
use crate::ci::variable;
use crate::env::Env;
use crate::model::record::{RunRecord, Status, TestEntry, in_brackets};
use crate::remote::github::Client;
use crate::remote::http::{HttpStatusError, RetryPolicy};
use crate::text;

const MAX_CONCURRENT_STATUSES: usize = 8;
/// What GitHub lets a token create in an hour. More would also starve the repository's other jobs.
const MAX_STATUSES: usize = 500;
/// Long enough for the limit per minute, but not for the one per hour.
const PATIENCE: RetryPolicy = RetryPolicy::silent(Duration::from_secs(65));
/// No status is begun after this.
const STATUS_TIMEOUT: Duration = Duration::from_secs(180);

fn client(env: &Env, settings: &Settings, patience: RetryPolicy) -> Result<Client> {
    Client::new(
        variable(env, "GITHUB_API_URL").as_deref(),
        &variable(env, "GITHUB_REPOSITORY").context("GITHUB_REPOSITORY is not set")?,
        settings.token.as_deref().context("`token` is empty")?,
        patience,
    )
}

fn lacks_permission(error: &anyhow::Error) -> bool {
    HttpStatusError::of(error).is_some_and(|refusal| {
        refusal.wait.is_none() && [401, 403, 404].contains(&refusal.status.as_u16())
    })
}

fn with_remedy(error: anyhow::Error, permission: &str) -> anyhow::Error {
    if !lacks_permission(&error) {
        return error;
    }
    error.context(format!(
        "the job needs `{permission}: write`, which a fork's pull request never has"
    ))
}

pub async fn statuses(env: &Env, settings: &Settings, record: &RunRecord) -> Result<()> {
    let client = client(env, settings, PATIENCE)?;
    let head = context::pull_request(env).and_then(|request| request.head_commit);
    let commit = head.or_else(|| variable(env, "GITHUB_SHA")).context("GITHUB_SHA is not set")?;
    let route = format!("/statuses/{commit}");

    let mut leaves: Vec<_> = record.leaves().collect();
    leaves
        .sort_by_key(|test| (test.status != Status::Failed, !test.status.is_bad(), !test.blocked));
    let link = context::run_url(env);
    // Contexts can be the same but for their case or a cut end. A pass must not replace a failure.
    let mut taken = HashSet::new();
    let bodies: Vec<_> = leaves
        .iter()
        .map(|test| status(test, record, &settings.status_prefix, link.as_deref()))
        .filter(|body| taken.insert(body["context"].to_string().to_lowercase()))
        .collect();

    let (started, posted, trouble) = (Instant::now(), Cell::new(0), RefCell::new(None));
    let is_abandoned = Cell::new(false);
    let post = async |body| match client.post(&route, body).await {
        Ok(()) => posted.update(|count| count + 1),
        Err(error) => {
            // Only a status that is refused for its content says nothing about the next.
            if HttpStatusError::of(&error).is_none_or(|refusal| refusal.status != 422) {
                is_abandoned.set(true);
            }
            trouble.replace(Some(with_remedy(error, "statuses")));
        }
    };
    stream::iter(bodies.iter().take(MAX_STATUSES))
        .take_while(|_| future::ready(!is_abandoned.get() && started.elapsed() < STATUS_TIMEOUT))
        .for_each_concurrent(MAX_CONCURRENT_STATUSES, post)
        .await;
    let tally = format!("{} of {} were posted, failures first", posted.get(), bodies.len());
    match trouble.take() {
        Some(error) => Err(error.context(tally)),
        None if posted.get() < bodies.len() => bail!("{tally}: GitHub's rate limits allow no more"),
        None => Ok(()),
    }
}

fn status(test: &TestEntry, record: &RunRecord, prefix: &str, link: Option<&str>) -> Value {
    let mut variants =
        if test.variants.is_empty() { &record.variants } else { &test.variants }.clone();
    // One shard's pass must not replace another's failure of the same test.
    if let Some(shard) = &record.shard
        && (test.split.is_some() || shard.shared.contains(&test.path))
    {
        variants.insert("shard".to_owned(), shard.position().to_string());
    }
    let context = format!("{prefix}{}{}", test.path, in_brackets(&variants));
    let duration = test.duration().map(|duration| format!(" in {}", text::duration(duration)));
    let cached = if test.cached { " (cached)" } else { "" };
    let blocked = if test.blocked { " after a failure" } else { "" };
    let mut body = json!({
        "context": text::cut(&context, 255),
        "state": match test.status {
            // A required check must not be met by a test that a failure kept from running.
            Status::Skipped if test.blocked => "error",
            Status::Passed | Status::Skipped => "success",
            Status::Failed => "failure",
            Status::Aborted => "error",
        },
        "description": format!("{}{blocked}{}{cached}", test.status.name(), duration.unwrap_or_default()),
    });
    if let Some(link) = link {
        body["target_url"] = link.into();
    }
    body
}

/// Writes or rewrites this workflow's comment about `subject`. Outside a pull request there is none.
pub async fn comment(env: &Env, settings: &Settings, subject: &str, text: &str) -> Result<()> {
    #[derive(Deserialize)]
    struct Comment {
        id: u64,
        #[serde(default)]
        body: String,
    }
    let Some(number) = context::pull_request(env).and_then(|request| request.number) else {
        return Ok(());
    };
    // A comment whose reply was lost is there all the same, so each attempt begins by looking for it.
    let client = client(env, settings, RetryPolicy { attempts: 1, ..PATIENCE })?;
    let workflow = variable(env, "GITHUB_WORKFLOW").unwrap_or_default();
    let key = hex::encode(&Sha256::digest(format!("{workflow}\n{subject}"))[..8]);
    let marker = format!("<!-- testfile {key} -->\n");
    let body = json!({"body": format!("{marker}{text}")});
    let route = format!("/issues/{number}/comments");
    let write = || async {
        let comments = client.get_all(&route, |comment: &Comment| comment.id).await?;
        match comments.iter().find(|comment| comment.body.starts_with(marker.trim_end())) {
            Some(own) => client.patch(&format!("/issues/comments/{}", own.id), &body).await,
            None => client.post(&route, &body).await,
        }
    };
    PATIENCE.retry(write).await.map_err(|error| with_remedy(error, "pull-requests"))
}
