//! All the caches of one manager.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{
    Registry, register_int_counter_vec_with_registry, register_int_counter_with_registry,
    register_int_gauge_vec_with_registry,
};
use regent_base::lifecycle::Scope;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::CancellationToken;

use super::informer::{self, InformerDeps, Metrics};
use super::{Decoder, History, IndexKey, SharedCache, Source};
use crate::client::journal::{Effect, Entry, WriteObserver};
use crate::client::{Cluster, Resource};

/// How many kinds that were found by discovery may begin a request at once.
const TURNS: usize = 32;
/// With more such kinds than this, the rest get long watches: thousands of short ones would burden the server.
const SHORT_WATCHES: usize = 200;

#[derive(Clone)]
pub(crate) struct Caches {
    pub(super) cluster: Cluster,
    pub(crate) history: Arc<History>,
    metrics: Metrics,
    found_undecodable: Arc<Notify>,
    turns: Arc<Semaphore>,
    short_watches: Arc<Semaphore>,
    declared: Arc<Mutex<Vec<Arc<SharedCache>>>>,
}

impl Caches {
    pub(crate) fn new(cluster: &Cluster, registry: &Registry) -> prometheus::Result<Self> {
        let gauge = |name, help| register_int_gauge_vec_with_registry!(name, help, &["resource"], registry);
        let metrics = Metrics {
            undecodable_total: register_int_counter_vec_with_registry!(
                "regent_cache_undecodable_objects_total",
                "Times that an object could not be decoded.",
                &["resource"],
                registry
            )?,
            undecodable: gauge(
                "regent_cache_objects_undecodable",
                "Objects that exist and cannot be decoded.",
            )?,
            failing: gauge("regent_cache_failing", "1 for each resource that cannot be listed or watched.")?,
        };
        let restores = register_int_counter_with_registry!(
            "regent_cache_restores_total",
            "Times that every cache was discarded because etcd had been restored.",
            registry
        )?;
        Ok(Self {
            cluster: cluster.clone(),
            history: History::new(cluster.ungated("history"), restores),
            metrics,
            found_undecodable: Arc::default(),
            turns: Arc::new(Semaphore::new(TURNS)),
            short_watches: Arc::new(Semaphore::new(SHORT_WATCHES)),
            declared: Arc::default(),
        })
    }

    /// Resolves when an undecodable object may have come, changed or gone. For one caller.
    pub(crate) async fn undecodable_changed(&self) {
        self.found_undecodable.notified().await;
    }

    /// The one cache of `source` with this view. Declare it before the manager runs.
    pub(crate) fn declare(&self, source: Source, decoder: Decoder) -> Arc<SharedCache> {
        let mut declared = self.declared.lock();
        let known =
            declared.iter().find(|cache| *cache.source() == source && cache.decoder.output == decoder.output);
        known.cloned().unwrap_or_else(|| {
            let cache = SharedCache::new(source, decoder);
            declared.push(cache.clone());
            cache
        })
    }

    pub(crate) fn declared(&self) -> Vec<Arc<SharedCache>> {
        self.declared.lock().clone()
    }

    /// Whether anyone else has kept these, and so can start caches that were not declared.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.declared) > 1
    }

    /// A declared cache of every object of `resource`, at any version and with any view.
    pub(crate) fn covering(&self, resource: &Resource) -> Option<Arc<SharedCache>> {
        let covers = |source: &Source| {
            source.is_everything()
                && source.resource.group == resource.group
                && source.resource.plural == resource.plural
        };
        self.declared.lock().iter().find(|cache| covers(cache.source()) && !cache.is_switched()).cloned()
    }

    /// Tells the declared caches of every write, whoever in this process made it.
    pub(crate) fn observer(&self) -> WriteObserver {
        let caches = self.declared();
        Arc::new(move |write: &Entry, answer: &[u8]| {
            let concerned =
                caches.iter().filter(|cache| write.is_about(&cache.source().resource) && !cache.is_idle());
            concerned.filter_map(|cache| tell(cache, write, answer)).collect()
        })
    }

    /// Keeps `cache` current until `scope` stops or the returned token is cancelled.
    pub(crate) fn inform(&self, cache: Arc<SharedCache>, scope: &Scope) -> CancellationToken {
        let stop = scope.token().child_token();
        let name = format!("informer of {}", cache.source().resource);
        let is_discovered = !self.declared.lock().iter().any(|declared| Arc::ptr_eq(declared, &cache));
        let short_watch = is_discovered.then(|| self.short_watches.clone().try_acquire_owned());
        let deps = InformerDeps {
            client: self.cluster.ungated("shared-informers"),
            history: self.history.clone(),
            metrics: self.metrics.clone(),
            found_undecodable: self.found_undecodable.clone(),
            turns: is_discovered.then(|| self.turns.clone()),
            watches_long: matches!(short_watch, Some(Err(_))),
        };
        let informer = stop.clone().run_until_cancelled_owned(Box::pin(informer::run(cache, deps)));
        scope.spawn(name, async {
            informer.await;
            drop(short_watch);
        });
        stop
    }
}

/// Returns the cache's name and the object's UID if the cache's selector leaves the object out.
fn tell(cache: &SharedCache, write: &Entry, answer: &[u8]) -> Option<(String, String)> {
    let is_in_doubt = !cache.source().is_everything() && matches!(write.effect, Effect::Stored(_));
    let object = is_in_doubt.then(|| serde_json::from_slice::<Value>(answer).unwrap_or_default());
    let left_out = object.as_ref().filter(|object| !cache.source().selects(object));
    let uid = left_out.map(|object| object["metadata"]["uid"].as_str().unwrap_or_default());
    // An object that leaves the cache does so with this version.
    if uid.is_none_or(|uid| !cache.find_meta(IndexKey::Uid(uid)).is_empty()) {
        cache.expect(&write.effect);
    }
    uid.map(|uid| (cache.source().to_string(), uid.into()))
}
