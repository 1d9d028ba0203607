//! The part of an object's metadata that every cache keeps.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Shared, Text};
use crate::client::{Path, Resource};

/// Names one object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    /// Empty for a cluster-scoped object.
    pub(crate) namespace: Text,
    pub(crate) name: Text,
}

impl Key {
    pub(crate) fn new(namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub(crate) fn path(&self, resource: &Resource) -> Path {
        resource.object(&self.namespace, &self.name)
    }

    /// The key of `name` in this key's Namespace.
    pub(crate) fn sibling(&self, name: impl Into<Text>) -> Self {
        Self::new(self.namespace.clone(), name)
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
pub(crate) enum Version {
    Opaque(Box<str>),
    Number(u64),
}

impl Version {
    pub(crate) fn parse(text: &str) -> Self {
        text.parse().map_or_else(|_| Self::Opaque(text.into()), Self::Number)
    }

    pub(crate) fn number(&self) -> Option<u64> {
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
pub(crate) struct Labels(Box<[(Text, Text)]>);

impl From<BTreeMap<Text, Text>> for Labels {
    fn from(labels: BTreeMap<Text, Text>) -> Self {
        Self(labels.into_iter().collect())
    }
}

impl Labels {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.0.binary_search_by(|(other, _)| (**other).cmp(key)).ok().map(|found| &*self.0[found].1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    pub(crate) fn includes(&self, other: &Self) -> bool {
        other.iter().all(|(key, value)| self.get(key) == Some(value))
    }
}

/// An owner reference. The optional fields stay optional, so that it is written back as it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Owner {
    pub(crate) api_version: Text,
    pub(crate) kind: Text,
    pub(crate) name: Text,
    pub(crate) uid: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) controller: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) block_owner_deletion: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Meta {
    pub(crate) key: Key,
    pub(crate) uid: Text,
    pub(crate) version: Version,
    pub(crate) generation: i64,
    pub(crate) created: Timestamp,
    pub(crate) deleted: Option<Timestamp>,
    pub(crate) labels: Shared<Labels>,
    pub(crate) owners: Shared<[Owner]>,
    pub(crate) finalizers: Shared<[Text]>,
}

impl Meta {
    pub(crate) fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    pub(crate) fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controller == Some(true))
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| &**finalizer == name)
    }
}

/// `metadata` as the server sends it. A view picks the annotations that it needs with `A`; the rest are
/// skipped, since they can be large and `last-applied-configuration` holds a Secret's plaintext.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WireMeta<A: Default = IgnoredAny> {
    namespace: Shared<str>,
    name: Text,
    uid: Text,
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    pub(crate) deletion_grace_period_seconds: i64,
    labels: Shared<Labels>,
    annotations: Option<A>,
    owner_references: Shared<[Owner]>,
    finalizers: Shared<[Text]>,
}

impl<A: Default> WireMeta<A> {
    pub(crate) fn split(self) -> (Meta, A) {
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
