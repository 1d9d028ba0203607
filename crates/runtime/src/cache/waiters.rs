//! Keys that wait for a cache to show their own writes.

use std::collections::{BTreeMap, HashMap};

use regent_base::lifecycle::Moment;
use tokio::sync::oneshot;

/// Dropping it wakes the key.
struct Waiter {
    since: Moment,
    _wake: oneshot::Sender<()>,
}

#[derive(Default)]
pub(super) struct Waiters {
    by_version: BTreeMap<u64, Vec<Waiter>>,
    by_deleted_uid: HashMap<String, Vec<Waiter>>,
}

impl Waiters {
    pub(super) fn for_version(&mut self, version: u64) -> oneshot::Receiver<()> {
        join(self.by_version.entry(version).or_default())
    }

    pub(super) fn for_deletion(&mut self, uid: &str) -> oneshot::Receiver<()> {
        join(self.by_deleted_uid.entry(uid.into()).or_default())
    }

    pub(super) fn for_every_deletion(&mut self) -> Vec<oneshot::Receiver<()>> {
        self.by_deleted_uid.values_mut().map(join).collect()
    }

    pub(super) fn await_deletion(&self) -> bool {
        !self.by_deleted_uid.is_empty()
    }

    pub(super) fn reached(&mut self, position: u64) {
        while let Some(first) = self.by_version.first_entry().filter(|first| *first.key() <= position) {
            first.remove();
        }
    }

    pub(super) fn deleted(&mut self, uid: &str) {
        self.by_deleted_uid.remove(uid);
    }

    /// A list shows all that was written before it began, even if etcd was restored and versions went back.
    pub(super) fn listed(&mut self, began: Moment) {
        let still_waiting = |waiters: &mut Vec<Waiter>| {
            waiters.retain(|waiter| waiter.since >= began);
            !waiters.is_empty()
        };
        self.by_version.retain(|_, waiters| still_waiting(waiters));
        self.by_deleted_uid.retain(|_, waiters| still_waiting(waiters));
    }
}

fn join(waiters: &mut Vec<Waiter>) -> oneshot::Receiver<()> {
    let (wake, woken) = oneshot::channel();
    waiters.push(Waiter { since: Moment::now(), _wake: wake });
    woken
}
