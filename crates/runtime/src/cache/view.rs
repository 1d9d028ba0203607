//! What a cache keeps of an object, and the keys under which it can be found.

use serde::Deserialize;

use super::{Meta, WireMeta};
use crate::client::protobuf::{Message, meta::METADATA};

/// Something to look objects up by, without a scan. See [`Cache::find`](crate::Cache::find).
///
/// Every cache has the first two, and `Labelled` without a label. A [`View`] adds others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IndexKey<'a> {
    /// The object with this UID.
    Uid(&'a str),
    /// Objects with an owner reference to this UID.
    Owner(&'a str),
    /// Objects in a Namespace.
    Labelled {
        /// Where they are.
        namespace: &'a str,
        /// A key and value that they have. `None` finds them all.
        label: Option<(&'a str, &'a str)>,
    },
    /// Objects in a Namespace that have no controller.
    Orphan {
        /// Where they are.
        namespace: &'a str,
        /// A key and value that they have. `None` finds them all.
        label: Option<(&'a str, &'a str)>,
    },
    /// Objects whose `spec.nodeName` is this.
    OnNode(&'a str),
    /// An index whose meaning the view defines.
    Custom {
        /// Tells one view's indexes apart.
        index: &'static str,
        /// An object of this Namespace that cannot be decoded may belong in the answer, as may any cluster-scoped one.
        namespace: &'a str,
        /// Up to two texts. Leave the rest empty.
        value: [&'a str; 2],
    },
}

/// What a cache keeps of an object, decoded straight from the wire. See [`Manager::view`](crate::Manager::view).
///
/// ```
/// use regent_runtime::view::{IndexKey, Meta, View, from_slice};
///
/// #[derive(serde::Deserialize)]
/// struct Placement {
///     metadata: Meta,
///     spec: Spec,
/// }
///
/// #[derive(serde::Deserialize)]
/// struct Spec {
///     #[serde(default, rename = "nodeName")]
///     node: String,
/// }
///
/// impl View for Placement {
///     fn decode(json: &[u8]) -> serde_json::Result<Self> {
///         from_slice(json)
///     }
///
///     fn meta(&self) -> &Meta {
///         &self.metadata
///     }
///
///     fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
///         emit(IndexKey::OnNode(&self.spec.node));
///     }
/// }
/// ```
pub trait View: Sized + Send + Sync + 'static {
    /// Whether to ask the server for nothing but metadata.
    const METADATA_ONLY: bool = false;

    /// The fields that [`Self::decode`] reads, if they may be asked for in protobuf. It then gets no others.
    const PROTOBUF: Option<Message> = None;

    /// The one place where an object's wire format is read.
    fn decode(json: &[u8]) -> serde_json::Result<Self>;

    /// The metadata that [`Self::decode`] has read.
    fn meta(&self) -> &Meta;

    /// Emits what this object can be found by, beyond what every cache indexes. It must depend on the object alone.
    fn index_keys<'a>(&'a self, _emit: &mut dyn FnMut(IndexKey<'a>)) {}
}

/// The view that keeps an object's metadata, and asks the server for nothing else.
#[derive(Debug, Deserialize)]
#[serde(from = "WireMetadata")]
pub struct Metadata(pub Meta);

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
