//! A PodDisruptionBudget.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::Text;
use crate::controllers::condition::Conditions;
use crate::controllers::object::{Object, Selects};
use crate::controllers::workload::amount::Amount;
use crate::controllers::workload::selector::Selector;

pub(super) type Budget = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) min_available: Option<Amount>,
    pub(super) max_unavailable: Option<Amount>,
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
        self.max_unavailable.is_some() || self.min_available.as_ref().is_some_and(Amount::is_percentage)
    }
}
