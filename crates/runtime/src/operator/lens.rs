//! The shared caches behind one [`Cache`](super::Cache), read without regard to the objects' type.

use std::cmp::Reverse;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::ObjectRef;
use crate::cache::{
    ApiVersion, CacheState, Change, IndexKey, Key, Meta, Need, Object, SharedCache, Status, note_read,
};
use crate::client::Resource;

pub(super) type Values = Arc<dyn Fn(&dyn Object) -> Vec<String> + Send + Sync>;
pub(super) type Subscriber = Box<dyn Fn(Change<'_, dyn Object>) + Send + Sync>;
/// Takes a Namespace, which may be empty, and a value.
pub(super) type Finder = Arc<dyn Fn(&str, &str) -> Vec<Arc<dyn Object>> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Lens {
    /// One for each Namespace that is watched by itself.
    pub(super) parts: Arc<[Arc<SharedCache>]>,
    pub(super) resource: Resource,
    pub(super) shows: Shows,
    pub(super) is_optional: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Shows {
    /// With whether one who lists them needs the undecodable ones too.
    Decoded(Need),
    /// That of every object.
    Metadata,
}

impl Lens {
    pub(super) fn get(&self, key: &Key) -> Option<Arc<dyn Object>> {
        self.read().find_map(|part| match self.shows {
            Shows::Decoded(_) => part.get(key),
            Shows::Metadata => part.get_meta(key).map(object),
        })
    }

    pub(super) fn list(&self) -> Vec<Arc<dyn Object>> {
        self.gather(&mut |part| match self.shows {
            Shows::Decoded(need) => part.list(need),
            Shows::Metadata => {
                let mut all = Vec::new();
                part.each_meta(&mut |meta| all.push(object(meta.clone())));
                all
            }
        })
    }

    pub(super) fn find(&self, keys: &[IndexKey<'_>]) -> Vec<Arc<dyn Object>> {
        self.gather(&mut |part| match self.shows {
            Shows::Decoded(_) => part.find(keys),
            Shows::Metadata => keys.iter().flat_map(|key| part.find_meta(*key)).map(object).collect(),
        })
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        let mut keys = Vec::new();
        for part in self.read() {
            part.each_meta(&mut |meta| keys.push((Reverse(meta.version.number()), meta.key.clone())));
        }
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    pub(super) fn undecodable(&self) -> Vec<Meta> {
        self.read().flat_map(|part| part.undecodable()).map(|object| object.meta.clone()).collect()
    }

    pub(super) fn metadata(&self) -> Self {
        Self { shows: Shows::Metadata, ..self.clone() }
    }

    pub(super) fn optional(&self) -> Self {
        self.parts.iter().for_each(|part| part.make_optional());
        Self { is_optional: true, ..self.clone() }
    }

    pub(super) fn set_version(&self, version: Option<&str>) {
        let version = version.map_or(ApiVersion::Off, |version| ApiVersion::Chosen(version.into()));
        self.parts.iter().for_each(|part| part.set_version(version.clone()));
    }

    pub(super) fn object_ref(&self, key: &Key) -> Option<ObjectRef> {
        let meta = self.parts.iter().find_map(|part| part.get_meta(key))?;
        Some(ObjectRef::new(&self.resource, &meta))
    }

    pub(super) fn state(&self) -> CacheState {
        let mut states = self.parts.iter().map(|part| part.status().borrow().state());
        states.find(|state| *state != CacheState::Synced).unwrap_or(CacheState::Synced)
    }

    pub(super) async fn synced(&self) {
        for part in self.parts.iter() {
            let _ = part.status().wait_for(Status::is_fresh).await;
        }
    }

    pub(super) fn index(&self, values: Values) -> Finder {
        let this = self.clone();
        if matches!(self.shows, Shows::Metadata) {
            return Arc::new(move |namespace, value| {
                let mut all = this.list();
                all.retain(|object| {
                    ["", &object.metadata().key.namespace].contains(&namespace)
                        && values(&**object).iter().any(|it| it == value)
                });
                all
            });
        }
        let numbers: Vec<_> = self.parts.iter().map(|part| part.add_index(values.clone())).collect();
        Arc::new(move |namespace, value| {
            this.read()
                .zip(&numbers)
                .flat_map(|(part, number)| part.find_indexed(*number, namespace, value))
                .collect()
        })
    }

    pub(super) fn subscribe(&self, subscriber: Subscriber) {
        let resource = self.resource.clone();
        let contained = Arc::new(move |change: Change<'_, dyn Object>| {
            // It runs on the informer's task, which one bad object must not end.
            if catch_unwind(AssertUnwindSafe(|| subscriber(change))).is_err() {
                tracing::error!(%resource, key = %change.key(), "a watch's function panicked");
            }
        });
        for part in self.parts.iter() {
            let contained = contained.clone();
            match self.shows {
                Shows::Decoded(_) => part.subscribe(Box::new(move |change| contained(change))),
                Shows::Metadata => part.subscribe_meta(Box::new(move |change| {
                    contained(change.map(|meta| Some(meta as &dyn Object)));
                })),
            }
        }
    }

    /// Adds what a controller that names it has to wait for.
    pub(super) fn add_awaited(&self, awaited: &mut Vec<Arc<SharedCache>>) {
        for part in self.parts.iter().filter(|_| !self.is_optional) {
            if !awaited.iter().any(|known| Arc::ptr_eq(known, part)) {
                awaited.push(part.clone());
            }
        }
    }

    /// Every read goes through this, so the running reconcile knows what it has decided from.
    fn read(&self) -> impl Iterator<Item = &Arc<SharedCache>> {
        self.parts.iter().inspect(|part| note_read(part, self.is_optional))
    }

    /// Without a copy in the usual case of one part.
    fn gather(&self, from: &mut dyn FnMut(&SharedCache) -> Vec<Arc<dyn Object>>) -> Vec<Arc<dyn Object>> {
        let all = self.read().map(|part| from(part)).reduce(|mut all, more| {
            all.extend(more);
            all
        });
        all.unwrap_or_default()
    }
}

fn object(meta: Meta) -> Arc<dyn Object> {
    Arc::new(meta)
}
