//! The part of an object's metadata that every cache keeps.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Interned, Text};
use crate::client::{Path, Resource};

/// The Namespace and name of an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// Empty for a cluster-scoped object.
    pub namespace: Text,
    /// Its `metadata.name`.
    pub name: Text,
}

impl Key {
    /// The Namespace is empty for a cluster-scoped object.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The key of an object that has no Namespace.
    pub fn cluster_scoped(name: impl Into<Text>) -> Self {
        Self { namespace: Text::default(), name: name.into() }
    }

    /// The key of `object`.
    pub fn of(object: &impl kube::Resource) -> Self {
        let meta = object.meta();
        Self::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    /// Where the object is, if it is of this resource.
    pub fn path(&self, resource: &Resource) -> Path {
        resource.object(&self.namespace, &self.name)
    }

    /// The key of `name` in this key's Namespace.
    pub fn sibling(&self, name: impl Into<Text>) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}

/// A resourceVersion. kube-apiserver's are numbers that grow; an aggregated server's may be anything.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// It cannot be compared with another.
    Opaque(Box<str>),
    /// A later change has a higher one.
    Number(u64),
}

impl Version {
    pub(crate) fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Opaque(text.into()), Self::Number)
    }

    /// `None` if it has no order.
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Opaque(_) => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Opaque(text) => text.fmt(f),
        }
    }
}

/// Labels as a sorted slice, which is a tenth of the size of a map.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "BTreeMap<Text, Text>")]
pub struct Labels(Box<[(Text, Text)]>);

impl From<BTreeMap<Text, Text>> for Labels {
    fn from(labels: BTreeMap<Text, Text>) -> Self {
        Self(labels.into_iter().collect())
    }
}

impl Labels {
    /// The value of one label.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok().map(|found| &*self.0[found].1)
    }

    /// Keys with their values, sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    /// Whether it has every label of `other`.
    pub fn includes(&self, other: &Self) -> bool {
        other.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}

/// An owner reference. The optional fields stay optional, so that it is written back as it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    /// The owner's `apiVersion`.
    pub api_version: Text,
    /// Its kind.
    pub kind: Text,
    /// Its name.
    pub name: Text,
    /// Its UID.
    pub uid: Text,
    /// Whether it is the one owner that manages the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<bool>,
    /// Whether a foreground deletion of the owner waits for the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// The metadata that every cache keeps of an object. It decodes from `metadata`, and leaves the annotations out.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "WireMeta")]
#[non_exhaustive]
pub struct Meta {
    /// Its Namespace and name.
    pub key: Key,
    /// Its `uid`.
    pub uid: Text,
    /// Its `resourceVersion`.
    pub version: Version,
    /// Its `generation`. Zero for a kind that has none.
    pub generation: i64,
    /// Its `creationTimestamp`.
    pub created: Timestamp,
    /// Its `deletionTimestamp`.
    pub deleted: Option<Timestamp>,
    /// Its `labels`.
    pub labels: Interned<Labels>,
    /// Its `ownerReferences`.
    pub owners: Interned<[Owner]>,
    /// Its `finalizers`.
    pub finalizers: Interned<[Text]>,
}

impl Meta {
    /// Whether it has a `deletionTimestamp`.
    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    /// Whether this finalizer is on it.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == name)
    }
}

/// `metadata` as the server sends it. A view picks the annotations that it needs with `A`; the rest are
/// skipped, since they can be large and `last-applied-configuration` holds a Secret's plaintext.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WireMeta<A: Default = IgnoredAny> {
    namespace: Interned<str>,
    name: Text,
    uid: Text,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    /// Zero if it is not set.
    pub deletion_grace_period_seconds: i64,
    labels: Interned<Labels>,
    annotations: Option<A>,
    owner_references: Interned<[Owner]>,
    finalizers: Interned<[Text]>,
}

impl<A: Default> WireMeta<A> {
    /// The metadata, and the annotations that were picked.
    pub fn split(self) -> (Meta, A) {
        let meta = Meta {
            key: Key { namespace: self.namespace.0, name: self.name },
            uid: self.uid,
            version: Version::parse(&self.resource_version),
            generation: self.generation,
            created: self.creation_timestamp.unwrap_or_default(),
            deleted: self.deletion_timestamp,
            labels: self.labels,
            owners: self.owner_references,
            finalizers: self.finalizers,
        };
        (meta, self.annotations.unwrap_or_default())
    }
}

impl From<WireMeta> for Meta {
    fn from(wire: WireMeta) -> Self {
        wire.split().0
    }
}
