//! Packed runs as the objects `<prefix>/<id>.tgz`.

mod create_only;
mod settings;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::io::SyncIoBridge;

use super::sync::{Download, RemoteArchiveInfo, Source};
use crate::store::archive;
use crate::store::identity::is_same_run;
use crate::store::run::Run;
use crate::text;

pub const EXTENSION: &str = ".tgz";
pub const SECRET_VARIABLES: [&str; 2] = ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
/// S3 takes 10,000 parts of at least 5 MiB.
const PART_BYTES: usize = 5 << 20;
const MAX_CONCURRENT_PARTS: usize = 3;
const PIPE_BYTES: usize = 256 << 10;

pub struct Bucket {
    store: Arc<dyn ObjectStore>,
    prefix: Path,
    /// `s3://bucket/prefix`, without a slash at its end.
    pub url: String,
}

pub struct Object<'a> {
    bucket: &'a Bucket,
    pub id: String,
    /// Known for a listed object.
    e_tag: Option<String>,
}

impl Bucket {
    /// Takes the endpoint, the region and the credentials from the usual AWS settings.
    pub async fn open(url: &str) -> Result<Self> {
        let url = url.trim().trim_end_matches('/');
        let place = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"));
        let place = place.map_or("", |(_, place)| place);
        let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_allowed),
            "`{url}` is not a place in S3; write it as s3://BUCKET/PREFIX"
        );
        let prefix = Path::parse(prefix).with_context(|| format!("bad prefix in `{url}`"))?;
        Ok(Self { store: Arc::new(settings::connect(name).await?), prefix, url: url.to_owned() })
    }

    /// Returns the object's address. An existing object is never replaced, and is an error unless
    /// it holds the same run.
    pub async fn push(&self, run: &Run) -> Result<String> {
        let object = self.object(&run.record.id)?;
        object.create(run).await.with_context(|| format!("cannot push {}", object.url()))?;
        Ok(object.url())
    }

    /// The packed runs directly under the prefix, in descending order.
    pub async fn list(&self) -> Result<Vec<Object<'_>>> {
        let listing = self.store.list_with_delimiter(Some(&self.prefix)).await;
        let listing =
            listing.map_err(explain).with_context(|| format!("cannot list {}", self.url))?;
        let mut entries = listing.objects;
        entries.sort_by(|a, b| b.location.cmp(&a.location));
        let to_object = |entry: ObjectMeta| {
            let id = entry.location.filename()?.strip_suffix(EXTENSION)?;
            Some(Object { e_tag: entry.e_tag.clone(), ..self.object(id).ok()? })
        };
        Ok(entries.into_iter().filter_map(to_object).collect())
    }

    /// A source for `sync`, whether or not the object exists.
    pub fn object(&self, id: &str) -> Result<Object<'_>> {
        archive::check_id(id).map(|()| Object { bucket: self, id: id.to_owned(), e_tag: None })
    }
}

async fn pack_into(run: Run, upload: &mut BufWriter) -> Result<()> {
    let (mut packed, inlet) = tokio::io::duplex(PIPE_BYTES);
    let inlet = SyncIoBridge::new(inlet);
    let packing = tokio::task::spawn_blocking(move || archive::write_tgz(&run, inlet));
    loop {
        let mut chunk = Vec::with_capacity(PIPE_BYTES);
        if packed.read_buf(&mut chunk).await? == 0 {
            return packing.await?;
        }
        upload.write_all(&chunk).await.map_err(explain)?;
    }
}

/// What the key of a run holds.
#[derive(PartialEq)]
enum StoredObject {
    Absent,
    SameRun,
    /// The credentials may not read it. Without `s3:ListBucket`, an absent key also answers so.
    Forbidden,
}

impl Object<'_> {
    async fn create(&self, run: &Run) -> Result<()> {
        // Some stores ignore the upload's precondition.
        if self.compare(run).await? == StoredObject::SameRun {
            return Ok(());
        }
        let Err(error) = self.upload(run).await else { return Ok(()) };
        // Another client may have won a race, or a retried request may have succeeded.
        match self.compare(run).await? {
            StoredObject::SameRun => Ok(()),
            StoredObject::Forbidden => Err(error.context(
                "the upload failed, and without s3:GetObject it is unknown whether the bucket \
                 already has this run",
            )),
            StoredObject::Absent => Err(error),
        }
    }

    async fn upload(&self, run: &Run) -> Result<()> {
        let mut upload =
            BufWriter::with_capacity(self.bucket.store.clone(), self.key()?, PART_BYTES)
                .with_max_concurrency(MAX_CONCURRENT_PARTS);
        if let Err(error) = pack_into(run.clone(), &mut upload).await {
            // The parts of an unfinished upload are invisible, but billed.
            let _ = upload.abort().await;
            return Err(error);
        }
        upload.shutdown().await.map_err(explain)
    }

    /// Fails if the object holds anything other than `run`.
    async fn compare(&self, run: &Run) -> Result<StoredObject> {
        let object = match self.bucket.store.get(&self.key()?).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(StoredObject::Absent),
            Err(object_store::Error::PermissionDenied { .. }) => {
                return Ok(StoredObject::Forbidden);
            }
            object => object.map_err(explain)?,
        };
        archive::Limits::from_environment()?.check_bytes(object.meta.size)?;
        let scratch = tempfile::tempdir()?;
        let (file, target) = (scratch.path().join("download"), scratch.path().join("unpacked"));
        let mut chunks = object.into_stream().map_err(explain);
        let mut download = std::fs::File::create(&file)?;
        while let Some(chunk) = chunks.try_next().await? {
            std::io::Write::write_all(&mut download, &chunk)?;
        }
        std::fs::create_dir(&target)?;
        let stored = tokio::task::spawn_blocking(move || archive::unpack_runs(&file, &target));
        match stored.await?.context("the object exists and cannot be read")?.as_slice() {
            [stored] if is_same_run(&stored.record, &run.record) => Ok(StoredObject::SameRun),
            _ => bail!(
                "the bucket has a different run with the id {}; push to another prefix",
                self.id
            ),
        }
    }

    fn key(&self) -> Result<Path> {
        Ok(Path::parse(format!("{}/{}{EXTENSION}", self.bucket.prefix, self.id))?)
    }

    fn url(&self) -> String {
        format!("{}/{}{EXTENSION}", self.bucket.url, self.id)
    }
}

impl Source for Object<'_> {
    fn offer(&self) -> RemoteArchiveInfo {
        RemoteArchiveInfo {
            name: self.url(),
            address: self.e_tag.as_ref().map(|e_tag| format!("{}#{e_tag}", self.url())),
            must_hold_run: true,
            ..RemoteArchiveInfo::default()
        }
    }

    async fn download(&self, into: &Download<'_>) -> Result<bool> {
        let object = self.bucket.store.get(&self.key()?).await.map_err(explain)?;
        into.check_size(object.meta.size)?;
        into.receive(object.into_stream().map_err(explain)).await.map(|()| true)
    }
}

/// The library repeats each cause in its message, and quotes S3's XML whole.
fn explain(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let whole = error.to_string();
    let element = |name| {
        let (_, rest) = whole.split_once(&format!("<{name}>"))?;
        Some(text::one_line(rest.split_once('<')?.0))
    };
    match (element("Code"), element("Message")) {
        (Some(code), Some(message)) => anyhow!("the server answered {code}: {message}"),
        _ => anyhow!("{}", text::one_line(&error.root_cause().to_string())),
    }
}
