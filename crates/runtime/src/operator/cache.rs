//! The handle through which a cache is read, and its indexes.

use std::cmp::Reverse;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Watch;
use super::lens::{Finder, Part, Subscriber, Values};
use crate::cache::{AnyCache, CacheState, Change, IndexKey, Key, Meta, Source, Status, View, note_read};
use crate::client::Resource;
use crate::{Manager, ObjectRef};

/// Objects of one kind, kept current on every replica. Clones share them.
///
/// It is empty until the manager runs. A reconcile that reads it is covered by that alone: it sees its own earlier
/// writes there, or else its writes are held back and it runs again.
///
/// `null` reads as an empty value. An object that still does not fit `K` gets a Warning that names the field, and no
/// read returns it. Yet it exists, so until it changes:
///
/// - a reconcile that asks for it by key, or whose object [owns](crate::Controller::owns) it, can write nothing;
/// - nor can one whose [`find`](Self::find) might have returned it, or that lists a cache of [views](Manager::view);
/// - one that lists a cache of whole objects, or searches an [`Index`] where it might be, can delete nothing.
pub struct Cache<K> {
    /// One for each Namespace that is watched by itself.
    parts: Arc<[Part<K>]>,
    resource: Resource,
    is_optional: bool,
}

/// Finds objects of a [`Cache`] by a value of yours, without a scan.
pub struct Index<K> {
    cache: Cache<K>,
    finders: Arc<[Finder<K>]>,
}

impl Manager {
    /// The cache of what `watch` selects. Equal watches of one type share a cache.
    ///
    /// `K` may be a struct of your own with only the fields that you read.
    pub fn cache<K: DeserializeOwned + Send + Sync + 'static>(&mut self, watch: Watch<K>) -> Cache<K> {
        Cache::new(&watch, |source| Part::of_objects(self.caches().declare(source)))
    }

    /// A cache that keeps only a [`View`] of each object that `watch` selects.
    ///
    /// With [`Metadata`](crate::view::Metadata), the server sends nothing but metadata.
    pub fn view<V: View>(&self, watch: Watch<impl Sized>) -> Cache<V> {
        Cache::new(&watch, |source| Part::of_views(self.caches().declare(source)))
    }
}

