//! Slows a key that creates objects in one reconcile after another, as it does when something keeps deleting them.
//!
//! Pods are left out. A rollout makes them in just that way, so their owners tell a loop by the pods' ages.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;

use crate::client::journal::Entry;

const BURST: u32 = 40;
const SPACING: Duration = Duration::from_millis(250);

/// For each key, when its allowance will be whole again.
pub(super) struct CreationLimiter<K>(Mutex<HashMap<K, Moment>>);

impl<K: Clone + Eq + Hash> CreationLimiter<K> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// How long `key` must rest after a reconcile that made `writes`.
    pub(super) fn rest(&self, key: &K, writes: &[Entry]) -> Duration {
        let mut created = writes.iter().filter(|write| write.is_creation).peekable();
        if created.peek().is_none() || created.any(|write| write.group.is_empty() && write.plural == "pods") {
            return Duration::ZERO;
        }
        let (mut keys, now) = (self.0.lock(), Moment::now());
        let whole_at = keys.entry(key.clone()).or_insert(now);
        *whole_at = now.max(*whole_at) + SPACING;
        whole_at.since(now).saturating_sub(BURST * SPACING)
    }

    pub(super) fn forget_rested(&self) {
        let (mut keys, now) = (self.0.lock(), Moment::now());
        keys.retain(|_, whole_at| now < *whole_at);
        keys.shrink_to_fit();
    }
}
