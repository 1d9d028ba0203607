//! The one builder of controllers. [`super::objects`] has the calls that need a cache of objects.

use std::error::Error;
use std::fmt;
use std::marker::PhantomData;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};

use super::Cache;
use super::objects::ObjectOptions;
use crate::Manager;
use crate::cache::{Change, Key};
use crate::reconcile::{
    Action, Backlog, Context, Hooks, ObjectRef, Queue, QueueKey, Reconciler, Settings, Step,
};

const SHORTEST_BACKOFF: Duration = Duration::from_millis(1);

/// Fails with what is wrong in the builder's calls.
pub(super) type Assemble<Q> =
    Box<dyn FnOnce(ObjectOptions, Hooks<Q>) -> Result<Reconciler<Q>, &'static str> + Send + Sync>;

/// A function that brings objects of kind `K` to what they ask for, and what wakes it.
///
/// It runs on the leader only: for each object when the term begins, after each change, and with a backoff from
/// 5 ms to 5 minutes after an error or a panic. It never runs twice at once for one object, nor for one that is gone.
///
/// ```no_run
/// use std::sync::Arc;
///
/// use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
/// use regent_runtime::kube::{self, ResourceExt};
/// use regent_runtime::{Action, Context, Controller, Key, Manager, Watch};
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
///
/// [`Controller::keyed`] makes one whose keys are of another type `Q`.
#[must_use]
pub struct Controller<K, Q = Key> {
    settings: Settings,
    pub(crate) hooks: Hooks<Q>,
    pub(super) objects: ObjectOptions,
    assemble: Assemble<Q>,
    kind: PhantomData<fn() -> K>,
}

impl Manager {
    /// Adds a controller.
    pub fn controller<K>(&mut self, controller: Controller<K, impl QueueKey>) -> &mut Self {
        let Controller { settings, hooks, objects, assemble, .. } = controller;
        self.assemble(settings, hooks, objects, assemble)
    }

    fn assemble<Q: QueueKey>(
        &mut self,
        settings: Settings,
        hooks: Hooks<Q>,
        objects: ObjectOptions,
        assemble: Assemble<Q>,
    ) -> &mut Self {
        match assemble(objects, hooks) {
            Ok(reconciler) => self.add(settings, reconciler),
            Err(problem) => self.refuse(format!("the controller {:?} {problem}", settings.name)),
        }
    }
}

impl<Q: QueueKey> Controller<(), Q> {
    /// A controller with keys of your own, such as one for each disk, or a single key for a sweep over everything.
    ///
    /// `backlog` yields every key, the most urgent first, when the term begins and at each resync. Wake keys with
    /// [`on`](Self::on) or [`watches`](Self::watches). `reconcile` is also called for objects that have gone.
    pub fn keyed<F, E>(
        name: &str,
        backlog: impl Fn() -> Vec<Q> + Send + Sync + 'static,
        reconcile: impl Fn(Q, Context) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Action, E>> + Send + 'static,
        E: Into<Box<dyn Error + Send + Sync>> + 'static,
    {
        let backlog: Backlog<Q> = Box::new(backlog);
        let reconcile: Step<Q, Action> =
            Box::new(move |key, context| reconcile(key, context).err_into().boxed());
        let assemble = move |objects: ObjectOptions, hooks| match objects.is_empty() {
            true => Ok(Reconciler { reconcile, backlog, hooks }),
            false => Err(
                "is keyed, and has no objects to own, filter, trigger or finalize; use `on`, or `Controller::new`",
            ),
        };
        Self::assembled_by(name, Box::new(assemble))
    }

    /// Names the object that a key is about. [`Context::note`] and [`Context::warn`] record their events on it.
    pub fn about(mut self, object: impl Fn(&Q) -> Option<ObjectRef> + Send + Sync + 'static) -> Self {
        self.hooks.about = Some(Box::new(object));
        self
    }
}

/// What it reads, and what wakes it.
impl<K, Q: QueueKey> Controller<K, Q> {
    pub(super) fn assembled_by(name: &str, assemble: Assemble<Q>) -> Self {
        Self {
            settings: Settings::new(name),
            hooks: Hooks::default(),
            objects: ObjectOptions::default(),
            assemble,
            kind: PhantomData,
        }
    }

    /// Names a cache that it decides from, but that wakes nothing. It then starts only once that cache is current,
    /// and `/readyz` waits for it. Every other call that takes a cache implies this.
    pub fn reads<R: Send + Sync + 'static>(mut self, cache: &Cache<R>) -> Self {
        cache.lens.add_awaited(&mut self.settings.caches);
        self
    }

    /// Wakes the keys that `concerned` names whenever an object in `related` comes, changes or goes. It is called
    /// with both the old and the new state, and must be quick.
    pub fn watches<R, I>(
        self,
        related: &Cache<R>,
        concerned: impl Fn(&R) -> I + Send + Sync + 'static,
    ) -> Self
    where
        R: Send + Sync + 'static,
        I: IntoIterator<Item = Q>,
    {
        self.on(related, move |change, queue| {
            change.both().for_each(|object| queue.add_all(concerned(object)))
        })
    }

    /// Calls `handler` with each change in `cache`, on the leader only. It adds the keys to wake, and must be quick.
    pub fn on<R: Send + Sync + 'static>(
        self,
        cache: &Cache<R>,
        handler: impl Fn(Change<'_, R>, &Queue<Q>) + Send + Sync + 'static,
    ) -> Self {
        let watched = cache.clone();
        self.reads(cache).on_start(move |queue| {
            let queue = queue.clone();
            watched.subscribe(move |change| handler(change, &queue));
        })
    }

