//! What a cache keeps of an object, and the terms under which it can be found.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Meta, WireMeta};
use crate::client::protobuf::{Message, meta::METADATA};

/// Something to look objects up by, without a scan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Term<'a> {
    /// The object with this UID. Every cache has this index.
    Uid(&'a str),
    /// Objects with an owner reference to this UID. Every cache has this index.
    Owner(&'a str),
    /// Objects without a controller in a Namespace: those with one label, or all of them.
    Orphan { namespace: &'a str, label: Option<(&'a str, &'a str)> },
    /// Objects in a Namespace: those with one label, or all of them. Every cache has the latter.
    Labelled { namespace: &'a str, label: Option<(&'a str, &'a str)> },
    /// Objects in a Namespace whose selector requires this label; with `None`, whose selector requires none.
    Selecting { namespace: &'a str, label: Option<(&'a str, &'a str)> },
    /// Objects that are bound to this node.
    OnNode(&'a str),
    /// Pods in this Namespace that ask for devices.
    WantingDevices(&'a str),
    /// Volumes that name one disk of a CSI driver.
    Disk { driver: &'a str, handle: &'a str },
    /// Objects that refer to a name in a Namespace, in a sense that their view defines.
    Referring { namespace: &'a str, name: &'a str },
}

pub(crate) trait View: Sized + Send + Sync + 'static {
    /// Whether to ask the server for nothing but metadata.
    const METADATA_ONLY: bool = false;

    /// The fields that [`Self::decode`] reads, if they may be asked for in protobuf. It then gets no others.
    const PROTOBUF: Option<Message> = None;

    /// The one place where an object's wire format is read.
    fn decode(json: &[u8]) -> serde_json::Result<Self>;

    fn meta(&self) -> &Meta;

    /// The terms that this object is indexed under, beyond its UID and its owners.
    fn terms<'a>(&'a self, _emit: &mut dyn FnMut(Term<'a>)) {}
}

/// An object's metadata and nothing else.
#[derive(Debug, Deserialize)]
#[serde(from = "WireMetadata")]
pub(crate) struct Metadata(pub(crate) Meta);

#[derive(Deserialize)]
struct WireMetadata {
    metadata: WireMeta,
}

impl From<WireMetadata> for Metadata {
    fn from(wire: WireMetadata) -> Self {
        Self(wire.metadata.split().0)
    }
}

impl View for Metadata {
    const METADATA_ONLY: bool = true;
    const PROTOBUF: Option<Message> = Some(&[METADATA]);

    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        crate::json::from_slice(json)
    }

    fn meta(&self) -> &Meta {
        &self.0
    }
}

/// A library user's own type, whole.
pub(crate) struct Whole<K> {
    meta: Meta,
    pub(crate) object: Arc<K>,
}

impl<K: DeserializeOwned + Send + Sync + 'static> View for Whole<K> {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        Ok(Self { meta: Metadata::decode(json)?.0, object: crate::json::from_slice(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
