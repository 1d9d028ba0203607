//! Warnings, for the detail that only an event has. No answer rests on one being there.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use regent_runtime::view::{Meta, Text};
use serde::Deserialize;

use super::{Narrow, Reader};
use crate::object::{Flat, Indexed};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Warning {
    r#type: String,
    reason: String,
    pub(crate) message: String,
    involved_object: Involved,
    pub(crate) first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Involved {
    uid: Text,
}

impl Indexed for Warning {}

impl Reader {
    /// The latest with one of these reasons.
    pub(crate) async fn warning(&self, about: &Meta, reasons: &[&str]) -> Option<Warning> {
        let narrow = Narrow::Fields(format!("involvedObject.uid={},type=Warning", about.uid));
        let is_wanted = |Flat { body, .. }: &Flat<Warning>| {
            body.involved_object.uid == about.uid
                && body.r#type == "Warning"
                && reasons.contains(&&*body.reason)
        };
        let events = self.list::<v1::Event, _>(&about.key.namespace, narrow, is_wanted).await.ok()?;
        let latest = events
            .iter()
            .max_by_key(|it| (it.body.last_timestamp.unwrap_or(it.meta.created), &it.meta.version))?;
        Some(latest.body.clone())
    }
}
