//! Proof that an owner is gone. A cache that lacks it proves nothing: it may lag, or its kind may be broken.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::graph::Node;
use super::plan::OwnerState;
use crate::cache::{Key, METADATA, Metadata, Text, View};
use crate::client::{Api, Error};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(2048).unwrap();

/// A group, a kind, a key and a UID. The UID alone would let a reference with a wrong name condemn the
/// dependents of a living owner.
pub(super) type Identity = (Text, Text, Key, Text);

pub(super) fn identity(node: &Node) -> Identity {
    (node.resource.group.clone(), node.resource.kind.clone(), node.key.clone(), node.uid.clone())
}

/// Whether each owner that was asked about is known to be gone, which is for ever. Workers that ask about
/// one owner take turns, so that a thousand dependents cost one request.
pub(super) struct Absences(Mutex<LruCache<Identity, Arc<tokio::sync::Mutex<bool>>>>);

impl Absences {
    pub(super) fn new() -> Self {
        Self(Mutex::new(LruCache::sparse(REMEMBERED)))
    }

    /// For a deletion that the server has reported.
    pub(super) fn record(&self, owner: &Node) {
        self.0.lock().put(identity(owner), Arc::new(true.into()));
    }

    pub(super) fn contains(&self, owner: &Identity) -> bool {
        self.0.lock().get(owner).is_some_and(|is_gone| is_gone.try_lock().is_ok_and(|is_gone| *is_gone))
    }

    pub(super) async fn look_up(&self, api: &Api, owner: &Node) -> Result<OwnerState, Error> {
        let entry = self.0.lock().get_or_insert(identity(owner), Arc::default).clone();
        let mut is_gone = entry.lock().await;
        if *is_gone {
            return Ok(OwnerState::Gone);
        }
        let live = match api.get_as(owner.path(), METADATA).await {
            Ok(json) => Some(Metadata::decode(&json)?.0).filter(|live| live.uid == owner.uid),
            Err(error) if error.is_missing_object() => None,
            Err(error) => return Err(error),
        };
        *is_gone = live.is_none();
        Ok(live.as_ref().map_or(OwnerState::Gone, OwnerState::of))
    }
}
