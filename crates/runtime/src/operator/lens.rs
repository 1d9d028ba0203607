//! One shared cache, seen as objects of a type. It hides whether that is a view, a whole object or metadata.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::cache::{AnyCache, Change, IndexKey, Key, Meta, Need, SharedCache, View, Whole};

pub(super) type Values<T> = Arc<dyn Fn(&T) -> Vec<String> + Send + Sync>;
/// Takes a Namespace, which may be empty, and a value.
pub(super) type Finder<T> = Box<dyn Fn(&str, &str) -> Vec<Arc<T>> + Send + Sync>;
pub(super) type Subscriber<T> = Arc<dyn Fn(Change<'_, T>) + Send + Sync>;

pub(crate) struct Part<T> {
    pub(super) cache: Arc<dyn AnyCache>,
    pub(super) lens: Box<dyn Lens<T>>,
}

pub(super) trait Lens<T>: Send + Sync {
    /// With the metadata of that very version.
    fn get(&self, key: &Key) -> Option<(Arc<T>, Meta)>;
    fn object(&self, key: &Key) -> Option<Arc<T>>;
    fn list(&self) -> Vec<Arc<T>>;
    fn find(&self, keys: &[IndexKey<'_>]) -> Vec<Arc<T>>;
    fn index(&self, values: Values<T>) -> Finder<T>;
    fn subscribe(&self, subscriber: Subscriber<T>);
}

impl<V: View> Part<V> {
    pub(crate) fn of_views(cache: Arc<SharedCache<V>>) -> Self {
        let lens = Typed { cache: cache.clone(), own: |view| view, borrow: |view| view, need: Need::Certain };
        Self { cache, lens: Box::new(lens) }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Part<K> {
    pub(crate) fn of_objects(cache: Arc<SharedCache<Whole<K>>>) -> Self {
        let lens = Typed {
            cache: cache.clone(),
            own: |whole| whole.object.clone(),
            borrow: |whole| &*whole.object,
            need: Need::Possible,
        };
        Self { cache, lens: Box::new(lens) }
    }
}

impl Part<Meta> {
    pub(super) fn of_metadata(cache: Arc<dyn AnyCache>) -> Self {
        Self { lens: Box::new(Metas(cache.clone())), cache }
    }
}

struct Typed<V, T> {
    cache: Arc<SharedCache<V>>,
    own: fn(Arc<V>) -> Arc<T>,
    borrow: fn(&V) -> &T,
    /// Whether one who lists it needs every object.
    need: Need,
}

impl<V: View, T: 'static> Lens<T> for Typed<V, T> {
    fn get(&self, key: &Key) -> Option<(Arc<T>, Meta)> {
        let cached = self.cache.get(key)?;
        let meta = cached.meta().clone();
        Some(((self.own)(cached), meta))
    }

    fn object(&self, key: &Key) -> Option<Arc<T>> {
        self.cache.get(key).map(self.own)
    }

    fn list(&self) -> Vec<Arc<T>> {
        self.cache.list(self.need).into_iter().map(self.own).collect()
    }

    fn find(&self, keys: &[IndexKey<'_>]) -> Vec<Arc<T>> {
        self.cache.find(keys.iter().copied()).into_iter().map(self.own).collect()
    }

    fn index(&self, values: Values<T>) -> Finder<T> {
        let (cache, own, borrow) = (self.cache.clone(), self.own, self.borrow);
        let number = cache.add_index(Box::new(move |cached| values(borrow(cached))));
        Box::new(move |namespace, value| {
            cache.find_indexed(number, namespace, value).into_iter().map(own).collect()
        })
    }

    fn subscribe(&self, subscriber: Subscriber<T>) {
        let borrow = self.borrow;
        self.cache.subscribe(move |change| subscriber(change.map(borrow)));
    }
}

struct Metas(Arc<dyn AnyCache>);

impl Lens<Meta> for Metas {
    fn get(&self, key: &Key) -> Option<(Arc<Meta>, Meta)> {
        self.0.get_meta(key).map(|meta| (Arc::new(meta.clone()), meta))
    }

    fn object(&self, key: &Key) -> Option<Arc<Meta>> {
        self.0.get_meta(key).map(Arc::new)
    }

    fn list(&self) -> Vec<Arc<Meta>> {
        let mut all = Vec::new();
        self.0.each_meta(&mut |meta| all.push(Arc::new(meta.clone())));
        all
    }

    fn find(&self, keys: &[IndexKey<'_>]) -> Vec<Arc<Meta>> {
        keys.iter().flat_map(|key| self.0.find_meta(*key)).map(Arc::new).collect()
    }

    fn index(&self, values: Values<Meta>) -> Finder<Meta> {
        let metas = Self(self.0.clone());
        Box::new(move |namespace, value| {
            let mut all = metas.list();
            all.retain(|meta| {
                ["", &meta.key.namespace].contains(&namespace) && values(meta).iter().any(|it| it == value)
            });
            all
        })
    }

    fn subscribe(&self, subscriber: Subscriber<Meta>) {
        self.0.subscribe_meta(Box::new(move |change| subscriber(change)));
    }
}