    /// Calls `start` once on the leader, when its caches are current and before its first reconcile.
    pub fn on_start(mut self, start: impl FnOnce(&Queue<Q>) + Send + 'static) -> Self {
        self.hooks.starts.get_mut().push(Box::new(start));
        self
    }

    /// Runs `work` beside the reconciles, to wake keys for reasons that no cache shows. The stop drops it.
    pub fn alongside<F>(mut self, work: impl FnOnce(Queue<Q>) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.hooks.companions.get_mut().push(Box::new(move |queue| work(queue).boxed()));
        self
    }

    /// Calls `forget` after etcd was restored, before every key is reconciled again. Drop there what you have
    /// concluded from the cluster's past.
    pub fn on_restore(mut self, forget: impl Fn() + Send + Sync + 'static) -> Self {
        self.hooks.restores.push(Box::new(forget));
        self
    }

    /// Waits this long after a change, so that the changes until then share one reconcile. The default is no time.
    pub fn debounce(mut self, delay: Duration) -> Self {
        self.settings.debounce = delay;
        self
    }

    /// Lets a key rest after it has written, for eight times as long as that took and at most 1 s. Unlike a
    /// [`debounce`](Self::debounce), it does not delay the first write.
    pub fn paced(mut self) -> Self {
        self.settings.is_paced = true;
        self
    }

    /// Reconciles every key this often, behind all fresh work. With zero, the default, it never does.
    pub fn resync(mut self, period: Duration) -> Self {
        self.settings.resync = Some(period).filter(|period| !period.is_zero());
        self
    }
}

/// What happens when it fails.
impl<K, Q: QueueKey> Controller<K, Q> {
    /// Decides what follows an error. With `None` from `policy`, the key is tried again after its backoff.
    ///
    /// The error is logged and counted either way. `policy` is not asked about a conflict, which is always retried,
    /// nor about a [`Terminal`](crate::Terminal) error, a held write or a panic.
    pub fn on_error(
        mut self,
        policy: impl Fn(&Q, &(dyn Error + 'static)) -> Option<Action> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.error_policy = Some(Box::new(policy));
        self
    }

    /// Calls `inspect` after each reconcile that returns, with its key, its error if any, and the time that it took.
    pub fn inspect(
        mut self,
        inspect: impl Fn(&Q, Option<&(dyn Error + 'static)>, Duration) + Send + Sync + 'static,
    ) -> Self {
        self.hooks.inspectors.push(Box::new(inspect));
        self
    }

    /// Sets the wait after a key's first failure, which doubles with each further one. The default is 5 ms, and the
    /// least is 1 ms.
    pub fn min_backoff(mut self, wait: Duration) -> Self {
        self.settings.backoff.min = wait.max(SHORTEST_BACKOFF);
        self
    }

    /// Sets the longest wait after a failure. The default is 5 minutes, and the least is 1 ms.
    pub fn max_backoff(mut self, wait: Duration) -> Self {
        self.settings.backoff.max = wait.max(SHORTEST_BACKOFF);
        self
    }

    /// Drops a reconcile that takes longer, and counts that as an error. A write that it had sent may still
    /// commit. By default there is no limit.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.settings.timeout = Some(limit);
        self
    }

    /// Stops the manager with an error if, this long after the controller was due to start, a cache of this controller is not
    /// current. The error names the cache and the permission that it needs.
    ///
    /// By default the controller waits without limit, and so starts when its CRD is installed.
    pub fn sync_timeout(mut self, limit: Duration) -> Self {
        self.settings.sync_timeout = Some(limit);
        self
    }
}

/// How it runs, and as whom.
impl<K, Q: QueueKey> Controller<K, Q> {
    /// Sets how many keys are reconciled at once. The default is 5.
    pub fn workers(mut self, count: NonZeroUsize) -> Self {
        self.settings.workers = count.get().min(tokio::sync::Semaphore::MAX_PERMITS);
        self
    }

    /// Starts this long after the replica began to lead. The default is at once.
    pub fn start_after(mut self, delay: Duration) -> Self {
        self.settings.start_delay = delay;
        self
    }

    /// Gives it these multiples of the manager's [rate and burst](Manager::rate_limit).
    pub fn rate_factors(mut self, rate: NonZeroU32, burst: NonZeroU32) -> Self {
        self.settings.rate_factors = (rate, burst);
        self
    }

    /// Sends its requests as this ServiceAccount of `kube-system`, which is created if it is missing. The manager
    /// must be allowed to get and create it, and to create its tokens.
    pub fn service_account(mut self, name: &'static str) -> Self {
        self.settings.service_account = Some(name);
        self
    }

    /// Sets the label `name` of its `workqueue_*` metrics. The default is its own name.
    pub fn queue_name(mut self, name: &str) -> Self {
        self.settings.queue = name.into();
        self
    }

    /// Sets the component that its events come from. The default is its own name.
    pub fn event_source(mut self, component: &str) -> Self {
        self.settings.component = component.into();
        self
    }
}

impl<K, Q> fmt::Debug for Controller<K, Q> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller").field("name", &self.settings.name).finish_non_exhaustive()
    }
}
