//! A Deployment.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::apps::replicaset::Annotations;
use crate::condition::Conditions;
use crate::object::{Object, Selects, or};
use crate::workload::int_or_percent::IntOrPercent;
use crate::workload::selector::Selector;

/// What the API uses for "no limit" and "no deadline".
pub(super) const UNLIMITED: i64 = i32::MAX as i64;

pub(crate) type Deployment = Object<Spec, Status, Annotations>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    #[serde(default = "or::<1>")]
    pub(crate) replicas: i64,
    pub(super) min_ready_seconds: i64,
    pub(super) paused: bool,
    revision_history_limit: Option<i64>,
    progress_deadline_seconds: Option<i64>,
    selector: Selector,
    strategy: Strategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: StrategyType,
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
enum StrategyType {
    #[default]
    RollingUpdate,
    Recreate,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: IntOrPercent,
    max_unavailable: IntOrPercent,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(super) observed_generation: i64,
    pub(super) replicas: i64,
    pub(super) updated_replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) unavailable_replicas: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) terminating_replicas: Option<i64>,
    pub(super) collision_count: Option<i32>,
    pub(super) conditions: Conditions,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

impl Spec {
    pub(super) fn is_rolling(&self) -> bool {
        self.strategy.r#type == StrategyType::RollingUpdate
    }

    pub(super) fn has_known_strategy(&self) -> bool {
        self.strategy.r#type != StrategyType::Unknown
    }

    pub(super) fn history_limit(&self) -> Option<usize> {
        self.revision_history_limit.filter(|limit| *limit < UNLIMITED)?.try_into().ok()
    }

    pub(super) fn progress_deadline(&self) -> Option<jiff::SignedDuration> {
        self.progress_deadline_seconds
            .filter(|seconds| *seconds < UNLIMITED)
            .map(jiff::SignedDuration::from_secs)
    }

    /// The most pods that may exist during a rollout.
    pub(super) fn max_replicas(&self) -> i64 {
        (self.replicas + self.surge()).min(UNLIMITED)
    }

    /// The fewest pods that must stay available during a rollout.
    pub(super) fn min_available(&self) -> i64 {
        if !self.is_rolling() {
            return self.replicas;
        }
        let unavailable = self.strategy.rolling_update.max_unavailable.rounded_down(self.replicas);
        // If both round to zero, the rollout could never take a step.
        (self.replicas - unavailable.max(i64::from(self.surge() == 0))).max(0)
    }

    fn surge(&self) -> i64 {
        if self.is_rolling() { self.strategy.rolling_update.max_surge.rounded_up(self.replicas) } else { 0 }
    }
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}
