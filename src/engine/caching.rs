//! Calls the result cache from the engine's thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use super::cancellation::CancelScope;
use super::group::joined;
use super::outcome::Failure;
use super::{Engine, Frame, Settings};
use crate::cache::{
    CacheLookup, CacheMiss, CacheMode, EntryKey, ExecutionResult, Generation, ImageIds, ResultCache,
};
use crate::plan::input_set::{ImageUse, InputImage, InputSet};
use crate::plan::suite::{Suite, TestId};

/// A walk is parallel by itself, so further threads would only wait.
const MAX_CONCURRENT_CALLS: usize = 4;

type SharedImageId = Rc<OnceCell<Result<Option<String>, String>>>;

pub struct CacheClient {
    cache: Arc<ResultCache>,
    permits: Semaphore,
    image_ids: RefCell<HashMap<InputImage, (Generation, SharedImageId)>>,
    /// The entry that each leaf has written in this run.
    stored_keys: RefCell<HashMap<TestId, EntryKey>>,
}

impl CacheClient {
    pub fn open(suite: &Arc<Suite>, settings: &Settings) -> Option<Self> {
        let mode = if settings.ignore_cache { CacheMode::WriteOnly } else { CacheMode::ReadWrite };
        // `testfile shell` executes no body.
        let directory = settings.visit.is_none().then_some(&settings.cache_directory)?;
        Some(Self {
            cache: Arc::new(ResultCache::open(suite, directory, mode)?),
            permits: Semaphore::new(MAX_CONCURRENT_CALLS),
            image_ids: RefCell::default(),
            stored_keys: RefCell::default(),
        })
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ResultCache) -> T + Send + 'static,
    ) -> T {
        let _permit = self.permits.acquire().await;
        let cache = self.cache.clone();
        joined(spawn_blocking(move || work(&cache)).await)
    }
}

impl Engine {
    /// To be called after a command has ended, since it may have changed files and images.
    pub(super) fn invalidate_inputs(&self) {
        self.cache.iter().for_each(|client| client.cache.invalidate_files());
    }

    /// `None` for a group, and for a leaf that no entry can depend on.
    pub(super) async fn look_up_cache(
        &self,
        id: TestId,
        frame: &Frame,
        stop: &CancelScope,
    ) -> Result<Option<CacheLookup>, Failure> {
        let Some(client) = self.cache.as_ref().filter(|_| self.suite[id].kind.is_leaf()) else {
            return Ok(None);
        };
        let frames = || std::iter::successors(Some(frame), |frame| frame.parent.as_deref());
        let random_ports = frames().flat_map(|frame| frame.lease.random());
        let levels: Vec<_> = frames().map(|frame| &frame.level).collect();
        let (cache, host) = (&client.cache, &self.settings.host);
        let Some(query) = cache.build_query(id, host, &self.selection, &levels, random_ports)?
        else {
            cache.forget_execution(id);
            return Ok(None);
        };
        let generation = cache.generation();
        let look_up = async {
            let image_ids = self.get_image_ids(client, &query.inputs, generation).await;
            client.call(move |cache| cache.look_up(query, image_ids, generation)).await
        };
        Ok(Some(stop.guard(look_up).await?))
    }

    /// An error says why a pass was not stored.
    pub(super) async fn store_in_cache(
        &self,
        miss: CacheMiss,
        get_result: impl FnOnce() -> ExecutionResult + Send + 'static,
    ) -> Result<(), String> {
        let Some(client) = &self.cache else { return Ok(()) };
        let key = miss.query.get_entry_key();
        client.stored_keys.borrow_mut().insert(key.id, key);
        let generation = client.cache.generation();
        let store = async {
            let image_ids = self.get_image_ids(client, &miss.query.inputs, generation).await;
            client.call(move |cache| cache.store(miss, get_result(), image_ids, generation)).await
        };
        self.force.guard(store).await.unwrap_or(Ok(()))
    }

    /// Removes the entries that `leaves` have written in this run.
    pub(super) async fn revoke_cached_passes(&self, leaves: impl Iterator<Item = TestId>) {
        let Some(client) = &self.cache else { return };
        let keys: Vec<_> =
            leaves.filter_map(|id| client.stored_keys.borrow_mut().remove(&id)).collect();
        client.call(move |cache| keys.iter().for_each(|key| cache.remove_entry(key))).await;
    }

    /// Removes this run's entries whose cases hold a secret that a later test made known.
    pub(super) fn remove_leaking_entries(&self) {
        let Some(client) = &self.cache else { return };
        let masker = self.build_late_masker();
        if !masker.is_empty() {
            for key in client.stored_keys.borrow().values() {
                client.cache.remove_entry_with_secret(key, &masker);
            }
        }
    }

    async fn get_image_ids(
        &self,
        client: &CacheClient,
        inputs: &InputSet,
        generation: Generation,
    ) -> ImageIds {
        let mut ids = Vec::new();
        for image in &inputs.images {
            let shared = {
                let mut known_ids = client.image_ids.borrow_mut();
                let known = known_ids.entry(image.clone()).or_insert((generation, Rc::default()));
                // A service that is already running keeps its image.
                if known.0 < generation && !matches!(image.usage, ImageUse::RunningService(_)) {
                    *known = (generation, Rc::default());
                }
                known.1.clone()
            };
            let inspect = async || match image.get_static_id() {
                Some(id) => id,
                None => {
                    let is_service = image.usage != ImageUse::Body;
                    Box::pin(self.containers.get_image_id(&image.name, is_service)).await
                }
            };
            ids.push(shared.get_or_init(inspect).await.clone());
        }
        ids
    }
}
