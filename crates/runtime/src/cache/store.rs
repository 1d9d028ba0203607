//! Objects by key and by term.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use slab::Slab;

use super::{IndexKey, Key, Object};

/// The values under which a library user's index has an object.
pub(crate) type Indexer = Arc<dyn Fn(&dyn Object) -> Vec<String> + Send + Sync>;

/// An indexer, and what it said for each slot. That is kept so that a user's function runs once for each object.
struct CustomIndex {
    indexer: Indexer,
    values: HashMap<usize, Vec<String>>,
    slots: BTreeSet<(String, usize)>,
}

#[derive(Default)]
pub(super) struct Store {
    objects: Slab<Arc<dyn Object>>,
    slots: HashMap<Key, usize>,
    /// A term's hash beside an object's slot: 16 bytes an entry, and nothing allocated for each term.
    index: BTreeSet<(u64, usize)>,
    hasher: RandomState,
    custom: Vec<CustomIndex>,
}

impl Store {
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<dyn Object>> {
        self.slots.get(key).map(|&slot| &self.objects[slot])
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<dyn Object>> {
        self.objects.iter().map(|(_, object)| object)
    }

    pub(super) fn find<'a>(&'a self, index_key: IndexKey<'a>) -> impl Iterator<Item = &'a Arc<dyn Object>> {
        let hash = self.hasher.hash_one(index_key);
        let candidates =
            self.index.range((hash, 0)..=(hash, usize::MAX)).map(|&(_, slot)| &self.objects[slot]);
        // Two terms may share a hash.
        candidates.filter(move |object| {
            let mut has_key = false;
            all_index_keys(&***object, &mut |other| has_key |= other == index_key);
            has_key
        })
    }

    pub(super) fn add_index(&mut self, indexer: Indexer) -> usize {
        let mut index = CustomIndex { indexer, values: HashMap::new(), slots: BTreeSet::new() };
        self.objects.iter().for_each(|(slot, object)| index.insert(slot, &**object));
        self.custom.push(index);
        self.custom.len() - 1
    }

    pub(super) fn find_indexed(&self, index: usize, value: &str) -> impl Iterator<Item = &Arc<dyn Object>> {
        let entries = self.custom[index].slots.range((value.to_owned(), 0)..=(value.to_owned(), usize::MAX));
        entries.map(|(_, slot)| &self.objects[*slot])
    }

    /// Its key must be free.
    pub(super) fn insert(&mut self, object: Arc<dyn Object>) {
        let key = object.metadata().key.clone();
        let slot = self.objects.vacant_key();
        all_index_keys(&*object, &mut |index_key| {
            self.index.insert((self.hasher.hash_one(index_key), slot));
        });
        self.custom.iter_mut().for_each(|index| index.insert(slot, &*object));
        self.objects.insert(object);
        self.slots.insert(key, slot);
    }

    pub(super) fn remove(&mut self, key: &Key) -> Option<Arc<dyn Object>> {
        let slot = self.slots.remove(key)?;
        let object = self.objects.remove(slot);
        self.custom.iter_mut().for_each(|index| index.remove(slot));
        all_index_keys(&*object, &mut |index_key| {
            self.index.remove(&(self.hasher.hash_one(index_key), slot));
        });
        Some(object)
    }
}

impl CustomIndex {
    fn insert(&mut self, slot: usize, object: &dyn Object) {
        // It runs on the informer's task, which one bad object must not end.
        let values = catch_unwind(AssertUnwindSafe(|| (self.indexer)(object))).unwrap_or_else(|_| {
            tracing::error!(key = %object.metadata().key, "an index's function panicked; leaving the object out of it");
            Vec::new()
        });
        self.slots.extend(values.iter().map(|value| (value.clone(), slot)));
        self.values.insert(slot, values);
    }

    fn remove(&mut self, slot: usize) {
        for value in self.values.remove(&slot).unwrap_or_default() {
            self.slots.remove(&(value, slot));
        }
    }
}

fn all_index_keys<'a>(object: &'a dyn Object, emit: &mut dyn FnMut(IndexKey<'a>)) {
    let meta = object.metadata();
    emit(IndexKey::Uid(&meta.uid));
    emit(IndexKey::Labelled { namespace: &meta.key.namespace, label: None });
    meta.owners.iter().for_each(|owner| emit(IndexKey::Owner(&owner.uid)));
    object.own_index_keys(emit);
}
