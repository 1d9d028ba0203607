//! One cache, as its informer writes it and its controllers read it.

use std::any::Any;
use std::collections::HashSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::RwLock;
use tokio::sync::{oneshot, watch};

use super::informer::{self, Feed};
use super::mark::{Mark, Progress};
use super::store::{Indexer, Store};
use super::waiters::Waiters;
use super::{Key, Meta, Source, Term, Version, View};

use crate::client::journal::Effect;
use crate::lifecycle::Moment;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    /// The server has not answered yet.
    #[default]
    Filling,
    Watching,
    /// The server does not have this resource: an older version, or a disabled group.
    NotServed,
    Failing(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) health: Health,
    /// When the last complete list began. The cache shows every write that was committed before then.
    pub(crate) listed: Option<Moment>,
    /// A list is due if none has begun since this moment.
    pub(super) wanted: Moment,
    /// The previous leader's mark, until the cache has reached it.
    awaited: Option<Mark>,
}

impl Status {
    /// Whether the cache may be acted on.
    pub(crate) fn is_fresh(&self) -> bool {
        !self.needs_list() && self.awaited.is_none()
    }

    pub(super) fn needs_list(&self) -> bool {
        self.listed.is_none_or(|listed| listed < self.wanted)
    }
}

/// An object came, changed or went. One that was replaced by another of its name is two changes.
pub(crate) struct Change<'a, T> {
    pub(crate) old: Option<&'a T>,
    pub(crate) new: Option<&'a T>,
}

impl<'a, T> Change<'a, T> {
    pub(crate) fn both(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }
}

