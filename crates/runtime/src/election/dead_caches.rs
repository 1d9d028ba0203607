//! How a leader whose caches are dead finds a standby whose caches are not.
//!
//! The leader lists them on the Lease as it renews. A standby that does better adds its name, and only then does the
//! leader give way. So where all are equally ill, nobody does.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::machine::Request;

const ANNOTATION: &str = "kube-regent/dead-caches";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct DeadCaches {
    format: u32,
    /// Others keep annotations, so it counts only while its author holds the Lease.
    holder: String,
    pub(crate) caches: Vec<String>,
    /// The standby that has offered to lead.
    pub(crate) successor: Option<String>,
}

impl DeadCaches {
    pub(super) fn read(lease: &Value) -> Option<Self> {
        let dead: Self = serde_json::from_str(lease["metadata"]["annotations"][ANNOTATION].as_str()?).ok()?;
        (dead.format == FORMAT && lease["spec"]["holderIdentity"] == dead.holder).then_some(dead)
    }

    pub(super) fn store(&self, lease: &mut Value) {
        lease["metadata"]["annotations"][ANNOTATION] = serde_json::json!(self).to_string().into();
    }
}

/// Brings the annotation in line with what is `asked`. An offer stands for as long as the list is the same.
pub(super) fn write(lease: &mut Value, asked: &Request, holder: &str, caches: Vec<String>) {
    if caches.is_empty() || !matches!(asked, Request::Renew(..)) {
        if let Some(Value::Object(annotations)) = lease.pointer_mut("/metadata/annotations") {
            annotations.remove(ANNOTATION);
        }
    } else if DeadCaches::read(lease).is_none_or(|stored| stored.caches != caches) {
        DeadCaches { format: FORMAT, holder: holder.into(), caches, successor: None }.store(lease);
    }
}
