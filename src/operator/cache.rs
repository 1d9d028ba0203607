//! A cache of a user's type, and its indexes.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Watch;
use crate::Manager;
use crate::cache::{self, AnyCache, Need, Status, Whole};

/// The Namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub(super) cache::Key);

impl Key {
    /// The Namespace is empty for a cluster-scoped object.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(cache::Key::new(namespace, name))
    }

    /// The key of `object`.
    pub fn of(object: &impl kube::Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }
}

/// Objects of kind `K`, kept current on every replica. Clones share them.
///
/// It is empty until the manager runs. `null` reads as an empty value. An object that still does not fit `K` gets
/// a Warning that names the field, and no read returns it. Yet it exists, so until it changes:
///
/// - a reconcile that asks for it by key, or whose object [owns](crate::Controller::owns) it, can write nothing;
/// - one that lists this cache, or searches an index where it might be, can delete nothing.
pub struct Cache<K>(pub(super) Arc<cache::Cache<Whole<K>>>);

/// Finds objects of a [`Cache`] by a value of yours, without a scan.
pub struct Index<K> {
    cache: Cache<K>,
    number: usize,
}

impl Manager {
    /// The cache of what `watch` selects. Equal watches of one type share a cache.
    ///
    /// `K` may be a struct of your own with only the fields that you read.
    pub fn cache<K: DeserializeOwned + Send + Sync + 'static>(&mut self, watch: Watch<K>) -> Cache<K> {
        Cache(self.caches().declare(watch.0))
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Cache<K> {
    /// The object with this key.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.0.get(&key.0).map(|cached| cached.object.clone())
    }

    /// Every object, in no order.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.0.list_for(Need::Possible).iter().map(|cached| cached.object.clone()).collect()
    }

    /// Waits until it is filled and, on a new leader, shows what the previous one wrote. A controller does this
    /// by itself for the caches that it names.
    ///
    /// That may be never, if the server is down, so in a task select on [`Task::stopping`](crate::Task::stopping) too.
    pub async fn synced(&self) {
        let _ = self.0.status().wait_for(Status::is_fresh).await;
    }

    /// Indexes each object under the `values` that it yields, which must depend on the object alone.
    pub fn index<I>(&self, values: impl Fn(&K) -> I + Send + Sync + 'static) -> Index<K>
    where
        I: IntoIterator<Item = String>,
    {
        let number = self.0.add_index(Box::new(move |cached| values(&cached.object).into_iter().collect()));
        Index { cache: self.clone(), number }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Index<K> {
    /// The objects under `value` in `namespace`, or in any if that is empty.
    pub fn find(&self, namespace: &str, value: &str) -> Vec<Arc<K>> {
        let found = self.cache.0.find_indexed(self.number, namespace, value);
        found.iter().map(|cached| cached.object.clone()).collect()
    }
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> Clone for Index<K> {
    fn clone(&self) -> Self {
        Self { cache: self.cache.clone(), number: self.number }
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