type Subscriber<T> = Box<dyn Fn(Change<'_, T>) + Send + Sync>;

pub(crate) struct Cache<V> {
    source: Source,
    state: RwLock<State<V>>,
    subscribers: RwLock<Vec<Subscriber<V>>>,
    status: watch::Sender<Status>,
}

struct State<V> {
    store: Store<V>,
    progress: Progress,
    waiters: Waiters,
}

/// A list's objects, gathered beside the store so that readers never see half of it. An object that has not
/// changed is only pointed to, so a relist needs little more memory than the cache has.
pub(super) type Listing<V> = Vec<Arc<V>>;

impl<V: View> Cache<V> {
    pub(crate) fn new(source: Source) -> Arc<Self> {
        let state =
            State { store: Store::default(), progress: Progress::default(), waiters: Waiters::default() };
        Arc::new(Self {
            source,
            state: state.into(),
            subscribers: RwLock::default(),
            status: Default::default(),
        })
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<V>> {
        self.state.read().store.get(key).cloned()
    }

    /// The objects under any of `terms`, all from one instant.
    pub(crate) fn find<'a>(&self, terms: impl IntoIterator<Item = Term<'a>>) -> Vec<Arc<V>> {
        let state = self.state.read();
        terms.into_iter().flat_map(|term| state.store.find(term)).cloned().collect()
    }

    pub(crate) fn list(&self) -> Vec<Arc<V>> {
        self.state.read().store.iter().cloned().collect()
    }

    /// Returns the number by which [`Self::find_indexed`] knows it.
    pub(crate) fn add_index(&self, indexer: Indexer<V>) -> usize {
        self.state.write().store.add_index(indexer)
    }

    pub(crate) fn find_indexed(&self, index: usize, value: &str) -> Vec<Arc<V>> {
        self.state.read().store.find_indexed(index, value).cloned().collect()
    }

    /// Calls `subscriber` after each later change, on the informer's task. It must be quick.
    pub(crate) fn subscribe(&self, subscriber: impl Fn(Change<'_, V>) + Send + Sync + 'static) {
        self.subscribers.write().push(Box::new(subscriber));
    }

    pub(crate) fn put(&self, object: V) {
        let new = Arc::new(object);
        let old = self.state.write().put(new.clone());
        self.announce(old.as_deref(), Some(&new));
    }

    /// `version` is that of the deletion.
    pub(super) fn delete(&self, key: &Key, version: &Version) {
        let mut state = self.state.write();
        state.progress.changed(version.number().unwrap_or(0));
        let old = state.delete(key);
        drop(state);
        self.announce(old.as_deref(), None);
    }

    pub(super) fn advance(&self, version: &Version) {
        let mut state = self.state.write();
        state.advance(version);
        self.check_mark(&state);
    }

    /// Takes the state's lock as proof that no event can slip between setting a mark and checking it.
    fn check_mark(&self, state: &State<V>) {
        self.status.send_if_modified(|status| {
            status.awaited.take_if(|mark| state.progress.has_reached(mark)).is_some()
        });
    }

    /// The cached object if it is this very version, for a [`Listing`].
    pub(super) fn reuse(&self, object: V) -> Arc<V> {
        let meta = object.meta();
        let cached = self.get(&meta.key);
        cached.filter(|cached| cached.meta() == meta).unwrap_or_else(|| Arc::new(object))
    }

    pub(super) fn replace(&self, listing: Listing<V>, version: &Version, began: Moment) {
        let mut state = self.state.write();
        let listed: HashSet<&Key> = listing.iter().map(|object| &object.meta().key).collect();
        let gone = state.store.iter().map(|object| &object.meta().key).filter(|key| !listed.contains(key));
        let gone: Vec<Key> = gone.cloned().collect();
        let mut changes: Vec<_> = gone.iter().map(|key| (state.delete(key), None)).collect();
        for object in listing {
            if !state.store.get(&object.meta().key).is_some_and(|cached| Arc::ptr_eq(cached, &object)) {
                changes.push((state.put(object.clone()), Some(object)));
            }
        }
        state.advance(version);
        state.progress.listed();
        state.waiters.listed(began);
        self.check_mark(&state);
        drop(state);
        for (old, new) in changes {
            self.announce(old.as_deref(), new.as_deref());
        }
        self.status.send_modify(|status| (status.health, status.listed) = (Health::Watching, Some(began)));
    }

    /// Returns whether that is news.
    pub(super) fn set_health(&self, health: Health) -> bool {
        self.status.send_if_modified(|status| std::mem::replace(&mut status.health, health.clone()) != health)
    }

    fn announce(&self, old: Option<&V>, new: Option<&V>) {
        for subscriber in self.subscribers.read().iter() {
            match (old, new) {
                (None, None) => {}
                (Some(before), Some(after)) if before.meta().uid != after.meta().uid => {
                    subscriber(Change { old, new: None });
                    subscriber(Change { old: None, new });
                }
                _ => subscriber(Change { old, new }),
            }
        }
    }
}

impl<V: View> State<V> {
    fn put(&mut self, object: Arc<V>) -> Option<Arc<V>> {
        let new = object.meta();
        let old = self.store.insert(object.clone());
        self.progress.replaced(old.as_ref().map(|old| &old.meta().version), Some(&new.version));
        if let Some(replaced) = old.as_ref().filter(|old| old.meta().uid != new.uid) {
            self.waiters.deleted(&replaced.meta().uid);
        }
        if new.is_deleting() {
            self.waiters.deleted(&new.uid);
        }
        old
    }

    fn delete(&mut self, key: &Key) -> Option<Arc<V>> {
        let old = self.store.remove(key)?;
        self.progress.replaced(Some(&old.meta().version), None);
        self.waiters.deleted(&old.meta().uid);
        Some(old)
    }

    fn advance(&mut self, version: &Version) {
        self.progress.advance(version);
        self.waiters.reached(self.progress.position());
    }
}

/// A cache of any view, seen through its objects' metadata.
pub(crate) trait AnyCache: Any + Send + Sync {
    fn source(&self) -> &Source;

    fn status(&self) -> watch::Receiver<Status>;

    /// Makes the cache unfresh until it shows all that was committed before `moment`: by reaching `mark` if
    /// there is one, or else by a list that begins no earlier.
    fn catch_up(&self, moment: Moment, mark: Option<Mark>);

    /// `None` unless the cache can vouch for all that it was told to expect.
    fn mark(&self) -> Option<Mark>;

    fn awaits_deletion(&self) -> bool;

    /// Takes note of a write that the cache must come to show, for the sake of its mark.
    fn expect(&self, effect: &Effect);

    /// Expects a write and, unless the cache shows it already, returns something that resolves when it does.
    fn wait_for(&self, effect: &Effect) -> Option<oneshot::Receiver<()>>;

    fn get_meta(&self, key: &Key) -> Option<Meta>;

    fn find_meta(&self, term: Term<'_>) -> Vec<Meta>;

    /// `visit` runs under the cache's lock, so it must not read the cache.
    fn each_meta(&self, visit: &mut dyn FnMut(&Meta));

    fn subscribe_meta(&self, subscriber: Subscriber<Meta>);

    /// Keeps the cache current for as long as it is polled.
    fn inform(self: Arc<Self>, feed: Feed) -> BoxFuture<'static, ()>;
}

impl<V: View> AnyCache for Cache<V> {
    fn source(&self) -> &Source {
        &self.source
    }

    fn status(&self) -> watch::Receiver<Status> {
        self.status.subscribe()
    }

    fn catch_up(&self, moment: Moment, mark: Option<Mark>) {
        let state = self.state.read();
        self.status.send_modify(|status| {
            // A first list that is still under way may be too old as well, so it is no reason to skip this.
            status.awaited = mark.filter(|_| status.listed < Some(moment));
            if mark.is_none() {
                status.wanted = status.wanted.max(moment);
            }
        });
        self.check_mark(&state);
    }

    fn mark(&self) -> Option<Mark> {
        let state = self.state.read();
        state.progress.mark().filter(|_| self.status.borrow().is_fresh() && !state.waiters.await_deletion())
    }

    fn awaits_deletion(&self) -> bool {
        self.state.read().waiters.await_deletion()
    }

    fn expect(&self, effect: &Effect) {
        match effect {
            // No waiter, since those would pile up in a cache that has stopped moving.
            Effect::Stored(version) => self.state.write().progress.changed(*version),
            _ => drop(self.wait_for(effect)),
        }
    }

    fn wait_for(&self, effect: &Effect) -> Option<oneshot::Receiver<()>> {
        let State { store, progress, waiters } = &mut *self.state.write();
        match effect {
            Effect::Stored(version) => {
                progress.changed(*version);
                (progress.position() < *version).then(|| waiters.for_version(*version))
            }
            Effect::Deleted(uid) => {
                let is_shown = store.find(Term::Uid(uid)).all(|object| object.meta().is_deleting());
                (!is_shown).then(|| waiters.for_deletion(uid))
            }
            Effect::Unknown => {
                progress.doubt();
                None
            }
        }
    }

    fn get_meta(&self, key: &Key) -> Option<Meta> {
        self.state.read().store.get(key).map(|object| object.meta().clone())
    }

    fn find_meta(&self, term: Term<'_>) -> Vec<Meta> {
        self.state.read().store.find(term).map(|object| object.meta().clone()).collect()
    }

    fn each_meta(&self, visit: &mut dyn FnMut(&Meta)) {
        self.state.read().store.iter().for_each(|object| visit(object.meta()));
    }

    fn subscribe_meta(&self, subscriber: Subscriber<Meta>) {
        self.subscribe(move |change| {
            subscriber(Change { old: change.old.map(V::meta), new: change.new.map(V::meta) })
        });
    }

    fn inform(self: Arc<Self>, feed: Feed) -> BoxFuture<'static, ()> {
        Box::pin(async move { informer::run(&self, &feed).await })
    }
}
