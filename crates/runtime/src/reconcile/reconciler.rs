//! A controller's own code, as the dispatcher calls it.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{Action, Context, Failure, ObjectRef, Queue};

pub(crate) type Step<A, T> = Box<dyn Fn(A, Context) -> BoxFuture<'static, Result<T, Failure>> + Send + Sync>;
pub(crate) type Backlog<Q> = Box<dyn Fn() -> Vec<Q> + Send + Sync>;
pub(crate) type Readiness = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;
type Start<Q> = Box<dyn FnOnce(&Queue<Q>) + Send>;
type Companion<Q> = Box<dyn FnOnce(Queue<Q>) -> BoxFuture<'static, ()> + Send>;
type About<Q> = Box<dyn Fn(&Q) -> Option<ObjectRef> + Send + Sync>;
type ErrorPolicy<Q> = Box<dyn Fn(&Q, &(dyn Error + 'static)) -> Option<Action> + Send + Sync>;
type Inspector<Q> = Box<dyn Fn(&Q, Option<&(dyn Error + 'static)>, Duration) + Send + Sync>;

pub(crate) struct Reconciler<Q> {
    /// Never runs twice at once for one key, nor before the caches show that key's earlier writes.
    pub(crate) reconcile: Step<Q, Action>,
    /// Every key, the most urgent first.
    pub(crate) backlog: Backlog<Q>,
    pub(crate) hooks: Hooks<Q>,
}

/// What the builder's optional calls have added.
pub(crate) struct Hooks<Q> {
    /// They run once, in order, when the term has begun and the named caches are fresh.
    pub(crate) starts: Mutex<Vec<Start<Q>>>,
    /// They run beside the workers.
    pub(crate) companions: Mutex<Vec<Companion<Q>>>,
    pub(crate) restores: Vec<Box<dyn Fn() + Send + Sync>>,
    pub(crate) about: Option<About<Q>>,
    pub(crate) error_policy: Option<ErrorPolicy<Q>>,
    pub(crate) inspectors: Vec<Inspector<Q>>,
    /// Fails, with the reason, while caches that were started at run time are still filling.
    pub(crate) caches_ready: Readiness,
}

impl<Q> Default for Hooks<Q> {
    fn default() -> Self {
        Self {
            starts: Mutex::default(),
            companions: Mutex::default(),
            restores: Vec::new(),
            about: None,
            error_policy: None,
            inspectors: Vec::new(),
            caches_ready: Arc::new(|| Ok(())),
        }
    }
}

impl<Q> Hooks<Q> {
    pub(super) fn object_of(&self, key: &Q) -> Option<ObjectRef> {
        self.about.as_ref()?(key)
    }
}
