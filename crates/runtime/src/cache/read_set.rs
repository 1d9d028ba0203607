//! What one reconcile decides from, and whether that is good enough to write on.
//!
//! Caches report to it through a task-local, and the client asks it before each write. So a reconciler has
//! nothing to remember, and one that forgets a doubt still destroys nothing for it.

use std::sync::{Arc, OnceLock, Weak};

use futures::future::BoxFuture;
use http::Method;
use parking_lot::Mutex;

use super::dependencies::{Dependencies, is_absent, is_same};
use super::history::History;
use super::undecodable::Undecodable;
use super::{SharedCache, Source};
use crate::client::Error;
use crate::client::precondition::{self, Doubt, Precondition};

tokio::task_local! {
    static CURRENT: Arc<ReadSet>;
    static DECODABLE_ONLY: ();
}

/// Whether a decision needs an object that could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    /// Only deletes are held.
    Possible,
    /// Every write is.
    Certain,
}

pub(crate) struct ReadSet {
    dependencies: Arc<Dependencies>,
    /// The caches that it has read and that its controller does not name.
    unnamed: Mutex<Vec<Arc<SharedCache>>>,
    /// The first of those that was behind when it was read.
    outdated: OnceLock<Arc<SharedCache>>,
    history: Arc<History>,
    /// How many restores had been noticed when the reconcile began.
    restores: u64,
    /// The first of the objects that it needed most. The cache drops it when it changes or goes.
    lacked: Mutex<Option<(Need, Weak<Undecodable>, Doubt)>>,
    held: Mutex<Option<Doubt>>,
}

impl ReadSet {
    pub(crate) fn new(dependencies: Arc<Dependencies>, history: Arc<History>) -> Arc<Self> {
        let restores = history.restores();
        Arc::new(Self {
            dependencies,
            unnamed: Mutex::default(),
            outdated: OnceLock::new(),
            history,
            restores,
            lacked: Mutex::default(),
            held: Mutex::default(),
        })
    }

    /// Runs a reconcile, and notes here what it reads.
    pub(crate) async fn under<T>(self: &Arc<Self>, reconcile: impl Future<Output = T>) -> T {
        CURRENT.scope(self.clone(), precondition::with(Some(self.clone()), reconcile)).await
    }

    /// Why a write was held back, if one was.
    pub(crate) fn held(&self) -> Option<Doubt> {
        self.held.lock().clone()
    }

    /// Whether the reconcile must run again once the doubt is over, even though it may have seemed to succeed.
    pub(crate) fn was_doubtful(&self) -> bool {
        self.held.lock().is_some() || self.lacked.lock().is_some() || self.outdated.get().is_some()
    }

    /// Whether another try may get further.
    pub(crate) fn has_improved(&self) -> bool {
        if let Some(cache) = self.outdated.get() {
            return self.dependencies.may_read(cache);
        }
        match (&*self.held.lock(), &*self.lacked.lock()) {
            (Some(Doubt::Unwatched(_)), _) => {
                self.caches().iter().all(|it| it.status().borrow().is_current())
            }
            (None | Some(Doubt::Undecodable { .. }), Some((_, object, _))) => object.strong_count() == 0,
            _ => true,
        }
    }

    fn caches(&self) -> Vec<Arc<SharedCache>> {
        let unnamed = self.unnamed.lock();
        self.dependencies.named.iter().chain(unnamed.iter().filter(|it| !is_absent(it))).cloned().collect()
    }

    fn doubt(&self, is_delete: bool) -> Option<Doubt> {
        if self.history.restores() != self.restores {
            return Some(Doubt::Restored);
        }
        if let Some(cache) = self.outdated.get() {
            return Some(Doubt::Outdated(cache.source().resource.clone()));
        }
        let lacked = self.lacked.lock().clone().filter(|(need, ..)| is_delete || *need == Need::Certain);
        lacked.map(|(.., doubt)| doubt).or_else(|| {
            self.caches().iter().find_map(|cache| match &*cache.status().borrow() {
                status if !status.is_fresh() => Some(Doubt::Outdated(cache.source().resource.clone())),
                status if is_delete && !status.is_current() => {
                    Some(Doubt::Unwatched(cache.source().resource.clone()))
                }
                _ => None,
            })
        })
    }
}

impl Precondition for ReadSet {
    fn check(&self, method: Method) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async move {
            self.history.confirm_if_broken().await?;
            let Some(doubt) = self.doubt(method == Method::DELETE) else { return Ok(()) };
            *self.held.lock() = Some(doubt.clone());
            Err(Error::Held(doubt))
        })
    }
}

/// Tells the running reconcile, if there is one, that it is about to read `cache`.
pub(crate) fn note_read(cache: &Arc<SharedCache>, is_optional: bool) {
    let _ = CURRENT.try_with(|reads| {
        let is_it = |other: &Arc<SharedCache>| is_same(other, cache);
        if reads.dependencies.named.iter().any(is_it) || reads.unnamed.lock().iter().any(is_it) {
            return;
        }
        reads.dependencies.add(cache, is_optional);
        reads.unnamed.lock().push(cache.clone());
        if !reads.dependencies.may_read(cache) {
            reads.outdated.get_or_init(|| cache.clone());
        }
    });
}

/// Tells the running reconcile, if there is one, that an answer lacks `object`.
pub(super) fn lacks(source: &Source, object: &Arc<Undecodable>, need: Need) {
    if DECODABLE_ONLY.try_with(|()| ()).is_ok() {
        return;
    }
    let _ = CURRENT.try_with(|reads| {
        let mut lacked = reads.lacked.lock();
        if lacked.as_ref().is_none_or(|(known, ..)| *known < need) {
            let (resource, key) = (source.resource.clone(), object.meta.key.to_string());
            let doubt = Doubt::Undecodable {
                resource: resource.into(),
                key,
                decode_error: object.decode_error.clone().into(),
            };
            *lacked = Some((need, Arc::downgrade(object), doubt));
        }
    });
}

/// Reads caches for a decision that is sound without their undecodable objects, or that counts those itself.
///
/// Such objects then hold no write back. [`Cache::undecodable`](crate::Cache::undecodable) lists them.
pub fn decodable_only<T>(read: impl FnOnce() -> T) -> T {
    DECODABLE_ONLY.sync_scope((), read)
}
