//! The part of the builder for a controller whose keys are the objects of one cache.

use std::error::Error;
use std::sync::Arc;

use futures::stream::{BoxStream, select_all};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use parking_lot::Mutex;

use super::cache::{borrow, own};
use super::controller::Assemble;
use super::finalizer::Finalizer;
use super::lens::Lens;
use super::{Cache, Controller};
use crate::cache::{Change, IndexKey, Key, Object};
use crate::reconcile::{Action, Context, Failure, Hooks, ObjectRef, Queue, Reconciler, Step};

type Predicate = Box<dyn Fn(&Change<'_, dyn Object>) -> bool + Send + Sync>;
type Filter = Box<dyn Fn(&dyn Object) -> bool + Send + Sync>;
type Forget = Box<dyn Fn(&Key) + Send + Sync>;

#[derive(Default)]
pub(super) struct ObjectOptions {
    predicates: Vec<Predicate>,
    filters: Vec<Filter>,
    forgets: Vec<Forget>,
    owned: Vec<Lens>,
    triggers: Mutex<Vec<BoxStream<'static, Key>>>,
    finalizer: Option<Finalizer>,
}

impl ObjectOptions {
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
        Self::assembled_by(name, Objects::assembler(objects.lens.clone(), step(reconcile))).reads(objects)
    }

    /// Lets only those changes of its own objects wake it for which `predicate` holds. Several must all hold.
    ///
    /// With `|change| change.generation_changed()`, a write of the status does not wake the object again. Other
    /// caches, timers, a resync and the start of a term still wake it.
    pub fn when(mut self, predicate: impl Fn(&Change<'_, K>) -> bool + Send + Sync + 'static) -> Self {
        self.objects.predicates.push(Box::new(move |change| predicate(&change.map(borrow))));
        self
    }

    /// Leaves alone the objects for which `filter` is false, whatever wakes them. It must be quick.
    ///
    /// Such an object gets no finalizer. One that has it is still cleaned up when it is deleted.
    pub fn only(mut self, filter: impl Fn(&K) -> bool + Send + Sync + 'static) -> Self {
        self.objects.filters.push(Box::new(move |object| borrow(object).is_some_and(&filter)));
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
        self.objects.owned.push(dependents.lens.clone());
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
        self.objects.finalizer = Some(Finalizer { name: name.into(), clean_up: step(clean_up) });
        self
    }
}

fn step<K, F, T, E>(work: impl Fn(Arc<K>, Context) -> F + Send + Sync + 'static) -> Step<Arc<dyn Object>, T>
where
    K: Send + Sync + 'static,
    F: Future<Output = Result<T, E>> + Send + 'static,
    T: Send + 'static,
    E: Into<Failure> + 'static,
{
    Box::new(move |object, context| match own(object) {
        Some(object) => work(object, context).err_into().boxed(),
        None => std::future::ready(Err("the cache holds objects of another type".into())).boxed(),
    })
}

struct Objects {
    cache: Lens,
    reconcile: Step<Arc<dyn Object>, Action>,
    options: ObjectOptions,
}

impl Objects {
    fn assembler(cache: Lens, reconcile: Step<Arc<dyn Object>, Action>) -> Assemble<Key> {
        Box::new(move |options, hooks| Ok(Self { cache, reconcile, options }.assemble(hooks)))
    }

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

    fn passes(&self, object: &dyn Object) -> bool {
        self.options.filters.iter().all(|filter| filter(object))
    }

    fn is_wanted(&self, object: &dyn Object) -> bool {
        let meta = object.metadata();
        let holds_it = |finalizer: &Finalizer| meta.is_deleting() && meta.has_finalizer(&finalizer.name);
        self.passes(object) || self.options.finalizer.as_ref().is_some_and(holds_it)
    }

    fn is_woken_by(&self, change: &Change<'_, dyn Object>) -> bool {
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
            dependents.metadata().subscribe(Box::new(move |change| {
                let references = change.both().flat_map(|dependent| dependent.metadata().owners.iter());
                let found = owners.find(&Vec::from_iter(references.map(|owner| IndexKey::Uid(&owner.uid))));
                queue.add_all(found.iter().map(|owner| owner.metadata().key.clone()));
            }));
        }
        let (this, queue) = (self.clone(), queue.clone());
        self.cache.subscribe(Box::new(move |change| {
            queue.add_all(this.is_woken_by(&change).then(|| change.key().clone()))
        }));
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
            let is_wanted = |object: Arc<dyn Object>| {
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.is_wanted(&*object)))
                    .unwrap_or(true)
            };
            keys.retain(|key| self.cache.get(key).is_some_and(is_wanted));
        }
        keys
    }

    async fn reconcile(self: Arc<Self>, key: Key, mut context: Context) -> Result<Action, Failure> {
        let cached = self.cache.get(&key).filter(|object| self.is_wanted(&**object));
        let Some(object) = cached else {
            self.options.forgets.iter().for_each(|forget| forget(&key));
            return Ok(Action::await_change());
        };
        let meta = object.metadata();
        // The cache may have moved on since the dispatcher looked.
        context.object = Some(ObjectRef::new(&self.cache.resource, meta));
        // However the reconcile finds them, it would take a dependent that cannot be decoded for missing.
        self.options.owned.iter().for_each(|dependents| drop(dependents.find(&[IndexKey::Owner(&meta.uid)])));
        match self.options.finalizer.as_ref().filter(|finalizer| !finalizer.is_in_place(meta)) {
            Some(finalizer) => {
                finalizer.step(&self.cache.resource, object, context).await.map(|()| Action::await_change())
            }
            None => (self.reconcile)(object, context).await,
        }
    }
}
