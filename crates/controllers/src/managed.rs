//! The server's record of who last wrote which field of an object.

use jiff::Timestamp;
use serde::Deserialize;

/// An object's `metadata`. `F` picks the fields whose owners matter.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ManagedFields<F: Default> {
    #[serde(rename = "managedFields")]
    pub(super) entries: Vec<Entry<F>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Entry<F: Default> {
    pub(super) manager: String,
    /// When this manager last changed any of its fields.
    pub(super) time: Option<Timestamp>,
    #[serde(rename = "fieldsV1")]
    pub(super) fields: F,
}
