//! Wakes the keys that admission has refused, when what refused them changes. Their backoff may be minutes by then.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, ResourceQuota, ServiceAccount};
use lru::LruCache;
use parking_lot::Mutex;

use super::policy::quota::Quota;
use super::setup::Setup;
use crate::cache::{Cache, Change, Metadata, Text};
use crate::client::Error;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Subject};

/// Admission has caches of its own, which may lag behind ours.
const SETTLING: Duration = Duration::from_millis(250);
/// The keys that are woken when a quota has a little more room. Each that then succeeds wakes as many again.
const TURN: usize = 4;
const RECENT: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

/// A controller, with that added. Nothing waits for these caches: without them, the backoff alone applies.
pub(super) struct Creator<R: Reconciler> {
    inner: Arc<R>,
    quotas: Arc<Cache<Quota>>,
    accounts: Arc<Cache<Metadata>>,
    limits: Arc<Cache<Metadata>>,
    /// Their labels choose a pod security level, and which webhooks and policies apply.
    namespaces: Arc<Cache<Metadata>>,
    refused: Mutex<Refused<R::Key>>,
    queue: OnceLock<Queue<R::Key>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Relief {
    /// It may lift any refusal.
    NewTerms,
    /// It is frequent, and enough for only a few.
    Room,
}

struct Refused<K> {
    by_key: HashMap<K, Refusal>,
    /// When the latest Namespaces had any, for a refusal that was on its way to us then.
    reliefs: LruCache<Text, Moment>,
}

struct Refusal {
    namespace: Text,
    is_by_quota: bool,
    /// When it was last refused or woken.
    last_turn: Moment,
}

impl<K: Clone + Eq + Hash> Refused<K> {
    fn new() -> Self {
        Self { by_key: HashMap::new(), reliefs: LruCache::sparse(RECENT) }
    }

    /// The keys to wake. For room, those that have waited longest.
    fn relieve(&mut self, namespace: &Text, relief: Relief, now: Moment) -> Vec<K> {
        self.reliefs.put(namespace.clone(), now);
        let mut waiting = Vec::from_iter(self.by_key.iter_mut().filter(|(_, it)| it.namespace == *namespace));
        if relief == Relief::Room {
            waiting.retain(|(_, it)| it.is_by_quota);
            waiting.sort_unstable_by_key(|(_, it)| it.last_turn);
            waiting.truncate(TURN);
        }
        waiting.iter_mut().for_each(|(_, it)| it.last_turn = now);
        waiting.into_iter().map(|(key, _)| key.clone()).collect()
    }
}

impl<R: Reconciler> Creator<R> {
    pub(super) fn new(setup: &Setup<'_>, inner: Arc<R>) -> Self {
        Self {
            inner,
            quotas: setup.cache::<ResourceQuota, _>(),
            accounts: setup.cache::<ServiceAccount, _>(),
            limits: setup.cache::<LimitRange, _>(),
            namespaces: setup.cache::<Namespace, _>(),
            refused: Refused::new().into(),
            queue: OnceLock::new(),
        }
    }

    fn wake(&self, keys: Vec<R::Key>) {
        if let Some(queue) = self.queue.get() {
            keys.into_iter().for_each(|key| queue.add_after(key, SETTLING));
        }
    }

    fn relieve(&self, namespace: &Text, relief: Relief) {
        let keys = self.refused.lock().relieve(namespace, relief, Moment::now());
        self.wake(keys);
    }

    fn note(&self, key: &R::Key, failure: Option<&Failure>, began: Moment) {
        let error = failure.and_then(|failure| failure.downcast_ref::<Error>());
        let refusal = error.filter(|error| is_by_admission(error));
        if let Some((error, subject)) = refusal.and_then(|error| Some((error, self.inner.subject(key)?))) {
            let (namespace, is_by_quota) = (subject.namespace, is_by_quota(error));
            let mut refused = self.refused.lock();
            let is_overtaken = refused.reliefs.peek(&namespace).is_some_and(|relief| *relief >= began);
            refused.by_key.insert(key.clone(), Refusal { namespace, is_by_quota, last_turn: Moment::now() });
            drop(refused);
            self.wake(Vec::from_iter(is_overtaken.then(|| key.clone())));
        } else if failure.is_none() {
            let lifted = self.refused.lock().by_key.remove(key);
            lifted.filter(|it| it.is_by_quota).inspect(|it| self.relieve(&it.namespace, Relief::Room));
        }
    }
}

impl<R: Reconciler> Reconciler for Creator<R> {
    type Key = R::Key;

