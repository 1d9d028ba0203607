//! The part of the builder for a controller whose keys are the objects of one cache.

use std::error::Error;
use std::sync::Arc;

use futures::stream::{BoxStream, select_all};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use parking_lot::Mutex;

use super::finalizer::Finalizer;
use super::{Cache, Controller};
use crate::cache::{Change, IndexKey, Key, Meta};
use crate::reconcile::{Action, Context, Failure, Hooks, ObjectRef, Queue, Reconciler, Step};

type Predicate<K> = Box<dyn Fn(&Change<'_, K>) -> bool + Send + Sync>;
type Filter<K> = Box<dyn Fn(&K) -> bool + Send + Sync>;
type Forget = Box<dyn Fn(&Key) + Send + Sync>;

pub(super) struct ObjectOptions<K> {
    predicates: Vec<Predicate<K>>,
    filters: Vec<Filter<K>>,
    forgets: Vec<Forget>,
    owned: Vec<Owned>,
    triggers: Mutex<Vec<BoxStream<'static, Key>>>,
    finalizer: Option<Finalizer<K>>,
}

struct Owned {
    metadata: Cache<Meta>,
    /// Reads the dependents of an owner.
    look_up: Box<dyn Fn(&Meta) + Send + Sync>,
}

impl<K> Default for ObjectOptions<K> {
    fn default() -> Self {
        Self {
            predicates: Vec::new(),
            filters: Vec::new(),
            forgets: Vec::new(),
            owned: Vec::new(),
            triggers: Mutex::default(),
            finalizer: None,
        }
    }
}

impl<K> ObjectOptions<K> {
    pub(super) fn is_empty(&self) -> bool {
        let counts = [self.predicates.len(), self.filters.len(), self.forgets.len(), self.owned.len()];
        counts == [0; 4] && self.triggers.lock().is_empty() && self.finalizer.is_none()
    }
}

impl<K: Send + Sync + 'static> Controller<K> {
    /// A controller for the objects of `objects`. Its name appears in logs, metrics, health checks and events.
    pub fn new<F, E>(
        name: &str,
        objects: &Cache<K>,
        reconcile: impl Fn(Arc<K>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Action, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        Self::for_objects(
            name,
            objects,
            Box::new(move |object, context| reconcile(object, context).err_into().boxed()),
        )
    }

    fn for_objects(name: &str, objects: &Cache<K>, reconcile: Step<Arc<K>, Action>) -> Self {
        let cache = objects.clone();
        Self::assembled_by(
            name,
            Box::new(move |options, hooks| Ok(Objects { cache, reconcile, options }.assemble(hooks))),
        )
        .reads(objects)
    }

    /// Lets only those changes of its own objects wake it for which `predicate` holds. Several must all hold.
    ///
    /// With `|change| change.generation_changed()`, a write of the status does not wake the object again. Other
    /// caches, timers, a resync and the start of a term still wake it.
    pub fn when(mut self, predicate: impl Fn(&Change<'_, K>) -> bool + Send + Sync + 'static) -> Self {
        self.objects.predicates.push(Box::new(predicate));
        self
    }

    /// Leaves alone the objects for which `filter` is false, whatever wakes them. It must be quick.
    ///
    /// Such an object gets no finalizer. One that has it is still cleaned up when it is deleted.
    pub fn only(mut self, filter: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.objects.filters.push(Box::new(filter));
        self
    }

    /// Calls `forget` in place of the reconcile for an object that has gone, or that [`only`](Self::only) now
    /// leaves out. Use it to drop what you keep in memory. It may be called more than once.
    pub fn when_gone(mut self, forget: impl Fn(&Key) + Send + Sync + 'static) -> Self {
        self.objects.forgets.push(Box::new(forget));
        self
    }

    /// Wakes an object whenever one in `dependents` that names it as an owner comes, changes or goes.
    pub fn owns<R: Send + Sync + 'static>(mut self, dependents: &Cache<R>) -> Self {
        let owned = dependents.clone();
        let look_up = Box::new(move |owner: &Meta| drop(owned.find([IndexKey::Owner(&owner.uid)])));
        self.objects.owned.push(Owned { metadata: dependents.metadata(), look_up });
        self.reads(dependents)
    }

    /// Wakes each object that `keys` yields. The stream is read on the leader only.
    pub fn triggered_by(mut self, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        self.objects.triggers.get_mut().push(keys.boxed());
        self
    }

    /// Puts this finalizer on each object before its first reconcile. Once the object is being deleted,
    /// `clean_up` runs in place of the reconcile until it succeeds, and then the finalizer is removed.
    ///
    /// The name needs a domain, as in `example.com/bucket`. A second call replaces the first.
    pub fn finalizer<F, E>(
        mut self,
        name: &str,
        clean_up: impl Fn(Arc<K>, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        let clean_up = Box::new(move |object, context| clean_up(object, context).err_into().boxed());
        self.objects.finalizer = Some(Finalizer { name: name.into(), clean_up });
        self
    }
}

struct Objects<K> {
    cache: Cache<K>,
    reconcile: Step<Arc<K>, Action>,
    options: ObjectOptions<K>,
}

impl<K: Send + Sync + 'static> Objects<K> {
    fn assemble(self, mut hooks: Hooks<Key>) -> Reconciler<Key> {
        let this = Arc::new(self);
        let [starting, listening, listing] = [(); 3].map(|()| this.clone());
        hooks.starts.get_mut().push(Box::new(move |queue| starting.subscribe(queue)));
        hooks.companions.get_mut().push(Box::new(move |queue| listening.listen(queue).boxed()));
        let cache = this.cache.clone();
        hooks.about = Some(Box::new(move |key| cache.object_ref(key)));
        Reconciler {
            backlog: Box::new(move || listing.backlog()),
            reconcile: Box::new(move |key, context| this.clone().reconcile(key, context).boxed()),
            hooks,
        }
    }

    fn passes(&self, object: &K) -> bool {
        self.options.filters.iter().all(|filter| filter(object))
    }

    fn is_wanted(&self, object: &K, meta: &Meta) -> bool {
        let holds_it = |finalizer: &Finalizer<K>| meta.is_deleting() && meta.has_finalizer(&finalizer.name);
        self.passes(object) || self.options.finalizer.as_ref().is_some_and(holds_it)
    }

    fn is_woken_by(&self, change: &Change<'_, K>) -> bool {
        let ObjectOptions { predicates, forgets, finalizer, .. } = &self.options;
        // No predicate may keep a finalizer from being added or removed, or memory from being dropped.
        let is_finalizing =
            finalizer.is_some() && change.meta_differs(|meta| (&meta.finalizers, meta.deleted));
        let is_to_forget = !forgets.is_empty() && change.new.is_none_or(|new| !self.passes(new));
        // For the controller, an object that begins to pass the filters is new.
        let is_taken_on = change.old.zip(change.new).is_some_and(|(old, _)| !self.passes(old));
        is_finalizing
            || change.both().any(|object| self.passes(object))
                && (is_to_forget || is_taken_on || predicates.iter().all(|predicate| predicate(change)))
    }

    fn subscribe(self: Arc<Self>, queue: &Queue<Key>) {
        for dependents in &self.options.owned {
            let (owners, queue) = (self.cache.metadata(), queue.clone());
            dependents.metadata.subscribe(move |change| {
                let references = change.both().flat_map(|dependent| dependent.owners.iter());
                let found = owners.find(references.map(|owner| IndexKey::Uid(&owner.uid)));
                queue.add_all(found.iter().map(|owner| owner.key.clone()));
            });
        }
        let (this, queue) = (self.clone(), queue.clone());
        self.cache
            .subscribe(move |change| queue.add_all(this.is_woken_by(&change).then(|| change.key().clone())));
    }

    async fn listen(self: Arc<Self>, queue: Queue<Key>) {
        let mut keys = select_all(std::mem::take(&mut *self.options.triggers.lock()));
        while let Some(key) = keys.next().await {
            // Only keys that exist, so that the queue stays bounded.
            queue.add_all(self.cache.get(&key).map(|_| key));
            // A stream that is always ready would otherwise keep the workers from being handed anything.
            tokio::task::consume_budget().await;
        }
    }

    fn backlog(&self) -> Vec<Key> {
        let mut keys = self.cache.keys();
        if !self.options.filters.is_empty() {
            // A filter that panics on one object costs that object's reconcile, and not the controller.
            let is_wanted = |object: &K, meta: &Meta| {
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.is_wanted(object, meta)))
                    .unwrap_or(true)
            };
            keys.retain(|key| {
                self.cache.get_with_meta(key).is_some_and(|(object, meta)| is_wanted(&object, &meta))
            });
        }
        keys
    }

    async fn reconcile(self: Arc<Self>, key: Key, mut context: Context) -> Result<Action, Failure> {
        let cached = self.cache.get_with_meta(&key).filter(|(object, meta)| self.is_wanted(object, meta));
        let Some((object, meta)) = cached else {
            self.options.forgets.iter().for_each(|forget| forget(&key));
            return Ok(Action::await_change());
        };
        // The cache may have moved on since the dispatcher looked.
        context.object = Some(ObjectRef::new(self.cache.resource(), &meta));
        // However the reconcile finds them, it would take a dependent that cannot be decoded for missing.
        self.options.owned.iter().for_each(|dependents| (dependents.look_up)(&meta));
        match self.options.finalizer.as_ref().filter(|finalizer| !finalizer.is_in_place(&meta)) {
            Some(finalizer) => finalizer
                .step(self.cache.resource(), (object, &meta), context)
                .await
                .map(|()| Action::await_change()),
            None => (self.reconcile)(object, context).await,
        }
    }
}
