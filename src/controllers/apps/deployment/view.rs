//! A Deployment.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::cache::{Meta, Term, View, WireMeta};
use crate::controllers::apps::replicaset::Annotations;
use crate::controllers::condition::Conditions;
use crate::controllers::raw::Raw;
use crate::controllers::workload::ownership::{self, Selecting};
use crate::controllers::workload::selector::Selector;

/// What the API uses for "no limit" and "no deadline".
const UNLIMITED: i64 = i32::MAX as i64;

#[derive(Debug)]
pub(super) struct Deployment {
    pub(super) meta: Meta,
    /// Less `last-applied-configuration`, which is large and is never copied.
    pub(super) annotations: Annotations,
    pub(super) spec: Spec,
    pub(super) status: Status,
    pub(super) raw: Raw,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) replicas: i64,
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

/// A strategy that we do not know fails to decode, and the Deployment is left alone.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
enum StrategyType {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_surge: IntOrString,
    max_unavailable: IntOrString,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) observed_generation: i64,
    pub(super) replicas: i64,
    pub(super) updated_replicas: i64,
    pub(super) ready_replicas: i64,
    pub(super) available_replicas: i64,
    pub(super) unavailable_replicas: i64,
    pub(super) collision_count: Option<i32>,
    pub(super) conditions: Conditions,
    #[serde(flatten)]
    pub(super) unknown: Map<String, Value>,
}

impl Spec {
    pub(super) fn is_rolling(&self) -> bool {
        self.strategy.r#type == StrategyType::RollingUpdate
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
        let unavailable = self.hundredths(&self.strategy.rolling_update.max_unavailable) / 100;
        // If both round to zero, the rollout could never take a step.
        (self.replicas - unavailable.max(i64::from(self.surge() == 0))).max(0)
    }

    fn surge(&self) -> i64 {
        if self.is_rolling() {
            self.hundredths(&self.strategy.rolling_update.max_surge).saturating_add(99) / 100
        } else {
            0
        }
    }

    /// A number or a percentage of the replicas, in hundredths of a pod.
    fn hundredths(&self, amount: &IntOrString) -> i64 {
        match amount {
            IntOrString::Int(pods) => i64::from(*pods) * 100,
            IntOrString::String(share) => {
                share.trim_end_matches('%').parse().unwrap_or(0i64).saturating_mul(self.replicas)
            }
        }
    }
}

impl View for Deployment {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: WireMeta<Annotations>,
            spec: Spec,
            status: Status,
        }
        let Wire { metadata, spec, status } = serde_json::from_slice(json)?;
        let (meta, mut annotations) = metadata.split();
        annotations.remove(super::revision::LAST_APPLIED);
        Ok(Self { meta, annotations, spec, status, raw: Raw::new(json)? })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn terms<'a>(&'a self, emit: &mut dyn FnMut(Term<'a>)) {
        emit(ownership::selecting_term(self));
    }
}

impl Selecting for Deployment {
    fn selector(&self) -> &Selector {
        &self.spec.selector
    }
}
