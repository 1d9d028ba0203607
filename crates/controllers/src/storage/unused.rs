//! Records on a bound claim since when no pod has used it, in the condition `Unused`.

use jiff::Timestamp;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::View;
use regent_runtime::{Cache, Key};
use serde::Deserialize;

use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::workload::claim::{Phase, VolumeClaim};
use crate::workload::pod::Pod;
use crate::{confirm, index};

const UNUSED: &str = "Unused";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

pub(super) fn concerns(claim: &VolumeClaim) -> bool {
    claim.status.phase == Phase::Bound && !claim.meta.is_deleting()
}

/// Unlike for a deletion, a pod that is not scheduled yet counts, and one that has ended does not.
fn uses(pod: &Pod, claim: &VolumeClaim) -> bool {
    !pod.has_ended() && !pod.rare().has_stopped && claim.is_mounted_by(pod)
}

pub(super) async fn record(
    api: &Api,
    (claims, claim): (&Resource, &VolumeClaim),
    pods: &Cache<Pod>,
) -> Result<(), Error> {
    let key @ Key { namespace, name } = &claim.meta.key;
    let is_used = pods.find([index::referring(namespace, name)]).iter().any(|pod| uses(pod, claim));
    let (status, reason, message) = match is_used {
        true => (ConditionStatus::False, "PodUsingPVC", "A pod uses this claim"),
        false => (ConditionStatus::True, "NoPodsUsingPVC", "No pod uses this claim"),
    };
    let mut conditions = claim.raw.read::<Wire>()?.status.conditions;
    if conditions.get(UNUSED).is_some_and(|stored| stored.status == status) {
        return Ok(());
    }
    if !is_used {
        // People delete claims by this condition.
        let is_user = |json: &str| Ok(uses(&Pod::decode(json.as_bytes())?, claim));
        let has_user = api.any(pods.resource().collection(namespace), is_user).await?;
        confirm::require(!has_user, pods.resource(), key)?;
    }
    conditions.set_in_place(Condition::new(UNUSED, status, reason, message, Timestamp::now()));
    let conditions = serde_json::to_value(conditions)?;
    claim
        .raw
        .change(api, key.path(claims).join("status"), |claim| claim["status"]["conditions"] = conditions)
        .await
}
