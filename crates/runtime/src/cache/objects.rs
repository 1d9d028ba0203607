//! All that one cache holds, decoded or not, and how far it has got.

use std::collections::HashMap;
use std::sync::Arc;

use super::mark::Progress;
use super::store::Store;
use super::undecodable::{Entry, Undecodable};
use super::waiters::Waiters;
use super::{IndexKey, Key, Meta, Version, View};

pub(super) struct Objects<V> {
    pub(super) decoded: Store<V>,
    /// Few or none, so they are scanned.
    undecodable: HashMap<Key, Arc<Undecodable>>,
    /// What typed subscribers last heard of an object that has since become undecodable.
    last_decoded: HashMap<Key, Arc<V>>,
    pub(super) progress: Progress,
    pub(super) waiters: Waiters,
}

/// One key's step, for subscribers.
pub(super) struct Transition<V> {
    pub(super) old: Option<Entry<V>>,
    pub(super) new: Option<Entry<V>>,
    /// The state that typed subscribers are to hear as the old one. To them an object that becomes undecodable
    /// neither changes nor goes.
    pub(super) old_decoded: Option<Arc<V>>,
}

impl<V> Default for Objects<V> {
    fn default() -> Self {
        Self {
            decoded: Store::default(),
            undecodable: HashMap::new(),
            last_decoded: HashMap::new(),
            progress: Progress::default(),
            waiters: Waiters::default(),
        }
    }
}

impl<V: View> Objects<V> {
    pub(super) fn get(&self, key: &Key) -> Option<Entry<V>> {
        let decoded = self.decoded.get(key).cloned().map(Entry::Decoded);
        decoded.or_else(|| self.undecodable.get(key).cloned().map(Entry::Undecodable))
    }

    pub(super) fn undecodable(&self) -> impl ExactSizeIterator<Item = &Arc<Undecodable>> {
        self.undecodable.values()
    }

    pub(super) fn metas(&self) -> impl Iterator<Item = &Meta> {
        self.decoded.iter().map(|object| object.meta()).chain(self.undecodable().map(|object| &object.meta))
    }

    pub(super) fn find_metas<'a>(&'a self, index_key: IndexKey<'a>) -> impl Iterator<Item = &'a Meta> {
        let undecodable = self.undecodable().filter(move |object| object.may_have(index_key));
        self.decoded.find(index_key).map(|object| object.meta()).chain(undecodable.map(|object| &object.meta))
    }

    pub(super) fn put(&mut self, new: Entry<V>) -> Transition<V> {
        let meta = new.meta();
        let (old, mut old_decoded) = self.take(&meta.key);
        match &new {
            Entry::Decoded(object) => self.decoded.insert(object.clone()),
            Entry::Undecodable(object) => {
                let same = old_decoded.take_if(|old| old.meta().uid == meta.uid);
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

    pub(super) fn delete(&mut self, key: &Key) -> Transition<V> {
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

    fn take(&mut self, key: &Key) -> (Option<Entry<V>>, Option<Arc<V>>) {
        match self.decoded.remove(key) {
            Some(old) => (Some(Entry::Decoded(old.clone())), Some(old)),
            None => (self.undecodable.remove(key).map(Entry::Undecodable), self.last_decoded.remove(key)),
        }
    }
}
