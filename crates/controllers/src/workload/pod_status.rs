//! Changes to a pod's status, made in its kubelet's place.

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use regent_runtime::api::{Api, Error, Patch, Resource};
use serde_json::{Value, json};

use super::pod::{DISRUPTION_TARGET, Pod};

/// Merges `status` into the pod as we saw it, since it may just have ended. One that has gone needs nothing.
pub(crate) async fn patch(api: &Api, pod: &Pod, status: Value) -> Result<(), Error> {
    let patch = json!({"metadata": {"resourceVersion": pod.meta.version.to_string()}, "status": status});
    match api
        .patch(pod.meta.key.path(&Resource::of::<v1::Pod>()).join("status"), Patch::StrategicMerge, &patch)
        .await
    {
        Err(error) if !error.is_missing_object() => Err(error),
        _ => Ok(()),
    }
}

/// The condition that announces the pod's deletion.
pub(crate) fn disruption(pod: &Pod, reason: &str, message: &str) -> Value {
    json!({
        "type": DISRUPTION_TARGET, "status": "True", "reason": reason, "message": message,
        "observedGeneration": pod.meta.generation, "lastTransitionTime": Timestamp::now(),
    })
}
