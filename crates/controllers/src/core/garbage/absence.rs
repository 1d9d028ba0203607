//! Proof that an owner is gone. A cache that lacks it proves nothing: it may lag, or its kind may be broken.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::Key;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Metadata, Text, View};

use super::graph::Node;
use super::plan::OwnerState;
use crate::accept::METADATA;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
/// The latest are kept even without a dependent, since a cache that lags may yet show one.
const ALWAYS_KEPT: usize = 128;

/// How long the server's word holds. Not for ever, since a restore of etcd brings an owner back with its UID.
const VALIDITY: Duration = Duration::from_secs(2);

/// A group, a kind, a key and a UID. The UID alone would let a reference with a wrong name condemn the
/// dependents of a living owner.
pub(super) type Identity = (Text, Text, Key, Text);

pub(super) fn identity(node: &Node) -> Identity {
    (node.resource.group.clone(), node.resource.kind.clone(), node.key.clone(), node.uid.clone())
}

/// What is known of each owner that was asked about. Workers that ask about one owner take turns, so that a
/// thousand dependents share a request.
pub(super) struct Absences(Mutex<LruCache<Identity, Arc<tokio::sync::Mutex<Knowledge>>>>);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Knowledge {
    #[default]
    NotGone,
    /// A watch showed its deletion.
    SeenToGo,
    /// A read that began then found it absent.
    Absent(Moment),
}

impl Absences {
    pub(super) fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }

    /// For a deletion that the server has reported.
    pub(super) fn record(&self, owner: &Node) {
        self.0.lock().put(identity(owner), Arc::new(Knowledge::SeenToGo.into()));
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }

    /// Forgets the least recently used owners, up to the first whose UID a dependent still names.
    pub(super) fn forget_unneeded(&self, is_named: impl Fn(&Text) -> bool) {
        let oldest = || {
            let owners = self.0.lock();
            owners.peek_lru().filter(|_| owners.len() > ALWAYS_KEPT).map(|(owner, _)| owner.clone())
        };
        // The caches are asked without the lock, which their subscribers take.
        while let Some(owner) = oldest().filter(|(.., uid)| !is_named(uid)) {
            self.0.lock().pop(&owner);
        }
    }

    pub(super) fn contains(&self, owner: &Identity) -> bool {
        self.0
            .lock()
            .get(owner)
            .is_some_and(|known| known.try_lock().is_ok_and(|known| *known != Knowledge::NotGone))
    }

    pub(super) async fn look_up(&self, api: &Api, owner: &Node) -> Result<OwnerState, Error> {
        let entry = self.0.lock().get_or_insert(identity(owner), Arc::default).clone();
        let mut known = entry.lock().await;
        let asked = Moment::now();
        if matches!(*known, Knowledge::Absent(read) if asked.since(read) < VALIDITY) {
            return Ok(OwnerState::Gone);
        }
        let live = match api.get_as(owner.path(), METADATA).await {
            Ok(json) => Some(Metadata::decode(&json)?.0).filter(|live| live.uid == owner.uid),
            Err(error) if error.is_missing_object() => None,
            // Its CRD has gone too.
            Err(error) if error.is_not_found() && *known != Knowledge::NotGone => None,
            Err(error) => return Err(error),
        };
        *known = if live.is_none() { Knowledge::Absent(asked) } else { Knowledge::NotGone };
        Ok(live.as_ref().map_or(OwnerState::Gone, OwnerState::of))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use regent_runtime::api::Resource;

    #[test]
    fn an_owner_is_remembered_while_it_is_recent_or_named() {
        let owner = |number: usize| Node {
            resource: Resource::new("example.com", "v1", "widgets", "Widget"),
            key: Key::new("shop", "widget"),
            uid: number.to_string().into(),
        };
        let (absences, all) = (Absences::new(), 0..ALWAYS_KEPT + 10);
        all.clone().for_each(|number| absences.record(&owner(number)));
        let oldest = || all.clone().find(|number| absences.0.lock().contains(&identity(&owner(*number))));
        absences.forget_unneeded(|uid| &**uid == "3");
        assert_eq!(oldest(), Some(3));
        absences.forget_unneeded(|_| false);
        assert_eq!(oldest(), Some(10));
    }
}
