//! GitHub's artifact service, which only actions can reach, and the Azure blobs behind it.

use std::cell::Cell;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::ci::variable;
use crate::env::Env;
use crate::remote::http::{self, HttpStatusError, RetryPolicy};
use crate::store::archive::Limits;

const SERVICE: &str = "/twirp/github.actions.results.api.v1.ArtifactService/";
const BLOCK_BYTES: u64 = 8 << 20;
const BLOB_API: (&str, &str) = ("x-ms-version", "2023-11-03");
/// About a minute of server errors, as GitHub's own client allows: a lost leg fails the merge.
const PATIENCE: RetryPolicy =
    RetryPolicy { attempts: 8, ..RetryPolicy::silent(Duration::from_secs(120)) };
const BLOCK_STALL: Duration = Duration::from_secs(300);

pub struct Service {
    client: Client,
    /// Waits longer, since the reply to a block comes only when all of it is sent.
    block_client: Client,
    base: Url,
    token: String,
    own: Owner,
}

/// The backend's ids of a workflow run and of one job in it.
#[derive(Clone, Debug, Deserialize)]
pub struct Owner {
    #[serde(rename = "workflow_run_backend_id", alias = "workflowRunBackendId")]
    run: String,
    #[serde(rename = "workflow_job_run_backend_id", alias = "workflowJobRunBackendId")]
    job: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Artifact {
    #[serde(flatten)]
    owner: Owner,
    #[serde(rename = "database_id", alias = "databaseId", deserialize_with = "as_text")]
    pub id: String,
    pub name: String,
    digest: Option<String>,
}

/// 64-bit numbers travel as strings, but need not.
fn as_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Value::deserialize(from).map(|id| id.as_str().map_or_else(|| id.to_string(), str::to_owned))
}

/// Where to put a new artifact's zip.
pub struct Slot {
    name: String,
    url: String,
}

impl Service {
    pub fn connect(env: &Env) -> Result<Self> {
        let server = Url::parse(&super::context::server(env)).context("GITHUB_SERVER_URL")?;
        let host = server.host_str().unwrap_or_default();
        ensure!(
            host == "github.com" || host.ends_with(".ghe.com") || host.ends_with(".localhost"),
            "GitHub Enterprise Server has no such artifact service; hand the output `run-dir` to \
             actions/upload-artifact@v3, or set `s3`"
        );
        let (url, token) = variable(env, "ACTIONS_RESULTS_URL")
            .zip(variable(env, "ACTIONS_RUNTIME_TOKEN"))
            .context("only an action can reach GitHub's artifacts, not a `run` step")?;
        Ok(Self {
            client: http::client_builder().build()?,
            block_client: http::client_builder().read_timeout(BLOCK_STALL).build()?,
            base: Url::parse(&url)
                .and_then(|url| url.join(SERVICE))
                .context("ACTIONS_RESULTS_URL")?,
            own: owner_in(&token).context("ACTIONS_RUNTIME_TOKEN names no workflow run")?,
            token,
        })
    }

    async fn call_once<T: DeserializeOwned>(
        &self,
        method: &str,
        owner: &Owner,
        mut body: Value,
    ) -> Result<T> {
        body["workflow_run_backend_id"] = owner.run.as_str().into();
        body["workflow_job_run_backend_id"] = owner.job.as_str().into();
        let request =
            self.client.post(self.base.join(method)?).bearer_auth(&self.token).json(&body);
        let call = async {
            let reply: Value = http::json(send(request).await?).await?;
            // The other fields are there even then, empty or 0.
            ensure!(reply["ok"] != false, "the service declined");
            serde_json::from_value(reply).context("the reply is not the JSON that was expected")
        };
        call.await.context(method.to_owned())
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        owner: &Owner,
        body: Value,
    ) -> Result<T> {
        PATIENCE.retry(|| self.call_once(method, owner, body.clone())).await
    }

    /// Every artifact of the workflow run, those of earlier attempts too; a name can repeat.
    pub async fn list(&self) -> Result<Vec<Artifact>> {
        PATIENCE.retry(|| self.list_once()).await
    }

