//! Pod writes whose outcome is unknown. They may still commit, so the next attempt must be the same write.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use regent_runtime::Key;
use regent_runtime::view::{Meta, Text};

use super::pod::Pod;

#[derive(Default)]
pub(crate) struct Unconfirmed(Mutex<HashMap<Key, Writes>>);

#[derive(Default)]
struct Writes {
    owner: Text,
    /// Each after the slot that it was made for.
    created_names: Vec<(String, String)>,
    deleted_uids: Vec<Text>,
}

impl Unconfirmed {
    /// Forgets the writes of an owner that is gone or replaced, and those that the cache has shown.
    pub(crate) fn prune(&self, key: &Key, owner: Option<&Meta>, pods: &[Arc<Pod>]) {
        let mut all = self.0.lock();
        let Some(writes) = all.get_mut(key) else { return };
        writes.created_names.retain(|(_, name)| pods.iter().all(|pod| *pod.meta.key.name != **name));
        writes.deleted_uids.retain(|uid| pods.iter().any(|pod| pod.meta.uid == *uid && pod.is_active()));
        let is_empty = writes.created_names.is_empty() && writes.deleted_uids.is_empty();
        if is_empty || owner.is_none_or(|owner| owner.uid != writes.owner) {
            all.remove(key);
        }
    }

    /// The pods to delete before any other.
    pub(crate) fn deletes(&self, owner: &Key) -> Vec<Text> {
        self.0.lock().get(owner).map(|writes| writes.deleted_uids.clone()).unwrap_or_default()
    }

    pub(super) fn take_name(&self, owner: &Meta, slot: &str) -> Option<String> {
        let mut all = self.0.lock();
        let names = &mut all.get_mut(&owner.key)?.created_names;
        Some(names.swap_remove(names.iter().position(|(other, _)| other == slot)?).1)
    }

    pub(super) fn keep_name(&self, owner: &Meta, slot: &str, name: String) {
        self.change(owner, |writes| writes.created_names.push((slot.into(), name)));
    }

    pub(super) fn keep_delete(&self, owner: &Meta, uid: &Text) {
        self.change(owner, |writes| {
            if !writes.deleted_uids.contains(uid) {
                writes.deleted_uids.push(uid.clone());
            }
        });
    }

    fn change(&self, owner: &Meta, change: impl FnOnce(&mut Writes)) {
        let new = || Writes { owner: owner.uid.clone(), ..Writes::default() };
        change(self.0.lock().entry(owner.key.clone()).or_insert_with(new));
    }
}
