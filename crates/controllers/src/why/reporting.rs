//! Any object, for its conditions alone.

use regent_runtime::view::{Meta, View, from_slice};
use serde::Deserialize;

use crate::condition::{Condition, Conditions};

#[derive(Deserialize)]
pub(crate) struct Reporting {
    metadata: Meta,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl Reporting {
    pub(crate) fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.get(kind)
    }
}

impl View for Reporting {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        from_slice(json)
    }

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}