    fn watch(self: &Arc<Self>, queue: &Queue<R::Key>, term_began: Moment) {
        self.queue.get_or_init(|| queue.clone());
        self.inner.watch(queue, term_began);
        let this = self.clone();
        self.quotas.subscribe(move |Change { old, new }| match (old, new) {
            (Some(old), Some(new)) if old.spec == new.spec && !new.status.has_new_terms(&old.status) => {
                if new.status.uses_less(&old.status) {
                    this.relieve(&new.meta.key.namespace, Relief::Room);
                }
            }
            (Some(old), _) => this.relieve(&old.meta.key.namespace, Relief::NewTerms),
            (None, _) => {}
        });
        let this = self.clone();
        self.accounts.subscribe(move |change| {
            change
                .new
                .filter(|_| change.old.is_none())
                .inspect(|new| this.relieve(&new.0.key.namespace, Relief::NewTerms));
        });
        let this = self.clone();
        self.limits.subscribe(move |change| {
            change.both().take(1).for_each(|it| this.relieve(&it.0.key.namespace, Relief::NewTerms));
        });
        let this = self.clone();
        self.namespaces.subscribe(move |change| {
            let relabelled = change.old.zip(change.new).filter(|(old, new)| old.0.labels != new.0.labels);
            relabelled.inspect(|(_, new)| this.relieve(&new.0.key.name, Relief::NewTerms));
        });
    }

    fn listen(&self, queue: &Queue<R::Key>) -> impl Future<Output = ()> + Send {
        self.inner.listen(queue)
    }

    fn restored(&self) {
        self.inner.restored();
    }

    fn backlog(&self) -> Vec<R::Key> {
        self.inner.backlog()
    }

    fn subject(&self, key: &R::Key) -> Option<Subject> {
        self.inner.subject(key)
    }

    fn warmth(&self) -> Result<(), String> {
        self.inner.warmth()
    }

    async fn reconcile(&self, key: &R::Key, context: &Context) -> Result<Action, Failure> {
        let began = Moment::now();
        let outcome = self.inner.reconcile(key, context).await;
        self.note(key, outcome.as_ref().err(), began);
        outcome
    }
}

/// By the codes that policies, webhooks and the built-in plug-ins answer with.
pub(super) fn is_by_admission(error: &Error) -> bool {
    let codes = [StatusCode::FORBIDDEN, StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY];
    codes.into_iter().any(|code| error.has_code(code))
}

/// Admission gives no reason but in words.
pub(super) fn is_by_quota(error: &Error) -> bool {
    error.has_code(StatusCode::FORBIDDEN) && error.to_string().contains("quota")
}

#[test]
fn room_wakes_a_few_keys_in_turn_and_new_terms_wake_the_whole_namespace() {
    let (mut refused, at) = (Refused::new(), |second| Moment::default() + Duration::from_secs(second));
    for key in 0..10 {
        let namespace = if key == 9 { "other" } else { "shop" }.into();
        refused.by_key.insert(key, Refusal { namespace, is_by_quota: key > 0, last_turn: at(key) });
    }
    let mut woken = |relief, second| {
        let mut keys = refused.relieve(&"shop".into(), relief, at(second));
        keys.sort_unstable();
        keys
    };
    assert_eq!([woken(Relief::Room, 20), woken(Relief::Room, 21)], [[1, 2, 3, 4], [5, 6, 7, 8]]);
    assert_eq!(woken(Relief::NewTerms, 22), Vec::from_iter(0..9));
}
