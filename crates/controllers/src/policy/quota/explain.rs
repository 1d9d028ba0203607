//! Which quota has no room for a pod.

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use regent_runtime::view::Metadata;

use super::usage::Measure;
use super::view::Quota;
use crate::why::{Finding, Found, Narrow, Reader, Reason, Subject};
use crate::workload::pod::Pod;
use crate::workload::quantity::Sum;

/// Admission goes by a quota's status, and so does this. Only a pod that `is_as_written` is faulted for what it omits.
pub(crate) async fn without_room_for(
    reader: &Reader,
    namespace: &str,
    pod: &Pod,
    is_as_written: bool,
) -> Found<Option<Finding>> {
    let quotas =
        reader.list::<ResourceQuota, Quota>(namespace, Narrow::All, |it| it.spec.covers_pod(pod)).await?;
    if quotas.is_empty() {
        return Ok(None);
    }
    // Its defaults only add to what the pod asks for, but may move it to another scope.
    let has_defaults =
        !reader.list::<LimitRange, Metadata>(namespace, Narrow::All, |_| true).await?.is_empty();
    for quota in quotas.iter().filter(|it| !has_defaults || it.spec.is_unscoped()) {
        let subject = Subject::of::<ResourceQuota>(&quota.meta.key);
        for (name, hard) in &quota.status.hard {
            let (Some(measure), Some(limit), Some(used)) =
                (Measure::of(name, reader.features), Sum::parse(hard), quota.status.used.get(name))
            else {
                continue;
            };
            let needed = measure.of_pod(pod, reader.features, reader.now);
            let spelt =
                |sum: &Sum| if sum.is_binary { sum.millis.in_binary_units() } else { sum.millis.to_string() };
            if needed.millis.0 > 0 && (*used + needed).millis.0 > limit.millis.0 {
                let message = format!(
                    "has no room: {} of {hard} {name} are used, and a pod needs {}",
                    spelt(used),
                    spelt(&needed)
                );
                let advice = format!("raise it with {}, or free some of it", subject.kubectl("edit", &[]));
                return Ok(Some(subject.has(Reason::Quota, message).advice(advice)));
            }
            if is_as_written
                && !has_defaults
                && matches!(measure, Measure::Compute(bound, resource @ ("cpu" | "memory")) if pod.shape.omits(bound, resource))
            {
                let message =
                    format!("limits {name}, and so refuses a pod that does not set that in every container");
                return Ok(Some(subject.has(Reason::Quota, message).advice(
                    "set it in the pod template, or give the Namespace a LimitRange with a default",
                )));
            }
        }
    }
    Ok(None)
}