impl<K: Send + Sync + 'static> Cache<K> {
    /// The object with this key.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.read().find_map(|part| part.lens.object(key))
    }

    /// Every object, in no order.
    pub fn list(&self) -> Vec<Arc<K>> {
        gather(self.read().map(|part| part.lens.list()))
    }

    /// The objects under any of `keys`. One that is under two of them comes twice.
    pub fn find<'a>(&self, keys: impl IntoIterator<Item = IndexKey<'a>>) -> Vec<Arc<K>> {
        let keys = Vec::from_iter(keys);
        gather(self.read().map(|part| part.lens.find(&keys)))
    }

    /// The key of every object, the latest change first: that is where work that arrived between two leaders is.
    pub fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        for part in self.read() {
            part.cache.each_meta(&mut |meta| keys.push((Reverse(meta.version.number()), meta.key.clone())));
        }
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    /// The metadata of the objects that do not fit `K`.
    pub fn undecodable(&self) -> Vec<Meta> {
        self.read().flat_map(|part| part.cache.undecodable()).map(|object| object.meta.clone()).collect()
    }

    /// The same objects as their metadata, with those that do not fit `K`. It starts no second watch.
    ///
    /// An [`index`](Self::index) of it is searched by a scan.
    pub fn metadata(&self) -> Cache<Meta> {
        let parts = self.parts.iter().map(|part| Part::of_metadata(part.cache.clone())).collect();
        Cache { parts, resource: self.resource.clone(), is_optional: self.is_optional }
    }

    /// A handle that no controller waits for, as for a CRD that may be missing.
    ///
    /// While the server does not have the resource, the cache is empty and holds no write back.
    #[must_use]
    pub fn optional(&self) -> Self {
        self.parts.iter().for_each(|part| part.cache.make_optional());
        Self { is_optional: true, ..self.clone() }
    }

    /// The resource that it holds.
    pub fn resource(&self) -> &Resource {
        &self.resource
    }

    /// The cached object with this key, as something to record an event on.
    pub fn object_ref(&self, key: &Key) -> Option<ObjectRef> {
        let meta = self.parts.iter().find_map(|part| part.cache.get_meta(key))?;
        Some(ObjectRef::new(&self.resource, &meta))
    }

    /// How far it has got. With several Namespaces, it is synced when all are.
    pub fn state(&self) -> CacheState {
        let mut states = self.parts.iter().map(|part| part.cache.status().borrow().state());
        states.find(|state| *state != CacheState::Synced).unwrap_or(CacheState::Synced)
    }

    /// Waits until it is filled and, on a new leader, shows what the previous one wrote. A controller does this
    /// by itself for the caches that it names.
    ///
    /// That may be never, if the server is down, so in a task select on [`Task::stopping`](crate::Task::stopping) too.
    pub async fn synced(&self) {
        for part in self.parts.iter() {
            let _ = part.cache.status().wait_for(Status::is_fresh).await;
        }
    }

    /// Indexes each object under the `values` that it yields, which must depend on the object alone.
    pub fn index<I>(&self, values: impl Fn(&K) -> I + Send + Sync + 'static) -> Index<K>
    where
        I: IntoIterator<Item = String>,
    {
        let values: Values<K> = Arc::new(move |object| values(object).into_iter().collect());
        Index {
            cache: self.clone(),
            finders: self.parts.iter().map(|part| part.lens.index(values.clone())).collect(),
        }
    }

    /// Calls `subscriber` after each later change, on leaders and standbys alike. It must be quick.
    ///
    /// To wake a controller, use [`Controller::on`](crate::Controller::on).
    pub fn subscribe(&self, subscriber: impl Fn(Change<'_, K>) + Send + Sync + 'static) {
        self.add_subscriber(Arc::new(subscriber));
    }

    fn add_subscriber(&self, subscriber: Subscriber<K>) {
        let resource = self.resource.clone();
        let contained: Subscriber<K> = Arc::new(move |change| {
            // It runs on the informer's task, which one bad object must not end.
            if catch_unwind(AssertUnwindSafe(|| subscriber(change))).is_err() {
                tracing::error!(%resource, key = %change.key(), "a watch's function panicked");
            }
        });
        self.parts.iter().for_each(|part| part.lens.subscribe(contained.clone()));
    }

    pub(crate) fn new<W>(watch: &Watch<W>, part: impl FnMut(Source) -> Part<K>) -> Self {
        Self {
            parts: watch.sources().map(part).collect(),
            resource: watch.resource().clone(),
            is_optional: false,
        }
    }

    pub(super) fn get_with_meta(&self, key: &Key) -> Option<(Arc<K>, Meta)> {
        self.read().find_map(|part| part.lens.get(key))
    }

    /// What a controller that names it has to wait for.
    pub(super) fn awaited(&self) -> impl Iterator<Item = &Arc<dyn AnyCache>> {
        self.parts.iter().filter(|_| !self.is_optional).map(|part| &part.cache)
    }

    /// Every read goes through this, so the running reconcile knows what it has decided from.
    fn read(&self) -> impl Iterator<Item = &Part<K>> {
        self.parts.iter().inspect(|part| note_read(&part.cache, self.is_optional))
    }
}

/// Without a copy in the usual case of one part.
fn gather<T>(parts: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let all = parts.reduce(|mut all, more| {
        all.extend(more);
        all
    });
    all.unwrap_or_default()
}

impl<K: Send + Sync + 'static> Index<K> {
    /// The objects under `value` in `namespace`, or in any if that is empty.
    pub fn find(&self, namespace: &str, value: &str) -> Vec<Arc<K>> {
        gather(self.cache.read().zip(self.finders.iter()).map(|(_, find)| find(namespace, value)))
    }
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self { parts: self.parts.clone(), resource: self.resource.clone(), is_optional: self.is_optional }
    }
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), finders: self.finders.clone() }
    }
}

impl<K> fmt::Debug for Cache<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl<K> fmt::Debug for Index<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").finish_non_exhaustive()
    }
}
