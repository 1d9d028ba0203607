//! A PodDisruptionBudget.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::Text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::condition::Conditions;
use crate::object::{Object, Selects};
use crate::workload::int_or_percent::IntOrPercent;
use crate::workload::selector::Selector;

pub(super) type DisruptionBudget = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_available: Option<IntOrPercent>,
    pub(super) max_unavailable: Option<IntOrPercent>,
    /// Only the API server acts on it.
    pub(super) unhealthy_pod_eviction_policy: String,
    #[serde(deserialize_with = "Selector::everything_if_empty")]
    selector: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) expected_pods: i64,
    pub(super) desired_healthy: i64,
    pub(super) current_healthy: i64,
    pub(super) disruptions_allowed: i64,
    /// The API server notes here each eviction that it has granted.
    pub(super) disrupted_pods: BTreeMap<Text, Time>,
    pub(super) conditions: Conditions,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl Spec {
    /// Whether it is a share of what the pods' owners ask for, and so does not shrink as pods disappear.
    pub(super) fn goes_by_owners(&self) -> bool {
        self.max_unavailable.is_some() || self.min_available.as_ref().is_some_and(IntOrPercent::is_percentage)
    }
}
