//! One cache, as its informer writes it and its controllers read it.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::RwLock;
use regent_base::lifecycle::Moment;
use tokio::sync::{oneshot, watch};

use super::objects::{Objects, Transition};
use super::read_set::{self, Need};
use super::status::Awaited;
use super::store::Indexer;
use super::undecodable::{Entry, Undecodable};
use super::{
    ApiVersion, CacheMark, Change, Decoder, Health, IndexKey, Key, Meta, Object, Source, Status, Version,
};
use crate::client::journal::Effect;

type Subscriber<T> = Box<dyn Fn(Change<'_, T>) + Send + Sync>;

/// The typed reads cannot return an undecodable object. If one may belong in the answer, the running reconcile
/// does not know enough, and its writes are held until that object changes.
pub(crate) struct SharedCache {
    source: Source,
    pub(super) decoder: Decoder,
    objects: RwLock<Objects>,
    subscribers: RwLock<Vec<Subscriber<dyn Object>>>,
    meta_subscribers: RwLock<Vec<Subscriber<Meta>>>,
    status: watch::Sender<Status>,
}

/// A list's objects, gathered beside the store so that readers never see half of it. An object that has not
/// changed is only pointed to, so a relist needs little more memory than the cache has.
pub(super) struct Listing {
    pub(super) entries: Vec<Entry>,
    pub(super) version: Version,
    /// When it began, if it is consistent. One from the server's own cache may lag.
    pub(super) consistent_at: Option<Moment>,
}

impl SharedCache {
    pub(crate) fn new(source: Source, decoder: Decoder) -> Arc<Self> {
        Arc::new(Self {
            source,
            decoder,
            objects: RwLock::default(),
            subscribers: RwLock::default(),
            meta_subscribers: RwLock::default(),
            status: Default::default(),
        })
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<dyn Object>> {
        match self.objects.read().get(key)? {
            Entry::Decoded(object) => Some(object),
            Entry::Undecodable(object) => {
                read_set::lacks(&self.source, &object, Need::Certain);
                None
            }
        }
    }

    /// The objects under any of `index_keys`, all from one instant.
    pub(crate) fn find(&self, index_keys: &[IndexKey<'_>]) -> Vec<Arc<dyn Object>> {
        let (objects, mut found) = (self.objects.read(), Vec::new());
        for &index_key in index_keys {
            found.extend(objects.decoded.find(index_key).cloned());
            let missed = objects.undecodable().filter(|object| object.may_have(index_key));
            missed.for_each(|object| read_set::lacks(&self.source, object, Need::Certain));
        }
        found
    }

    /// For a reader who may or may not need every object.
    pub(crate) fn list(&self, need: Need) -> Vec<Arc<dyn Object>> {
        let objects = self.objects.read();
        objects.undecodable().for_each(|object| read_set::lacks(&self.source, object, need));
        objects.decoded.iter().cloned().collect()
    }

    /// Returns the number by which [`Self::find_indexed`] knows it.
    pub(crate) fn add_index(&self, indexer: Indexer) -> usize {
        self.objects.write().decoded.add_index(indexer)
    }

    /// In `namespace`, or in any if that is empty.
    pub(crate) fn find_indexed(&self, index: usize, namespace: &str, value: &str) -> Vec<Arc<dyn Object>> {
        let objects = self.objects.read();
        let is_here = |meta: &Meta| namespace.is_empty() || *meta.key.namespace == *namespace;
        let missed = objects.undecodable().filter(|object| is_here(&object.meta));
        missed.for_each(|object| read_set::lacks(&self.source, object, Need::Possible));
        objects
            .decoded
            .find_indexed(index, value)
            .filter(|object| is_here(object.metadata()))
            .cloned()
            .collect()
    }

    /// Calls `subscriber` after each later change, on the informer's task. It must be quick.
    pub(crate) fn subscribe(&self, subscriber: Subscriber<dyn Object>) {
        self.subscribers.write().push(subscriber);
    }

    /// Fills a cache that has no informer.
    pub(crate) fn fill(&self, objects: Vec<Arc<dyn Object>>) {
        let entries = objects.into_iter().map(Entry::Decoded).collect();
        self.replace(Listing { entries, version: Version::Number(0), consistent_at: Some(Moment::now()) });
    }

    #[cfg(test)]
    pub(crate) fn put(&self, object: impl Object + 'static) {
        self.put_entry(Entry::Decoded(Arc::new(object)));
    }

    pub(super) fn put_entry(&self, entry: Entry) {
        let transition = self.objects.write().put(entry);
        self.announce(&transition);
    }

    /// `version` is that of the deletion.
    pub(super) fn delete(&self, key: &Key, version: &Version) {
        let mut objects = self.objects.write();
        objects.progress.changed(version.number().unwrap_or(0));
        let transition = objects.delete(key);
        drop(objects);
        self.announce(&transition);
    }

    pub(super) fn advance(&self, version: &Version) {
        let mut objects = self.objects.write();
        objects.advance(version);
        self.check_mark(&objects);
    }

    /// Takes the objects' lock as proof that no event can slip between setting a mark and checking it.
    fn check_mark(&self, objects: &Objects) {
        self.status.send_if_modified(|status| {
            let is_reached = |awaited: &mut _| matches!(awaited, Awaited::Mark(mark) if objects.progress.has_reached(mark));
            status.awaited.take_if(is_reached).is_some()
        });
    }

    /// The cached entry if it is this very version, for a [`Listing`].
    pub(super) fn reuse(&self, entry: Entry) -> Entry {
        let is_alike = |cached: &Entry| {
            cached.meta() == entry.meta() && std::mem::discriminant(cached) == std::mem::discriminant(&entry)
        };
        self.objects.read().get(&entry.meta().key).filter(is_alike).unwrap_or(entry)
    }

    pub(super) fn replace(&self, Listing { entries, version, consistent_at }: Listing) {
        let mut objects = self.objects.write();
        let listed: HashSet<&Key> = entries.iter().map(|entry| &entry.meta().key).collect();
        let gone = objects.metas().map(|meta| &meta.key).filter(|key| !listed.contains(key));
        let gone: Vec<Key> = gone.cloned().collect();
        let mut transitions: Vec<_> = gone.iter().map(|key| objects.delete(key)).collect();
        for entry in entries {
            if !objects.get(&entry.meta().key).is_some_and(|cached| cached.is(&entry)) {
                transitions.push(objects.put(entry));
            }
        }
        objects.advance(&version);
        objects.progress.listed();
        consistent_at.into_iter().for_each(|began| objects.waiters.listed(began));
        self.check_mark(&objects);
        drop(objects);
        transitions.into_iter().for_each(|transition| self.announce(&transition));
        self.status.send_modify(|status| {
            (status.listed, status.replaced) = (consistent_at.or(status.listed), Moment::now());
        });
    }

    /// Returns whether that is news.
    pub(super) fn set_health(&self, health: Health) -> bool {
        self.status.send_if_modified(|status| status.set_health(health))
    }

    pub(super) fn count_undecodable(&self) -> usize {
        self.objects.read().undecodable().len()
    }

    fn announce(&self, Transition { old, new, old_decoded }: &Transition) {
        let new_decoded = match new {
            Some(Entry::Decoded(object)) => Some(&**object),
            _ => None,
        };
        tell(&self.subscribers.read(), |object| object.metadata(), old_decoded.as_deref(), new_decoded);
        let [old, new] = [old, new].map(|entry| entry.as_ref().map(Entry::meta));
        tell(&self.meta_subscribers.read(), |meta| meta, old, new);
    }
}

fn tell<T: ?Sized>(subscribers: &[Subscriber<T>], meta: fn(&T) -> &Meta, old: Option<&T>, new: Option<&T>) {
    let is_replaced = old.zip(new).is_some_and(|(old, new)| meta(old).uid != meta(new).uid);
    let steps = if is_replaced { [(old, None), (None, new)] } else { [(old, new), (None, None)] };
    let changes = steps.map(|(old, new)| Change::between(old, new, meta));
    for subscriber in subscribers {
        changes.iter().flatten().for_each(|change| subscriber(*change));
    }
}

/// Its state, and its objects' metadata. That includes the undecodable ones.
impl SharedCache {
    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// At the version that has been chosen, if any.
    pub(super) fn watched_source(&self) -> Source {
        let mut source = self.source.clone();
        if let ApiVersion::Chosen(chosen) = &self.status.borrow().version {
            source.resource.version = chosen.clone();
        }
        source
    }

    /// It wakes nobody, since it is only shown.
    pub(super) fn pause(&self, pause: std::time::Duration) -> tokio::time::Sleep {
        self.status.send_if_modified(|status| {
            status.next_try = Moment::now() + pause;
            false
        });
        tokio::time::sleep(pause)
    }

    pub(crate) fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    pub(crate) fn set_version(&self, version: ApiVersion) {
        self.status.send_if_modified(|status| status.set_version(version));
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.status.borrow().version == ApiVersion::Off
    }

    /// Whether it may be idle at any time.
    pub(crate) fn is_switched(&self) -> bool {
        self.status.borrow().version != ApiVersion::Fixed
    }

    /// For one that nothing keeps current any more.
    pub(super) fn empty(&self) {
        self.replace(Listing { entries: Vec::new(), version: Version::Number(0), consistent_at: None });
        self.objects.write().progress.forget_changes();
        self.status.send_modify(Status::start_over);
    }

    pub(crate) fn make_optional(&self) {
        self.status.send_if_modified(|status| !std::mem::replace(&mut status.is_optional, true));
    }

    /// Makes the cache unfresh until it shows all that was committed before `moment`: by reaching `mark` if
    /// there is one, or else by a list that begins no earlier.
    pub(crate) fn catch_up(&self, moment: Moment, mark: Option<CacheMark>) {
        let objects = self.objects.read();
        self.status.send_modify(|status| {
            if status.version == ApiVersion::Off {
                return;
            }
            // A first list that is still under way may be too old as well, so it is no reason to skip this.
            status.awaited = mark.filter(|_| status.listed < Some(moment)).map(Awaited::Mark);
            if mark.is_none() {
                status.wanted = status.wanted.max(moment);
            }
        });
        self.check_mark(&objects);
    }

    /// Makes the cache unfresh until [`Self::catch_up`] is called. Returns false, and does nothing, if it is idle
    /// or has been listed since `moment`.
    pub(crate) fn await_mark(&self, moment: Moment) -> bool {
        self.status.send_if_modified(|status| {
            let is_needed = status.version != ApiVersion::Off && status.listed < Some(moment);
            status.awaited = is_needed.then_some(Awaited::Unknown).or(status.awaited);
            is_needed
        })
    }

    /// How many objects it has, and up to which version it is complete.
    pub(super) fn extent(&self) -> (usize, u64) {
        let objects = self.objects.read();
        (objects.metas().count(), objects.progress.position())
    }

    /// Makes the cache unfresh until it is listed again, and drops its mark: what it holds may never have happened.
    pub(crate) fn discard(&self) {
        self.objects.write().progress.forget_changes();
        self.catch_up(Moment::now(), None);
    }

    /// `None` unless the cache can vouch for all that it was told to expect.
    pub(crate) fn mark(&self) -> Option<CacheMark> {
        let objects = self.objects.read();
        objects
            .progress
            .mark()
            .filter(|_| self.status.borrow().is_fresh() && !objects.waiters.await_deletion())
    }

    pub(crate) fn awaits_deletion(&self) -> bool {
        self.objects.read().waiters.await_deletion()
    }

    /// Whether it has yet to show a write of this process.
    pub(crate) fn lags(&self) -> bool {
        let objects = self.objects.read();
        objects.progress.expected().is_some() || objects.waiters.await_deletion()
    }

    /// They resolve when it shows every write that this process has made so far.
    pub(crate) fn wait_for_all(&self) -> Vec<oneshot::Receiver<()>> {
        let objects = &mut *self.objects.write();
        let mut waits = objects.waiters.for_every_deletion();
        waits.extend(objects.progress.expected().map(|version| objects.waiters.for_version(version)));
        waits
    }

    /// Takes note of a write that the cache must come to show, for the sake of its mark.
    pub(crate) fn expect(&self, effect: &Effect) {
        match effect {
            // No waiter, since those would pile up in a cache that has stopped moving.
            Effect::Stored(version) => self.objects.write().progress.changed(*version),
            _ => drop(self.wait_for(effect)),
        }
    }

    /// Expects a write and, unless the cache shows it already, returns something that resolves when it does.
    pub(crate) fn wait_for(&self, effect: &Effect) -> Option<oneshot::Receiver<()>> {
        let objects = &mut *self.objects.write();
        match effect {
            Effect::Stored(version) => {
                objects.progress.changed(*version);
                (objects.progress.position() < *version).then(|| objects.waiters.for_version(*version))
            }
            Effect::Deleted(uid) => {
                let is_shown = objects.find_metas(IndexKey::Uid(uid)).all(Meta::is_deleting);
                (!is_shown).then(|| objects.waiters.for_deletion(uid))
            }
            Effect::Unknown => {
                objects.progress.doubt();
                None
            }
        }
    }

    pub(crate) fn get_meta(&self, key: &Key) -> Option<Meta> {
        self.objects.read().get(key).map(|entry| entry.meta().clone())
    }

    pub(crate) fn find_meta(&self, index_key: IndexKey<'_>) -> Vec<Meta> {
        self.objects.read().find_metas(index_key).cloned().collect()
    }

    /// `visit` runs under the cache's lock, so it must not read the cache.
    pub(crate) fn each_meta(&self, visit: &mut dyn FnMut(&Meta)) {
        self.objects.read().metas().for_each(visit);
    }

    pub(crate) fn undecodable(&self) -> Vec<Arc<Undecodable>> {
        self.objects.read().undecodable().cloned().collect()
    }

    pub(crate) fn subscribe_meta(&self, subscriber: Subscriber<Meta>) {
        self.meta_subscribers.write().push(subscriber);
    }
}
