//! Values that many objects repeat, stored once: Namespace names, label sets, owner lists.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub(crate) type Text = Arc<str>;

/// The live values of one type, by the JSON that they were decoded from.
pub(crate) struct Pool<T: ?Sized> {
    values: HashMap<Box<str>, Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Pool<T> {
    fn default() -> Self {
        Self { values: HashMap::new(), sweep_at: 0 }
    }
}

impl<T: ?Sized> Pool<T> {
    fn insert(&mut self, json: &str, value: Arc<T>) {
        // Sweeping whenever the pool has doubled bounds it by twice the values in use, at a constant cost.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|_, value| Arc::strong_count(value) > 1);
            self.sweep_at = (2 * self.values.len()).max(256);
            self.values.shrink_to(self.sweep_at);
        }
        self.values.insert(json.into(), value);
    }
}

/// A type with a pool.
pub(crate) trait Interned: 'static {
    fn pool() -> &'static Mutex<Pool<Self>>;
}

macro_rules! interned {
    ($($type:ty),*) => {$(
        impl $crate::cache::Interned for $type {
            fn pool() -> &'static parking_lot::Mutex<$crate::cache::Pool<Self>> {
                use std::sync::LazyLock;
                static POOL: LazyLock<parking_lot::Mutex<$crate::cache::Pool<$type>>> = LazyLock::new(Default::default);
                &POOL
            }
        }
    )*};
}
pub(crate) use interned;

interned!(str, [Text], super::Labels, [super::Owner]);

/// A field that is decoded only the first time that its exact JSON is seen.
#[derive(PartialEq, Eq)]
pub(crate) struct Shared<T: ?Sized>(pub(crate) Arc<T>);

impl<'de, T: Interned + ?Sized> Deserialize<'de> for Shared<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(<&RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
    }
}

impl<T: Interned + ?Sized> Shared<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    /// For a value that is gathered from several places, or has parts that differ between objects and are dropped.
    pub(crate) fn of(parts: &impl serde::Serialize) -> serde_json::Result<Self> {
        Self::from_json(&serde_json::to_string(parts)?)
    }

    fn from_json(json: &str) -> serde_json::Result<Self> {
        if let Some(known) = T::pool().lock().values.get(json) {
            return Ok(Self(known.clone()));
        }
        let value = crate::json::from_str::<Option<Arc<T>>>(json)?.unwrap_or_default();
        T::pool().lock().insert(json, value.clone());
        Ok(Self(value))
    }
}

impl<T: Interned + ?Sized> Default for Shared<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    fn default() -> Self {
        Self::from_json("null").unwrap_or_else(|_| Self(Arc::default()))
    }
}

impl<T: ?Sized> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
