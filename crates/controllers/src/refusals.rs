//! Wakes the keys that admission has refused, when what refused them changes. Their backoff may be minutes by then.

use std::collections::HashMap;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, ResourceQuota, ServiceAccount};
use lru::LruCache;
use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::api::Error;
use regent_runtime::view::{Metadata, Text};
use regent_runtime::{Controller, Key, Queue, QueueKey};

use super::policy::quota::Quota;
use super::setup::Setup;
use crate::setup::{SetupError, keep};

/// Admission has caches of its own, which may lag behind ours.
const SETTLING: Duration = Duration::from_millis(250);
/// The keys that are woken when a quota has a little more room. Each that then succeeds wakes as many again.
const TURN: usize = 4;
const RECENT: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

/// The key of a queue, whose Namespace tells which changes may lift its refusal.
pub(crate) trait Namespaced: QueueKey {
    fn namespace(&self) -> &Text;
}

impl Namespaced for Key {
    fn namespace(&self) -> &Text {
        &self.namespace
    }
}

struct Refusals<Q> {
    refused: Mutex<Refused<Q>>,
    queue: OnceLock<Queue<Q>>,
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

impl Setup<'_> {
    /// Like [`Self::add`], for a controller whose creates admission may refuse, such as for a quota.
    ///
    /// Nothing waits for the caches that this adds: without them, the backoff alone applies.
    pub(crate) fn add_creator<K, Q: Namespaced>(
        &mut self,
        controller: Controller<K, Q>,
    ) -> Result<(), SetupError> {
        let this = keep(Refusals { refused: Refused::new().into(), queue: OnceLock::new() });
        let controller = controller
            .on_start(|queue| _ = this.queue.set(queue.clone()))
            .inspect(|key, error, took| this.note(key, error, took))
            .on(&self.optional::<ResourceQuota, Quota>(), |change, _| match (change.old, change.new) {
                (Some(old), Some(new)) if old.spec == new.spec && !new.status.has_new_terms(&old.status) => {
                    if new.status.uses_less(&old.status) {
                        this.relieve(&change.key().namespace, Relief::Room);
                    }
                }
                (Some(_), _) => this.relieve(&change.key().namespace, Relief::NewTerms),
                (None, _) => {}
            })
            .on(&self.optional::<ServiceAccount, Metadata>(), |change, _| {
                if change.old.is_none() {
                    this.relieve(&change.key().namespace, Relief::NewTerms);
                }
            })
            .on(&self.optional::<LimitRange, Metadata>(), |change, _| {
                this.relieve(&change.key().namespace, Relief::NewTerms)
            })
            // Their labels choose a pod security level, and which webhooks and policies apply.
            .on(&self.optional::<Namespace, Metadata>(), |change, _| {
                if change.old.zip(change.new).is_some_and(|(old, new)| old.0.labels != new.0.labels) {
                    this.relieve(&change.key().name, Relief::NewTerms);
                }
            });
        self.add(controller)
    }
}

impl<Q: Namespaced> Refusals<Q> {
    fn wake(&self, keys: Vec<Q>) {
        if let Some(queue) = self.queue.get() {
            keys.into_iter().for_each(|key| queue.add_after(key, SETTLING));
        }
    }

    fn relieve(&self, namespace: &Text, relief: Relief) {
        let keys = self.refused.lock().relieve(namespace, relief, Moment::now());
        self.wake(keys);
    }

    fn note(&self, key: &Q, failure: Option<&(dyn std::error::Error + 'static)>, took: Duration) {
        let (now, error) = (Moment::now(), failure.and_then(|failure| failure.downcast_ref::<Error>()));
        if let Some(error) = error.filter(|error| is_by_admission(error)) {
            let (namespace, is_by_quota) = (key.namespace().clone(), is_by_quota(error));
            let mut refused = self.refused.lock();
            let is_overtaken =
                refused.reliefs.peek(&namespace).is_some_and(|relief| now.since(*relief) <= took);
            refused.by_key.insert(key.clone(), Refusal { namespace, is_by_quota, last_turn: now });
            drop(refused);
            self.wake(Vec::from_iter(is_overtaken.then(|| key.clone())));
        } else if failure.is_none() {
            let lifted = self.refused.lock().by_key.remove(key);
            lifted.filter(|it| it.is_by_quota).inspect(|it| self.relieve(&it.namespace, Relief::Room));
        }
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
