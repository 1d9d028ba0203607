//! The handle through which a cache is read, and its indexes.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Watch;
use super::lens::{Finder, Lens, Shows};
use crate::cache::{
    CacheState, Change, Decoder, IndexKey, Key, Meta, Need, Object, SharedCache, Source, View,
};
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
    pub(super) lens: Lens,
    objects: PhantomData<fn() -> K>,
}

/// Finds objects of a [`Cache`] by a value of yours, without a scan.
pub struct Index<K> {
    finder: Finder,
    objects: PhantomData<fn() -> K>,
}

impl Manager {
    /// The cache of what `watch` selects. Equal watches of one type share a cache.
    ///
    /// `K` may be a struct of your own with only the fields that you read.
    pub fn cache<K: DeserializeOwned + Send + Sync + 'static>(&mut self, watch: Watch<K>) -> Cache<K> {
        Cache::new(&watch, Need::Possible, |source| self.caches().declare(source, Decoder::of_whole::<K>()))
    }

    /// A cache that keeps only a [`View`] of each object that `watch` selects.
    ///
    /// With [`Metadata`](crate::view::Metadata), the server sends nothing but metadata.
    pub fn view<V: View>(&self, watch: Watch<impl Sized>) -> Cache<V> {
        Cache::new(&watch, Need::Certain, |source| self.caches().declare(source, Decoder::of_view::<V>()))
    }
}

impl<K: Send + Sync + 'static> Cache<K> {
    /// The object with this key.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.lens.get(key).and_then(own)
    }

    /// Every object, in no order.
    pub fn list(&self) -> Vec<Arc<K>> {
        own_all(self.lens.list())
    }

    /// The objects under any of `keys`. One that is under two of them comes twice.
    pub fn find<'a>(&self, keys: impl IntoIterator<Item = IndexKey<'a>>) -> Vec<Arc<K>> {
        own_all(self.lens.find(&Vec::from_iter(keys)))
    }

    /// The key of every object, the latest change first: that is where work that arrived between two leaders is.
    pub fn keys(&self) -> Vec<Key> {
        self.lens.keys()
    }

    /// The metadata of the objects that do not fit `K`.
    pub fn undecodable(&self) -> Vec<Meta> {
        self.lens.undecodable()
    }

    /// The same objects as their metadata, with those that do not fit `K`. It starts no second watch.
    ///
    /// An [`index`](Self::index) of it is searched by a scan.
    pub fn metadata(&self) -> Cache<Meta> {
        Cache::through(self.lens.metadata())
    }

    /// A handle that no controller waits for, as for a CRD that may be missing.
    ///
    /// While the server does not have the resource, the cache is empty and holds no write back.
    #[must_use]
    pub fn optional(&self) -> Self {
        Self::through(self.lens.optional())
    }

    /// Chooses the API version to watch, such as `v1beta1`, before the manager runs or while it does. Every handle of
    /// the cache follows, and [`resource`](Self::resource) stays as it is.
    ///
    /// With `None` the cache is empty and sends no request. A controller that names it then does not run, and
    /// `/status` leaves that controller out.
    pub fn set_version(&self, version: Option<&str>) {
        self.lens.set_version(version);
    }

    /// The resource that it holds.
    pub fn resource(&self) -> &Resource {
        &self.lens.resource
    }

    /// The cached object with this key, as something to record an event on.
    pub fn object_ref(&self, key: &Key) -> Option<ObjectRef> {
        self.lens.object_ref(key)
    }

    /// How far it has got. With several Namespaces, it is synced when all are.
    pub fn state(&self) -> CacheState {
        self.lens.state()
    }

    /// Waits until it is filled and, on a new leader, shows what the previous one wrote. A controller does this
    /// by itself for the caches that it names.
    ///
    /// That may be never, if the server is down, so in a task select on [`Task::stopping`](crate::Task::stopping) too.
    pub async fn synced(&self) {
        self.lens.synced().await;
    }

    /// Indexes each object under the `values` that it yields, which must depend on the object alone.
    pub fn index<I>(&self, values: impl Fn(&K) -> I + Send + Sync + 'static) -> Index<K>
    where
        I: IntoIterator<Item = String>,
    {
        let values =
            move |object: &dyn Object| borrow(object).map_or_else(Vec::new, |it| Vec::from_iter(values(it)));
        Index { finder: self.lens.index(Arc::new(values)), objects: PhantomData }
    }

    /// Calls `subscriber` after each later change, on leaders and standbys alike. It must be quick.
    ///
    /// To wake a controller, use [`Controller::on`](crate::Controller::on).
    pub fn subscribe(&self, subscriber: impl Fn(Change<'_, K>) + Send + Sync + 'static) {
        self.lens.subscribe(Box::new(move |change| subscriber(change.map(borrow))));
    }

    pub(crate) fn new<W>(watch: &Watch<W>, need: Need, part: impl FnMut(Source) -> Arc<SharedCache>) -> Self {
        Self::through(Lens {
            parts: watch.sources().map(part).collect(),
            resource: watch.resource().clone(),
            shows: Shows::Decoded(need),
            is_optional: false,
        })
    }
}

impl<K> Cache<K> {
    fn through(lens: Lens) -> Self {
        Self { lens, objects: PhantomData }
    }
}

/// Like the next two, it loses no object: a `Cache<K>` is only ever made with a decoder of `K`.
pub(super) fn borrow<K: 'static>(object: &dyn Object) -> Option<&K> {
    object.content().downcast_ref()
}

pub(super) fn own<K: Send + Sync + 'static>(object: Arc<dyn Object>) -> Option<Arc<K>> {
    object.into_content().downcast().ok()
}

fn own_all<K: Send + Sync + 'static>(objects: Vec<Arc<dyn Object>>) -> Vec<Arc<K>> {
    let mut owned = Vec::with_capacity(objects.len());
    for object in objects {
        owned.extend(own(object));
    }
    owned
}

impl<K: Send + Sync + 'static> Index<K> {
    /// The objects under `value` in `namespace`, or in any if that is empty.
    pub fn find(&self, namespace: &str, value: &str) -> Vec<Arc<K>> {
        own_all((self.finder)(namespace, value))
    }
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self::through(self.lens.clone())
    }
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { finder: self.finder.clone(), objects: PhantomData }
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
