//! The caches that one controller decides from: those that it names, and those that its reconciles have read.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{Health, SharedCache};

pub(crate) struct Dependencies {
    controller: String,
    /// It starts only once these are fresh.
    pub(crate) named: Vec<Arc<SharedCache>>,
    unnamed: Mutex<Vec<Unnamed>>,
}

struct Unnamed {
    cache: Arc<SharedCache>,
    /// Writes from before its first read. No key has waited for the cache to show those.
    earlier_writes: Vec<oneshot::Receiver<()>>,
}

pub(super) fn is_same(one: &SharedCache, other: &SharedCache) -> bool {
    std::ptr::eq(one, other)
}

/// The server does not have the resource, so the empty cache is the whole truth.
pub(super) fn is_absent(cache: &SharedCache) -> bool {
    let status = cache.status().borrow().clone();
    let is_empty = || {
        let mut is_empty = true;
        cache.each_meta(&mut |_| is_empty = false);
        is_empty
    };
    // Removing a CRD deletes its objects first. With objects left, or a mark for them, the 404 may be a passing fault.
    status.health == Health::NotServed && status.awaited.is_none() && !cache.lags() && is_empty()
}

impl Dependencies {
    pub(crate) fn new(controller: &str, named: Vec<Arc<SharedCache>>) -> Arc<Self> {
        Arc::new(Self { controller: controller.into(), named, unnamed: Mutex::default() })
    }

    pub(crate) fn all(&self) -> Vec<Arc<SharedCache>> {
        let unnamed = self.unnamed.lock();
        self.named.iter().chain(unnamed.iter().map(|it| &it.cache)).cloned().collect()
    }

    /// From now on, keys wait for `cache` to show their writes.
    pub(super) fn add(&self, cache: &Arc<SharedCache>, is_optional: bool) {
        let mut unnamed = self.unnamed.lock();
        if unnamed.iter().any(|known| is_same(&known.cache, cache)) {
            return;
        }
        if !is_optional {
            tracing::warn!(
                controller = self.controller,
                resource = %cache.source(),
                "a reconcile read a cache that its controller does not name, so the start did not wait for it; \
                 name it with `reads`, or mark it `optional`"
            );
        }
        unnamed.push(Unnamed { cache: cache.clone(), earlier_writes: cache.wait_for_all() });
    }

    /// Whether a decision may rest on a cache that was [added](Self::add).
    pub(super) fn may_read(&self, cache: &SharedCache) -> bool {
        let shows_writes = self.unnamed.lock().iter_mut().filter(|it| is_same(&it.cache, cache)).all(|it| {
            it.earlier_writes.retain_mut(|write| write.try_recv() == Err(TryRecvError::Empty));
            it.earlier_writes.is_empty()
        });
        let is_fresh = cache.status().borrow().is_fresh();
        shows_writes && is_fresh || is_absent(cache)
    }
}