    pub async fn list_once(&self) -> Result<Vec<Artifact>> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            artifacts: Vec<Artifact>,
        }
        Ok(self.call_once::<Reply>("ListArtifacts", &self.own, json!({})).await?.artifacts)
    }

    /// None if the name is taken.
    pub async fn create(&self, name: &str, expiry: Option<String>) -> Result<Option<Slot>> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(alias = "signedUploadUrl")]
            signed_upload_url: String,
        }
        let mut body = json!({"name": name, "version": 4});
        if let Some(expiry) = expiry {
            body["expires_at"] = expiry.into();
        }
        let attempts = Cell::new(0);
        let created = PATIENCE.retry(|| {
            attempts.update(|count| count + 1);
            self.call_once::<Reply>("CreateArtifact", &self.own, body.clone())
        });
        let is_taken = |refusal: &HttpStatusError| refusal.status == StatusCode::CONFLICT;
        match created.await {
            // After a lost reply, it may be our own request that took the name.
            Err(error)
                if attempts.get() == 1 && HttpStatusError::of(&error).is_some_and(is_taken) =>
            {
                Ok(None)
            }
            reply => Ok(Some(Slot { name: name.to_owned(), url: reply?.signed_upload_url })),
        }
    }

    /// Gives the artifact's id. Blocks go one at a time, since act stores them as they arrive.
    pub async fn fill(&self, slot: &Slot, zip: &mut File) -> Result<String> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(alias = "artifactId", deserialize_with = "as_text")]
            artifact_id: String,
        }
        let put = |query: &str| {
            let url = format!("{}&{query}", slot.url);
            self.block_client.put(url).header(BLOB_API.0, BLOB_API.1)
        };
        let (mut hash, mut size, mut list) = (Sha256::new(), 0, String::new());
        zip.rewind()?;
        for number in 0.. {
            let mut block = Vec::new();
            if zip.take(BLOCK_BYTES).read_to_end(&mut block)? == 0 {
                break;
            }
            hash.update(&block);
            size += block.len();
            // Nine digits encode to letters and digits alone, which a URL takes as they are.
            let id = STANDARD.encode(format!("{number:09}"));
            let request = put(&format!("comp=block&blockid={id}"))
                .header(CONTENT_TYPE, "application/octet-stream")
                .body(block);
            send_retried(request).await.context("cannot upload a block")?;
            list += &format!("<Latest>{id}</Latest>");
        }
        let request = put("comp=blocklist")
            .header(CONTENT_TYPE, "application/xml")
            .header("x-ms-blob-content-type", "application/zip")
            .body(format!(
                r#"<?xml version="1.0" encoding="UTF-8"?><BlockList>{list}</BlockList>"#
            ));
        send_retried(request).await.context("cannot commit the blocks")?;
        let body = json!({"name": slot.name, "size": size.to_string(), "hash": digest(hash)});
        Ok(self.call::<Reply>("FinalizeArtifact", &self.own, body).await?.artifact_id)
    }

    pub async fn download(&self, artifact: &Artifact, target: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(alias = "signedUrl")]
            signed_url: String,
        }
        let limits = Limits::from_environment()?;
        let attempt = async || {
            let body = json!({"name": artifact.name});
            let reply: Reply =
                self.call_once("GetSignedArtifactURL", &artifact.owner, body).await?;
            let mut response = send(self.client.get(reply.signed_url)).await?;
            let (mut file, mut hash, mut size) = (File::create(target)?, Sha256::new(), 0);
            while let Some(chunk) = response.chunk().await.map_err(http::broken)? {
                size += chunk.len() as u64;
                limits.check_bytes(size)?;
                hash.update(&chunk);
                file.write_all(&chunk)?;
            }
            let (found, listed) = (digest(hash), artifact.digest.as_deref().unwrap_or_default());
            ensure!(
                listed.is_empty() || listed.eq_ignore_ascii_case(&found),
                "its digest is {found}, but GitHub lists {listed}"
            );
            Ok(())
        };
        PATIENCE.retry(attempt).await
    }

    pub async fn delete(&self, artifact: &Artifact) -> Result<()> {
        let body = json!({"name": artifact.name});
        self.call::<Value>("DeleteArtifact", &artifact.owner, body).await.map(drop)
    }
}

/// The token is a JWT with the scope `Actions.Results:<run>:<job>`.
fn owner_in(token: &str) -> Option<Owner> {
    let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    let mut scopes = claims["scp"].as_str()?.split(' ');
    let (run, job) =
        scopes.find_map(|scope| scope.strip_prefix("Actions.Results:"))?.split_once(':')?;
    Some(Owner { run: run.to_owned(), job: job.to_owned() })
}

fn digest(hash: Sha256) -> String {
    format!("sha256:{}", hex::encode(hash.finalize()))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let accepted = http::accepted(request.send().await.map_err(http::broken)?).await;
    // No longer a refusal, so that it is not tried again.
    accepted.map_err(|error| match HttpStatusError::of(&error) {
        Some(refusal) if refusal.message.contains("insufficient usage") => {
            anyhow!("the storage quota for artifacts is used up")
        }
        _ => error,
    })
}

async fn send_retried(request: RequestBuilder) -> Result<Response> {
    let attempt = async || send(request.try_clone().context("the address is malformed")?).await;
    PATIENCE.retry(attempt).await
}
