//! A Job.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::Text;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::policy::{FailurePolicy, SuccessPolicy};
use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::object::{Object, Selects, or};
use crate::workload::pod::{Phase, Pod};
use crate::workload::selector::Selector;

/// It keeps a pod until its end is in its Job's status.
pub(crate) const TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub(super) const COMPLETE: &str = "Complete";
pub(super) const FAILED: &str = "Failed";

pub(crate) type Job = Object<Spec, Status, Annotations>;

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Annotations {
    #[serde(rename = "batch.kubernetes.io/cronjob-scheduled-timestamp")]
    pub(crate) slot: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) ttl_seconds_after_finished: Option<i64>,
    #[serde(default = "or::<1>")]
    pub(super) parallelism: i64,
    pub(super) completions: Option<u32>,
    pub(super) completion_mode: Mode,
    pub(super) active_deadline_seconds: Option<i64>,
    /// Without one, no number of failures fails the Job.
    #[serde(default = "or::<{ i32::MAX as i64 }>")]
    pub(super) backoff_limit: i64,
    pub(super) backoff_limit_per_index: Option<u32>,
    pub(super) max_failed_indexes: Option<i64>,
    pub(super) pod_failure_policy: Option<FailurePolicy>,
    pub(super) pod_replacement_policy: Option<Replacement>,
    pub(super) success_policy: SuccessPolicy,
    pub(super) suspend: bool,
    managed_by: Option<String>,
    template: TemplateHead,
    selector: Selector,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Mode {
    #[default]
    NonIndexed,
    Indexed,
    /// The Job is left alone.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Replacement {
    TerminatingOrFailed,
    /// Also any policy that we do not know, since it never runs a pod beside its replacement.
    #[serde(other)]
    Failed,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct TemplateHead {
    spec: PodHead,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodHead {
    restart_policy: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) start_time: Option<Time>,
    pub(crate) completion_time: Option<Time>,
    pub(super) conditions: Conditions,
    pub(super) active: i64,
    pub(super) ready: Option<i64>,
    pub(super) terminating: Option<i64>,
    pub(super) succeeded: i64,
    pub(super) failed: i64,
    pub(super) completed_indexes: String,
    pub(super) failed_indexes: Option<String>,
    #[serde(rename = "uncountedTerminatedPods")]
    pub(super) uncounted: Option<Uncounted>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

/// The UIDs of pods that have ended, and whose finalizer may still be there.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Uncounted {
    pub(super) succeeded: Vec<Text>,
    pub(super) failed: Vec<Text>,
}

impl Selects for Spec {
    fn selector(&self) -> &Selector {
        &self.selector
    }
}

impl Spec {
    /// The other controller that the Job asks for, if any.
    pub(super) fn external_manager(&self) -> Option<&str> {
        self.managed_by.as_deref().filter(|name| *name != "kubernetes.io/job-controller")
    }

    pub(super) fn is_indexed(&self) -> bool {
        self.completion_mode == Mode::Indexed
    }

    pub(super) fn restarts_in_place(&self) -> bool {
        self.template.spec.restart_policy == "OnFailure"
    }

    /// Whether a terminating pod keeps its place until it has ended.
    pub(super) fn awaits_termination(&self) -> bool {
        self.pod_replacement_policy == Some(Replacement::Failed) || self.pod_failure_policy.is_some()
    }

    pub(super) fn has_failed(&self, pod: &Pod) -> bool {
        pod.phase == Phase::Failed || (is_terminating(pod) && !self.awaits_termination())
    }

    /// The pod's index, if it is one that the Job has.
    pub(super) fn index_of(&self, pod: &Pod) -> Option<u32> {
        pod.rare().index.map(|index| index.number).filter(|number| Some(*number) < self.completions)
    }
}

impl Status {
    pub(super) fn holds(&self, kind: &str) -> Option<&Condition> {
        self.conditions.get(kind).filter(|condition| condition.status == ConditionStatus::True)
    }

    /// `Complete` or `Failed`, once the Job is one of them.
    pub(crate) fn ending(&self) -> Option<&Condition> {
        self.holds(COMPLETE).or_else(|| self.holds(FAILED))
    }

    pub(super) fn failures(&self) -> i64 {
        self.failed + self.uncounted.as_ref().map_or(0, |it| it.failed.len() as i64)
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.holds(COMPLETE).is_some()
    }
}

pub(super) fn is_tracked(pod: &Pod) -> bool {
    pod.meta.has_finalizer(TRACKING)
}

pub(super) fn is_terminating(pod: &Pod) -> bool {
    pod.meta.is_deleting() && !pod.has_ended()
}

/// When a pod ended, by the best witness that there is.
pub(super) fn end_of(pod: &Pod) -> Timestamp {
    let unready = pod.ready_changed.filter(|_| !pod.is_ready);
    pod.rare().finished.or(unready).or(pod.rare().deletion_asked).unwrap_or(pod.meta.created)
}

/// We let it go and deleted it ourselves. That is no failure, whatever its kubelet then reports.
pub(super) fn is_dismissed(pod: &Pod) -> bool {
    pod.meta.is_deleting() && !is_tracked(pod)
}
