//! How many of a budget's pods may be evicted.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::view::{DisruptionBudget, Status};
use crate::condition::{Condition, ConditionStatus};
use crate::workload::pod::Pod;

pub(super) const ALLOWED: &str = "DisruptionAllowed";
pub(super) const SYNC_FAILED: &str = "SyncFailed";
/// How long a pod may stay after its disruption was announced, before that is taken to have been abandoned.
const DELETION_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) status: Status,
    /// Pods whose eviction was granted and never carried out.
    pub(super) spared: Vec<Arc<Pod>>,
    pub(super) wake: Option<Timestamp>,
}

/// `owners_want` matters only to a budget that goes by owners.
pub(super) fn plan(budget: &DisruptionBudget, pods: &[Arc<Pod>], owners_want: i64, now: Timestamp) -> Plan {
    let spec = &budget.spec;
    let (expected_pods, desired_healthy) = match (&spec.max_unavailable, &spec.min_available) {
        (Some(most), _) => (owners_want, (owners_want - most.rounded_up(owners_want)).max(0)),
        (None, Some(least)) if spec.goes_by_owners() => (owners_want, least.rounded_up(owners_want)),
        (None, Some(least)) => (pods.len() as i64, least.rounded_up(0)),
        (None, None) => (0, 0),
    };
    let mut plan = Plan { status: budget.status.clone(), spared: Vec::new(), wake: None };
    let (granted, status) = (std::mem::take(&mut plan.status.disrupted_pods), &mut plan.status);
    status.current_healthy = 0;
    for pod in pods.iter().filter(|pod| !pod.meta.is_deleting()) {
        let name = &pod.meta.key.name;
        match granted.get(name).map(|time| (time, timeout(time.0))) {
            // Our cache does not show its deletion yet.
            Some((time, due)) if due > now => {
                status.disrupted_pods.insert(name.clone(), time.clone());
                plan.wake = plan.wake.into_iter().chain([due]).min();
            }
            lapsed => {
                plan.spared.extend(lapsed.map(|_| pod.clone()));
                status.current_healthy += i64::from(pod.is_ready);
            }
        }
    }
    status.observed_generation = budget.meta.generation;
    (status.expected_pods, status.desired_healthy) = (expected_pods, desired_healthy);
    // With nothing expected, the first pods to appear must not find a budget that is open.
    status.disruptions_allowed =
        if expected_pods > 0 { (status.current_healthy - desired_healthy).max(0) } else { 0 };
    match status.disruptions_allowed {
        0 => conclude(status, ConditionStatus::False, "InsufficientPods", "", now),
        _ => conclude(status, ConditionStatus::True, "SufficientPods", "", now),
    }
    plan
}

/// The status of a budget that cannot be worked out: it allows nothing.
pub(super) fn closed(budget: &DisruptionBudget, why: &str, now: Timestamp) -> Status {
    let mut status = budget.status.clone();
    status.disruptions_allowed = 0;
    conclude(&mut status, ConditionStatus::False, SYNC_FAILED, why, now);
    status
}

fn conclude(
    status: &mut Status,
    condition_status: ConditionStatus,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let mut new = Condition::new(ALLOWED, condition_status, reason, message, now);
    new.observed_generation = Some(status.observed_generation).filter(|generation| *generation > 0);
    // Managers word a failure differently, and name any one of its pods.
    if let Some(old) = status.conditions.get(&new.kind).filter(|old| old.reason == reason) {
        new.message.clone_from(&old.message);
    }
    status.conditions.set_in_place(new);
}

/// When a pod's `DisruptionTarget` condition will have outlived whatever set it.
pub(super) fn stale_at(pod: &Pod) -> Option<Timestamp> {
    pod.rare().targeted.filter(|_| pod.is_active()).map(timeout)
}

fn timeout(announced: Timestamp) -> Timestamp {
    announced.checked_add(DELETION_TIMEOUT).unwrap_or(Timestamp::MAX)
}
