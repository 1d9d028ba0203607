//! The messages that all kinds share.

use super::Type::{Flag, Integer, List, Map, Object, Text, Time};
use super::{Field, Message};

const OWNER: Message = &[
    Field(5, "apiVersion", Text),
    Field(1, "kind", Text),
    Field(3, "name", Text),
    Field(4, "uid", Text),
    Field(6, "controller", Flag),
    Field(7, "blockOwnerDeletion", Flag),
];

const OBJECT_META: Message = &[
    Field(1, "name", Text),
    Field(3, "namespace", Text),
    Field(5, "uid", Text),
    Field(6, "resourceVersion", Text),
    Field(7, "generation", Integer),
    Field(8, "creationTimestamp", Time),
    Field(9, "deletionTimestamp", Time),
    Field(10, "deletionGracePeriodSeconds", Integer),
    Field(11, "labels", Map(&Text)),
    Field(12, "annotations", Map(&Text)),
    Field(13, "ownerReferences", List(&Object(OWNER))),
    Field(14, "finalizers", List(&Text)),
];

/// The first field of every kind.
pub const METADATA: Field = Field(1, "metadata", Object(OBJECT_META));

/// What the answer to a write is read for: which object it was, and which caches will show it.
pub(in crate::client) const RECEIPT: Message = &[Field(
    1,
    "metadata",
    Object(&[
        Field(1, "name", Text),
        Field(3, "namespace", Text),
        Field(5, "uid", Text),
        Field(6, "resourceVersion", Text),
        Field(11, "labels", Map(&Text)),
    ]),
)];

pub(crate) const VERSION: Message = &[Field(1, "metadata", Object(&[Field(6, "resourceVersion", Text)]))];

pub(crate) const LIST_META: Message = &[Field(2, "resourceVersion", Text), Field(3, "continue", Text)];

const CAUSE: Message = &[Field(1, "reason", Text), Field(2, "message", Text), Field(3, "field", Text)];

const DETAILS: Message = &[
    Field(1, "name", Text),
    Field(2, "group", Text),
    Field(3, "kind", Text),
    Field(4, "causes", List(&Object(CAUSE))),
    Field(5, "retryAfterSeconds", Integer),
    Field(6, "uid", Text),
];

pub(super) const STATUS: Message = &[
    Field(2, "status", Text),
    Field(3, "message", Text),
    Field(4, "reason", Text),
    Field(5, "details", Object(DETAILS)),
    Field(6, "code", Integer),
];
