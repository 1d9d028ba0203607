//! Caches of metadata that start while the manager runs, for kinds that were found by discovery.
//!
//! No controller waits for them, they hold no write back, and they do not catch up with the previous leader.

use std::sync::{Arc, OnceLock};

use regent_base::lifecycle::Scope;
use tokio_util::sync::CancellationToken;

use crate::Manager;
use crate::cache::{CacheState, Caches, Change, Decoder, IndexKey, Key, Meta, Metadata, SharedCache};
use crate::client::Resource;

pub struct LateCaches {
    caches: Caches,
    informers: Arc<OnceLock<Scope>>,
}

#[derive(Clone)]
pub struct LateCache {
    cache: Arc<SharedCache>,
    /// `None` for a declared cache, which others share.
    stop: Option<CancellationToken>,
}

impl LateCaches {
    /// Comes before any [`Manager::beside_caches`] whose work uses it.
    pub fn new(manager: &mut Manager) -> Self {
        let informers = Arc::new(OnceLock::new());
        let shared = informers.clone();
        manager.beside_informers(move |scope| drop(shared.set(scope.clone())));
        Self { caches: manager.caches().clone(), informers }
    }

    /// It uses a declared cache of every object of the resource, if there is one. `None` before the manager runs.
    pub fn watch(
        &self,
        resource: &Resource,
        subscriber: impl Fn(Change<'_, Meta>) + Send + Sync + 'static,
    ) -> Option<LateCache> {
        let (informers, shared) = (self.informers.get()?, self.caches.covering(resource));
        let is_own = shared.is_none();
        let cache = shared
            .unwrap_or_else(|| SharedCache::new(resource.clone().into(), Decoder::of_view::<Metadata>()));
        cache.subscribe_meta(Box::new(subscriber));
        Some(LateCache { stop: is_own.then(|| self.caches.inform(cache.clone(), informers)), cache })
    }
}

impl LateCache {
    pub fn get(&self, key: &Key) -> Option<Meta> {
        self.cache.get_meta(key)
    }

    pub fn find(&self, key: IndexKey<'_>) -> Vec<Meta> {
        self.cache.find_meta(key)
    }

    /// `test` runs under the cache's lock, so it must not read a cache.
    pub fn matching(&self, test: impl Fn(&Meta) -> bool) -> Vec<Meta> {
        let mut found = Vec::new();
        self.cache.each_meta(&mut |meta| found.extend(test(meta).then(|| meta.clone())));
        found
    }

    pub fn state(&self) -> CacheState {
        self.cache.status().borrow().state()
    }

    pub fn is_shared(&self) -> bool {
        self.stop.is_none()
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.cache, &other.cache)
    }

    /// Ends its watch, unless it is shared.
    pub fn stop(&self) {
        self.stop.iter().for_each(CancellationToken::cancel);
    }
}
