//! All that one cache holds, decoded or not, and how far it has got.

use std::collections::HashMap;
use std::sync::Arc;

use super::mark::Progress;
use super::store::Store;
use super::undecodable::{Entry, Undecodable};
use super::waiters::Waiters;
use super::{IndexKey, Key, Meta, Object, Version};

#[derive(Default)]
pub(super) struct Objects {
    pub(super) decoded: Store,
    /// Few or none, so they are scanned.
    undecodable: HashMap<Key, Arc<Undecodable>>,
    /// What typed subscribers last heard of an object that has since become undecodable.
    last_decoded: HashMap<Key, Arc<dyn Object>>,
    pub(super) progress: Progress,
    pub(super) waiters: Waiters,
}

/// One key's step, for subscribers.
pub(super) struct Transition {
    pub(super) old: Option<Entry>,
    pub(super) new: Option<Entry>,
    /// The state that typed subscribers are to hear as the old one. To them an object that becomes undecodable
    /// neither changes nor goes.
    pub(super) old_decoded: Option<Arc<dyn Object>>,
}

impl Objects {
    pub(super) fn get(&self, key: &Key) -> Option<Entry> {
        let decoded = self.decoded.get(key).cloned().map(Entry::Decoded);
        decoded.or_else(|| self.undecodable.get(key).cloned().map(Entry::Undecodable))
    }

    pub(super) fn undecodable(&self) -> impl ExactSizeIterator<Item = &Arc<Undecodable>> {
        self.undecodable.values()
    }

    pub(super) fn metas(&self) -> impl Iterator<Item = &Meta> {
        self.decoded
            .iter()
            .map(|object| object.metadata())
            .chain(self.undecodable().map(|object| &object.meta))
    }

    pub(super) fn find_metas<'a>(&'a self, index_key: IndexKey<'a>) -> impl Iterator<Item = &'a Meta> {
        let undecodable = self.undecodable().filter(move |object| object.may_have(index_key));
        self.decoded
            .find(index_key)
            .map(|object| object.metadata())
            .chain(undecodable.map(|object| &object.meta))
    }

    pub(super) fn put(&mut self, new: Entry) -> Transition {
        let meta = new.meta();
        let (old, mut old_decoded) = self.take(&meta.key);
        match &new {
            Entry::Decoded(object) => self.decoded.insert(object.clone()),
            Entry::Undecodable(object) => {
                let same = old_decoded.take_if(|old| old.metadata().uid == meta.uid);
                self.last_decoded.extend(same.map(|old| (meta.key.clone(), old)));
                self.undecodable.insert(meta.key.clone(), object.clone());
            }
        }
        self.progress.replaced(old.as_ref().map(|old| &old.meta().version), Some(&meta.version));
        if let Some(replaced) = old.as_ref().filter(|old| old.meta().uid != meta.uid) {
            self.waiters.deleted(&replaced.meta().uid);
        }
        if meta.is_deleting() {
            self.waiters.deleted(&meta.uid);
        }
        Transition { old, new: Some(new), old_decoded }
    }

    pub(super) fn delete(&mut self, key: &Key) -> Transition {
        let (old, old_decoded) = self.take(key);
        if let Some(old) = &old {
            self.progress.replaced(Some(&old.meta().version), None);
            self.waiters.deleted(&old.meta().uid);
        }
        Transition { old, new: None, old_decoded }
    }

    pub(super) fn advance(&mut self, version: &Version) {
        self.progress.advance(version);
        self.waiters.reached(self.progress.position());
    }

    fn take(&mut self, key: &Key) -> (Option<Entry>, Option<Arc<dyn Object>>) {
        match self.decoded.remove(key) {
            Some(old) => (Some(Entry::Decoded(old.clone())), Some(old)),
            None => (self.undecodable.remove(key).map(Entry::Undecodable), self.last_decoded.remove(key)),
        }
    }
}
