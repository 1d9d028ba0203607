//! Values that many objects repeat, stored once: Namespace names, label sets, owner lists.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A string that is cheap to clone.
pub type Text = Arc<str>;

/// The live values of one type, by the JSON that they were decoded from.
struct Interner<T: ?Sized> {
    values: HashMap<Box<str>, Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { values: HashMap::new(), sweep_at: 0 }
    }
}

impl<T: ?Sized> Interner<T> {
    fn insert(&mut self, json: &str, value: Arc<T>) {
        // Sweeping whenever it has doubled bounds it by twice the values in use, at a constant cost.
        if self.values.len() >= self.sweep_at {
            self.values.retain(|_, value| Arc::strong_count(value) > 1);
            self.sweep_at = (2 * self.values.len()).max(256);
            self.values.shrink_to(self.sweep_at);
        }
        self.values.insert(json.into(), value);
    }
}

/// The interner of one type. There are few types, so they are scanned.
fn interner<T: ?Sized + Send + Sync + 'static>() -> &'static Mutex<Interner<T>> {
    static ALL: RwLock<Vec<&'static (dyn Any + Send + Sync)>> = RwLock::new(Vec::new());
    let find =
        |all: &[&'static (dyn Any + Send + Sync)]| all.iter().copied().find_map(|it| it.downcast_ref());
    let known = find(&ALL.read());
    known.unwrap_or_else(|| {
        let mut all = ALL.write();
        find(&all).unwrap_or_else(|| {
            let new: &'static Mutex<Interner<T>> = Box::leak(Box::default());
            all.push(new);
            new
        })
    })
}

/// A field that is decoded only the first time that its exact JSON is seen. Objects with equal JSON share it.
#[derive(PartialEq, Eq)]
pub struct Interned<T: ?Sized>(pub Arc<T>);

impl<'de, T: ?Sized + Send + Sync + 'static> Deserialize<'de> for Interned<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(<&RawValue>::deserialize(deserializer)?.get()).map_err(D::Error::custom)
    }
}

impl<T: ?Sized + Send + Sync + 'static> Interned<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    /// For a value that is gathered from several places, or has parts that differ between objects and are dropped.
    pub fn of(parts: &impl serde::Serialize) -> serde_json::Result<Self> {
        Self::from_json(&serde_json::to_string(parts)?)
    }

    fn from_json(json: &str) -> serde_json::Result<Self> {
        if let Some(known) = interner::<T>().lock().values.get(json) {
            return Ok(Self(known.clone()));
        }
        let value = crate::json::from_str::<Option<Arc<T>>>(json)?.unwrap_or_default();
        interner::<T>().lock().insert(json, value.clone());
        Ok(Self(value))
    }
}

impl<T: ?Sized + Send + Sync + 'static> Default for Interned<T>
where
    Arc<T>: DeserializeOwned + Default,
{
    fn default() -> Self {
        Self::from_json("null").unwrap_or_else(|_| Self(Arc::default()))
    }
}

impl<T: ?Sized> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: fmt::Debug + ?Sized> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
