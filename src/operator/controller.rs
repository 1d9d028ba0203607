//! Describes a controller.

use std::error::Error;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, TryFutureExt};
use serde::de::DeserializeOwned;

use super::typed::{Finalizer, Typed};
use super::{Cache, Context, Key};
use crate::Manager;
use crate::cache::{Term, View};
use crate::reconcile::{Action, Settings};

/// A function that brings objects of kind `K` to what they ask for, and what wakes it.
///
/// It runs on the leader only: for each object when the term begins, after each change, and with a backoff from
/// 5 ms to 5 minutes after an error or a panic. It never runs twice at once for one object, nor for one that is gone.
///
/// ```no_run
/// use std::sync::Arc;
///
/// use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
/// use regent::kube::{self, ResourceExt};
/// use regent::{Action, Context, Controller, Key, Manager, Watch};
///
/// # fn add(manager: &mut Manager) {
/// let pods = manager.cache(Watch::<Pod>::all());
/// let accounts = manager.cache(Watch::<ServiceAccount>::all());
/// let by_account = pods.index(|pod| pod.spec.as_ref().and_then(|spec| spec.service_account_name.clone()));
/// let users = move |account: &ServiceAccount| {
///     let pods = by_account.find(&account.namespace().unwrap_or_default(), &account.name_any());
///     pods.into_iter().map(|pod| Key::of(&*pod))
/// };
/// let audit = async |pod: Arc<Pod>, context: Context| {
///     context.note("Audited", pod.name_any());
///     Ok::<_, kube::Error>(Action::await_change())
/// };
/// manager.controller(Controller::new("audit", &pods, audit).watches(&accounts, users));
/// # }
/// ```
#[must_use]
pub struct Controller<K> {
    settings: Settings,
    typed: Typed<K>,
}

impl Manager {
    /// Adds a controller.
    pub fn controller<K: DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        controller: Controller<K>,
    ) -> &mut Self {
        let Controller { settings, mut typed } = controller;
        typed.default_namespace = self.cluster().default_namespace.clone();
        self.add(settings, Arc::new(typed))
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Controller<K> {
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
        let reconcile = Box::new(move |object, context| reconcile(object, context).err_into().boxed());
        Self { settings: Settings::new(name), typed: Typed::new(objects.0.clone(), reconcile) }.reads(objects)
    }

    /// Names a cache that it decides from, but that wakes nothing. It then starts only once that cache is
    /// current, and reads its own writes there. [`owns`](Self::owns) and [`watches`](Self::watches) imply this.
    pub fn reads<R: DeserializeOwned + Send + Sync + 'static>(mut self, cache: &Cache<R>) -> Self {
        self.settings.caches.push(cache.0.clone());
        self
    }

    /// Wakes an object whenever one in `dependents` that names it as an owner comes, changes or goes.
    pub fn owns<R: DeserializeOwned + Send + Sync + 'static>(mut self, dependents: &Cache<R>) -> Self {
        let (owners, watched) = (self.typed.objects.clone(), dependents.0.clone());
        self.typed.wakers.get_mut().push(Box::new(move |queue| {
            watched.subscribe(move |change| {
                let references = change.both().flat_map(|dependent| dependent.meta().owners.iter());
                let found = owners.find(references.map(|owner| Term::Uid(&owner.uid)));
                found.iter().for_each(|owner| queue.add(owner.meta().key.clone()));
            });
        }));
        let owned = dependents.0.clone();
        self.typed.dependents.push(Box::new(move |owner| drop(owned.find([Term::Owner(&owner.uid)]))));
        self.reads(dependents)
    }

    /// Wakes the objects that `concerned` names whenever one in `related` comes, changes or goes. It is called
    /// with both the old and the new state, and must be quick.
    pub fn watches<R, I>(
        mut self,
        related: &Cache<R>,
        concerned: impl Fn(&R) -> I + Send + Sync + 'static,
    ) -> Self
    where
        R: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = Key>,
    {
        let (name, watched) = (self.settings.name.clone(), related.0.clone());
        self.typed.wakers.get_mut().push(Box::new(move |queue| {
            watched.subscribe(move |change| {
                for changed in change.both() {
                    let wake = || concerned(&changed.object).into_iter().for_each(|key| queue.add(key.0));
                    // It runs on the informer's task, which one bad object must not end.
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(wake)).is_err() {
                        tracing::error!(controller = name, key = %changed.meta().key, "a watch's function panicked");
                    }
                }
            });
        }));
        self.reads(related)
    }

    /// Wakes each object that `keys` yields. The stream is read on the leader only.
    pub fn triggered_by(mut self, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        self.typed.triggers.get_mut().push(keys.boxed());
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
        self.typed.finalizer = Some(Finalizer { name: name.into(), clean_up });
        self
    }

    /// Drops a reconcile that takes longer, and counts that as an error. A write that it had sent may still
    /// commit. By default there is no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.typed.timeout = Some(limit);
        self
    }

    /// Sets how many objects are reconciled at once. The default is 5.
    pub fn workers(mut self, count: NonZeroUsize) -> Self {
        self.settings.workers = count.get().min(tokio::sync::Semaphore::MAX_PERMITS);
        self
    }
}

impl<K> fmt::Debug for Controller<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("name", &self.settings.name).finish_non_exhaustive()
    }
}
