//! The usual AWS settings. `object_store` speaks S3 but knows no profiles; `reqsign` does.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use reqsign::aws::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, DefaultCredentialProvider,
    SharedConfig,
};
use reqsign::{Context, ProvideCredential, RustCryptoProvider, SigningCredential, StaticEnv};
use reqwest::{Certificate, ClientBuilder};
use tokio::sync::Mutex;

use super::create_only::CreateOnlyClient;
use crate::remote::{http, setting};
use crate::text;

const DEFAULT_REGION: &str = "us-east-1";
/// Off EC2, nothing answers at the last place where credentials are looked for.
const CREDENTIALS_CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn connect(bucket: &str) -> Result<AmazonS3> {
    let context = context()?;
    let profile =
        SharedConfig::new().load(&context).await.context("cannot read the AWS profile")?;
    let endpoint = setting("AWS_ENDPOINT_URL_S3").or(profile.endpoint_url().map(str::to_owned));
    let endpoint =
        endpoint.map(|url| http::parse_url(&url)).transpose().context("bad S3 endpoint")?;
    let credentials =
        Credentials { current: Mutex::new(find_credentials(&context).await?), context };
    // The read timeout also runs while a part goes up a slow line.
    let client = client_builder()?
        .read_timeout(Duration::from_secs(300))
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let region = match (profile.region(), &endpoint) {
        (Some(region), Some(_)) => region.to_owned(),
        (region, _) => {
            let region = region.unwrap_or(DEFAULT_REGION);
            let aws = || format!("https://s3.{region}.amazonaws.com");
            let server = endpoint.as_ref().map_or_else(aws, |url| url.to_string());
            region_of(&client, &server, bucket).await.unwrap_or_else(|| region.to_owned())
        }
    };
    if !region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        bail!("`{}` is not an AWS region", region.escape_debug());
    }
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_region(region)
        .with_credentials(Arc::new(credentials))
        .with_http_connector(Connector(client))
        .with_retry(RetryConfig { max_retries: 4, ..RetryConfig::default() });
    Ok(endpoint.into_iter().fold(builder, |builder, url| builder.with_endpoint(url)).build()?)
}

/// A bucket may lie in another region than the user's default. S3 tells anyone which.
async fn region_of(client: &reqwest::Client, server: &str, bucket: &str) -> Option<String> {
    let request = client.head(format!("{}/{bucket}", server.trim_end_matches('/')));
    let reply = request.timeout(Duration::from_secs(15)).send().await.ok()?;
    Some(reply.headers().get("x-amz-bucket-region")?.to_str().ok()?.to_owned())
}

/// Also trusts `AWS_CA_BUNDLE`, as a company's own S3 server or proxy needs.
fn client_builder() -> Result<ClientBuilder> {
    let Some(file) = setting("AWS_CA_BUNDLE") else { return Ok(http::client_builder()) };
    let read = || {
        let roots = Certificate::from_pem_bundle(text::read_file(file.as_ref(), 16)?.as_bytes())?;
        ensure!(!roots.is_empty(), "it holds no certificate in PEM");
        Ok(roots)
    };
    let roots = read().with_context(|| format!("cannot use {file} as AWS_CA_BUNDLE"))?;
    Ok(http::client_builder().tls_certs_merge(roots))
}

fn context() -> Result<Context> {
    // A CI system gives a setting that was left out as an empty variable.
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let envs = names.filter_map(|name| setting(&name).map(|value| (name, value))).collect();
    let client = client_builder()?.connect_timeout(CREDENTIALS_CONNECT_TIMEOUT).build()?;
    Ok(Context::new()
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs })
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
        .with_http_send(reqsign_http_send_reqwest::ReqwestHttpSend::new(client))
        .with_crypto(RustCryptoProvider::new()))
}

async fn find_credentials(context: &Context) -> Result<Credential> {
    let mut found = DefaultCredentialProvider::new().provide_credential(context).await;
    if matches!(found, Ok(None)) {
        // The chain passes over a refused web identity without a word; this gives the cause.
        found =
            AssumeRoleWithWebIdentityCredentialProvider::new().provide_credential(context).await;
    }
    let found = found.context("cannot get AWS credentials")?.context(
        "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    )?;
    for sent in [&found.access_key_id].into_iter().chain(&found.session_token) {
        http::token_header(sent).context("bad AWS credentials")?;
    }
    Ok(found)
}

/// Renewed when they are about to expire.
#[derive(Debug)]
struct Credentials {
    context: Context,
    current: Mutex<Credential>,
}

#[async_trait::async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if !current.is_valid() {
            *current = (find_credentials(&self.context).await).map_err(|error| {
                object_store::Error::Generic { store: "S3", source: error.into() }
            })?;
        }
        Ok(Arc::new(AwsCredential {
            key_id: current.access_key_id.clone(),
            secret_key: current.secret_access_key.clone(),
            token: current.session_token.clone(),
        }))
    }
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(CreateOnlyClient(self.0.clone())))
    }
}
