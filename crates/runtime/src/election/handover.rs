//! What a leader leaves in the Lease when it releases it: how far its caches had got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cache::CacheMark;

const ANNOTATION: &str = "kube-regent/handover";
const FORMAT: u32 = 1;

/// A mark for each cache that is known to cover all that the leader saw or wrote, by the cache's source.
pub(crate) type Marks = BTreeMap<String, CacheMark>;

#[derive(Deserialize, Serialize)]
struct Handover {
    format: u32,
    /// The `renewTime` of the release. Stock keeps annotations, so without this, marks from before its term
    /// would pass for marks from after it.
    release: String,
    marks: Marks,
}

/// Leaves `marks` in a Lease that is being released, or with `None` takes any out of one being acquired.
pub(super) fn write(lease: &mut Value, marks: Option<&Marks>) {
    if let Some(marks) = marks.filter(|marks| !marks.is_empty()) {
        let release = lease["spec"]["renewTime"].as_str().unwrap_or_default().into();
        let handover = serde_json::json!(Handover { format: FORMAT, release, marks: marks.clone() });
        lease["metadata"]["annotations"][ANNOTATION] = handover.to_string().into();
    } else if let Some(Value::Object(annotations)) = lease.pointer_mut("/metadata/annotations") {
        annotations.remove(ANNOTATION);
    }
}

/// The marks that came with this very release. Anything else, a later format too, only costs a relist.
pub(super) fn read(lease: &str) -> Option<Marks> {
    let lease: Value = serde_json::from_str(lease).ok()?;
    let handover: Handover =
        serde_json::from_str(lease["metadata"]["annotations"][ANNOTATION].as_str()?).ok()?;
    let is_released = lease["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty);
    (handover.format == FORMAT && is_released && lease["spec"]["renewTime"] == handover.release)
        .then_some(handover.marks)
}
