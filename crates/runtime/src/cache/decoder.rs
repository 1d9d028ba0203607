//! Hides the type of what a cache holds, so that the program has the caches' code once, and not once for each view.

use std::any::{Any, TypeId};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{IndexKey, Meta, Metadata, View};
use crate::client::protobuf::Message;
use crate::json;

/// A cached object of any type.
pub(crate) trait Object: Send + Sync {
    fn metadata(&self) -> &Meta;

    fn own_index_keys<'a>(&'a self, _emit: &mut dyn FnMut(IndexKey<'a>)) {}

    /// What readers are given.
    fn content(&self) -> &dyn Any;

    fn into_content(self: Arc<Self>) -> Arc<dyn Any + Send + Sync>;
}

/// How a cache asks for its objects, and reads them.
#[derive(Clone, Copy)]
pub(crate) struct Decoder {
    pub(super) output: TypeId,
    pub(super) is_metadata_only: bool,
    pub(super) protobuf: Option<Message>,
    pub(crate) decode: fn(&[u8]) -> serde_json::Result<Arc<dyn Object>>,
}

impl Decoder {
    pub(crate) fn of_view<V: View>() -> Self {
        Self {
            output: TypeId::of::<V>(),
            is_metadata_only: V::METADATA_ONLY,
            protobuf: V::PROTOBUF,
            decode: |json| Ok(Arc::new(V::decode(json)?)),
        }
    }

    pub(crate) fn of_whole<K: DeserializeOwned + Send + Sync + 'static>() -> Self {
        Self {
            output: TypeId::of::<Whole<K>>(),
            is_metadata_only: false,
            protobuf: None,
            decode: |json| {
                Ok(Arc::new(Whole::<K> { meta: Metadata::decode(json)?.0, object: json::from_slice(json)? }))
            },
        }
    }
}

impl<V: View> Object for V {
    fn metadata(&self) -> &Meta {
        self.meta()
    }

    fn own_index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        self.index_keys(emit);
    }

    fn content(&self) -> &dyn Any {
        self
    }

    fn into_content(self: Arc<Self>) -> Arc<dyn Any + Send + Sync> {
        self
    }
}

impl Object for Meta {
    fn metadata(&self) -> &Meta {
        self
    }

    fn content(&self) -> &dyn Any {
        self
    }

    fn into_content(self: Arc<Self>) -> Arc<dyn Any + Send + Sync> {
        self
    }
}

/// A library user's own type.
struct Whole<K> {
    meta: Meta,
    object: Arc<K>,
}

impl<K: Send + Sync + 'static> Object for Whole<K> {
    fn metadata(&self) -> &Meta {
        &self.meta
    }

    fn content(&self) -> &dyn Any {
        &*self.object
    }

    fn into_content(self: Arc<Self>) -> Arc<dyn Any + Send + Sync> {
        self.object.clone()
    }
}
