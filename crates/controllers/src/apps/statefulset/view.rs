//! A StatefulSet, and the names that follow from it.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::object::{Object, Selects, or};
use crate::workload::int_or_percent::IntOrPercent;
use crate::workload::selector::Selector;

pub(super) const NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub(super) const INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";

pub(crate) type StatefulSet = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    #[serde(default = "or::<1>")]
    pub(crate) replicas: i64,
    pub(super) min_ready_seconds: i64,
    #[serde(default = "or::<10>")]
    pub(super) revision_history_limit: i64,
    pub(super) service_name: String,
    pub(super) pod_management_policy: Management,
    pub(super) update_strategy: Strategy,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub(super) retention: Retention,
    #[serde(rename = "volumeClaimTemplates")]
    pub(super) claims: Vec<ClaimTemplate>,
    ordinals: Ordinals,
    selector: Selector,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Management {
    Parallel,
    /// Also any policy that we do not know, since it is the more careful.
    #[default]
    #[serde(other)]
    OrderedReady,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    pub(super) r#type: StrategyType,
    pub(super) rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum StrategyType {
    #[default]
    RollingUpdate,
    OnDelete,
    /// Such as `Recreate`. Nothing is rolled out, and a missing pod comes back as it was.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    pub(super) partition: i64,
    max_unavailable: IntOrPercent,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Retention {
    pub(super) when_deleted: RetentionPolicy,
    pub(super) when_scaled: RetentionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum RetentionPolicy {
    Delete,
    /// Also any policy that we do not know.
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaimTemplate {
    pub(super) metadata: Named,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    pub(super) name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(super) observed_generation: i64,
    pub(crate) replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) current_replicas: i64,
    pub(super) updated_replicas: i64,
    pub(super) current_revision: String,
    pub(super) update_revision: String,
    pub(super) collision_count: Option<i32>,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl StatefulSet {
    pub(super) fn ordinals(&self) -> Range<i64> {
        // A pod with a larger ordinal would not be recognised as ours.
        let end = (self.spec.ordinals.start + self.spec.replicas).min(i64::from(i32::MAX) + 1);
        self.spec.ordinals.start..end
    }

    /// At least 1, or a rollout could never take a step.
    pub(super) fn max_unavailable(&self) -> i64 {
        let rolling = self.spec.update_strategy.rolling_update.as_ref();
        rolling.map_or(1, |it| it.max_unavailable.rounded_down(self.spec.replicas)).max(1)
    }

    pub(super) fn pod_name(&self, ordinal: i64) -> String {
        format!("{}-{ordinal}", self.meta.key.name)
    }

    /// `None` for a pod that cannot be this set's.
    pub(super) fn ordinal_of(&self, pod: &str) -> Option<i64> {
        split_name(pod).filter(|(set, _)| **set == *self.meta.key.name).map(|(_, ordinal)| ordinal)
    }

    /// `None` for a claim that is not of this set's templates.
    pub(super) fn ordinal_of_claim(&self, claim: &str) -> Option<i64> {
        let (_, ordinal) = split_name(claim)?;
        self.spec.claims.iter().any(|it| it.claim_name(&self.pod_name(ordinal)) == claim).then_some(ordinal)
    }
}

impl ClaimTemplate {
    pub(super) fn claim_name(&self, pod: &str) -> String {
        format!("{}-{pod}", self.metadata.name)
    }
}

/// `web-3` is `web` and 3. `web-03` is nobody's, or it would share an ordinal. So is a name that ends in a date.
pub(super) fn split_name(pod: &str) -> Option<(&str, i64)> {
    let (set, digits) = pod.rsplit_once('-')?;
    Some((set, digits.parse().ok().filter(|ordinal: &i32| ordinal.to_string() == digits)?.into()))
}
