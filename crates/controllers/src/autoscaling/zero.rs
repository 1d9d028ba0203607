//! Tells a target that its autoscaler has scaled to zero from one that a user has, to pause it.

use jiff::Timestamp;

use super::view::{Metric, Spec, Status};
use crate::condition::{Condition, ConditionStatus};
use crate::features::{Features, Gate};

const SCALED_TO_ZERO: &str = "ScaledToZero";
/// The release that brought the condition. Before it, `minReplicas: 0` alone let an autoscaler leave zero.
const SINCE: u32 = 36;

/// The other kinds of metric are read from pods.
fn can_measure_without_pods(spec: &Spec) -> bool {
    spec.metrics.iter().any(|metric| matches!(metric, Metric::Object { .. } | Metric::External { .. }))
}

pub(super) fn is_recorded(status: &Status) -> bool {
    status.conditions.get(SCALED_TO_ZERO).is_some_and(|it| it.status == ConditionStatus::True)
}

/// Whether a target without replicas is to be left so.
pub(super) fn is_paused(spec: &Spec, status: &Status, features: Features) -> bool {
    if !features.is_since(SINCE) {
        return spec.min_replicas > 0;
    }
    let is_our_doing = features.has(Gate::ScaleToZero) && is_recorded(status);
    !is_our_doing || spec.min_replicas == 0 && !can_measure_without_pods(spec)
}

/// Notes that the target has, or is about to have, `replicas`.
pub(super) fn record(spec: &Spec, status: &mut Status, replicas: i64, features: Features, now: Timestamp) {
    if !features.is_since(SINCE) || !features.has(Gate::ScaleToZero) {
        return status.conditions.remove(SCALED_TO_ZERO);
    }
    let (holds, reason, message) = match replicas == 0 && can_measure_without_pods(spec) {
        true => (ConditionStatus::True, SCALED_TO_ZERO, "this autoscaler has chosen zero replicas"),
        false => (ConditionStatus::False, "NotScaledToZero", "this autoscaler left the target with replicas"),
    };
    status.conditions.set_in_place(Condition::new(SCALED_TO_ZERO, holds, reason, message, now));
}
