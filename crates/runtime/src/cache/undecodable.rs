//! Objects that do not fit their view. They still exist, so a cache keeps their metadata.

use std::panic::catch_unwind;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Decoder, IndexKey, Meta, Metadata, Object, Text, View};
use crate::json::DecodeError;

#[derive(Debug)]
pub(crate) struct Undecodable {
    pub(crate) meta: Meta,
    pub(crate) decode_error: DecodeError,
    /// Whether a part of `meta` could not be read either, and so is empty.
    has_gaps: bool,
    /// `spec.nodeName`, if that can be read.
    node: Option<Text>,
}

/// What a cache holds under one key.
#[derive(Clone)]
pub(super) enum Entry {
    Decoded(Arc<dyn Object>),
    Undecodable(Arc<Undecodable>),
}

impl Entry {
    /// Fails only for something that does not even have a name.
    pub(super) fn decode(Decoder { decode, .. }: Decoder, json: &[u8]) -> Result<Self, DecodeError> {
        let decode_error = match catch_unwind(|| decode(json)) {
            Ok(Ok(object)) => return Ok(Self::Decoded(object)),
            Ok(Err(error)) => DecodeError::from(error),
            Err(_) => DecodeError::Panic,
        };
        let object = Undecodable::new(json, decode_error.clone()).ok_or(decode_error)?;
        Ok(Self::Undecodable(Arc::new(object)))
    }

    pub(super) fn meta(&self) -> &Meta {
        match self {
            Self::Decoded(object) => object.metadata(),
            Self::Undecodable(object) => &object.meta,
        }
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.meta(), other.meta())
    }
}

impl Undecodable {
    fn new(json: &[u8], decode_error: DecodeError) -> Option<Self> {
        let object: Value = serde_json::from_slice(json).ok()?;
        let decode = |fields: Value| Metadata::decode(json!({"metadata": fields}).to_string().as_bytes());
        let all = object["metadata"].as_object()?;
        let mut readable: Map<_, _> = all.clone();
        readable.retain(|name, value| decode(json!({name: value})).is_ok());
        let has_gaps = readable.len() < all.len();
        let Metadata(meta) = decode(readable.into()).ok().filter(|it| !it.0.key.name.is_empty())?;
        let is_pod = object["spec"].get("containers").is_some();
        let node = match &object["spec"]["nodeName"] {
            Value::String(name) => Some(name.as_str().into()),
            Value::Null if is_pod => Some(Text::default()),
            _ => None,
        };
        Some(Self { meta, decode_error, has_gaps, node })
    }

    /// Whether it might be found under `term` if it could be decoded.
    pub(super) fn may_have(&self, index_key: IndexKey<'_>) -> bool {
        let Meta { key, uid, labels, owners, .. } = &self.meta;
        let has = |label: Option<(&str, &str)>| {
            self.has_gaps || label.is_none_or(|(name, value)| labels.get(name) == Some(value))
        };
        match index_key {
            IndexKey::Uid(wanted) => **uid == *wanted,
            IndexKey::Owner(wanted) => self.has_gaps || owners.iter().any(|owner| *owner.uid == *wanted),
            IndexKey::Labelled { namespace, label } => *key.namespace == *namespace && has(label),
            IndexKey::Orphan { namespace, label } => {
                *key.namespace == *namespace && has(label) && self.meta.controller().is_none()
            }
            IndexKey::OnNode(name) => self.node.as_deref().is_none_or(|node| node == name),
            IndexKey::Custom { namespace, .. } => key.namespace.is_empty() || *key.namespace == *namespace,
        }
    }
}
