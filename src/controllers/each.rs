//! The commonest shape of controller: one that tends each object of one kind.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cache::{AnyCache, Cache, Key, Meta, View};
use crate::client::{Api, Resource};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Subject, backlog_of};

pub(super) trait Tender: Send + Sync + 'static {
    type Object: View;

    fn objects(&self) -> &Cache<Self::Object>;

    /// Subscribes to what wakes an object besides its own changes.
    fn follow(self: &Arc<Self>, _queue: &Queue<Key>) {}

    /// As [`Reconciler::restored`].
    fn restored(&self) {}

    /// Whether an object may need anything. It keeps the many that do not out of the queue.
    fn concerns(&self, _object: &Self::Object) -> bool {
        true
    }

    fn tend(
        &self,
        object: &Self::Object,
        context: &Context,
    ) -> impl Future<Output = Result<Action, Failure>> + Send;

    fn resource(&self) -> &Resource {
        &self.objects().source().resource
    }

    fn about(&self, object: &Self::Object) -> Subject {
        Subject::new(self.resource(), object.meta())
    }
}

impl<T: Tender> Reconciler for T {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        let this = self.clone();
        wake(self.objects(), queue, move |object| this.concerns(object).then(|| object.meta().key.clone()));
        self.follow(queue);
    }

    fn restored(&self) {
        Tender::restored(self);
    }

    fn backlog(&self) -> Vec<Key> {
        let mut keys = backlog_of(self.objects());
        keys.retain(|key| self.objects().get(key).is_some_and(|object| self.concerns(&object)));
        keys
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(self.objects(), key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        match self.objects().get(key).filter(|object| self.concerns(object)) {
            Some(object) => self.tend(&object, context).await,
            None => Ok(Action::await_change()),
        }
    }
}

/// Wakes the keys that `concerned` gives for a changed object, as it was and as it is.
pub(super) fn wake<
    V: View,
    K: Clone + Eq + std::hash::Hash + Send + Sync + 'static,
    I: IntoIterator<Item = K>,
>(
    cache: &Cache<V>,
    queue: &Queue<K>,
    concerned: impl Fn(&V) -> I + Send + Sync + 'static,
) {
    let queue = queue.clone();
    cache.subscribe(move |change| change.both().flat_map(&concerned).for_each(|key| queue.add(key)));
}

pub(super) fn keys<V: View>(objects: Vec<Arc<V>>) -> Vec<Key> {
    objects.iter().map(|object| object.meta().key.clone()).collect()
}

/// Deletes the object once `expiry` has come, and only as we saw it, since its time may just have been extended.
pub(super) async fn delete_at(
    api: &Api,
    resource: &Resource,
    object: &Meta,
    expiry: Option<Timestamp>,
) -> Result<Action, Failure> {
    if expiry.is_none_or(|expiry| expiry > Timestamp::now()) || object.is_deleting() {
        return Ok(Action::requeue_at(expiry.filter(|_| !object.is_deleting())));
    }
    api.delete(object.key.path(resource), &object.uid, Some(&object.version.to_string()), None).await?;
    Ok(Action::await_change())
}
