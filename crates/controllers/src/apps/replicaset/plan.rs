//! What to do about a ReplicaSet, given its pods.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::Text;

use super::view::{ReplicaSet, Status};
use crate::workload::bulk::BURST;
use crate::workload::pod::{Phase, Pod};

/// This many pods that fail in a row start the backoff.
const FAILURES_TOLERATED: u32 = 3;
/// Older failures say nothing about the next pod.
const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(10);
/// A pod that is ready, or has lived this long, shows that pods no longer fail at once.
const SURVIVAL: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BACKOFF_POWER: u32 = 4;

#[derive(Debug)]
pub(super) enum Step {
    Rest,
    Create(usize),
    Delete(Vec<Arc<Pod>>),
    /// Pods are missing, but the last ones failed as soon as they were made.
    BackOff {
        failures: u32,
    },
}

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) step: Step,
    /// With the conditions as they were, since those depend on how the step goes.
    pub(super) status: Status,
    /// When time alone will change the plan.
    pub(super) wake: Option<Duration>,
}

/// `pods` are the set's own, in any state. `related_pods` gives the pods of every set that shares its controller.
/// `doomed` are the UIDs of those that an earlier delete may have taken already.
pub(super) fn plan(
    set: &ReplicaSet,
    pods: &[Arc<Pod>],
    related_pods: impl FnOnce() -> Vec<Arc<Pod>>,
    doomed: &[Text],
    counts_terminating: bool,
    now: Timestamp,
) -> Plan {
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
    let min_ready = SignedDuration::from_secs(set.spec.min_ready_seconds);
    let available_at = || active.iter().filter_map(|pod| pod.available_at(min_ready));
    let count = |test: &dyn Fn(&Pod) -> bool| active.iter().filter(|pod| test(pod)).count() as i64;
    let status = Status {
        observed_generation: set.meta.generation,
        replicas: active.len() as i64,
        fully_labeled_replicas: count(&|pod| pod.meta.labels.includes(set.template_labels())),
        ready_replicas: count(&|pod| pod.is_ready),
        available_replicas: available_at().filter(|time| *time <= now).count() as i64,
        terminating_replicas: counts_terminating
            .then(|| pods.iter().filter(|pod| pod.meta.is_deleting() && !pod.has_ended()).count() as i64),
        ..set.status.clone()
    };
    let mut wake = available_at().filter(|time| *time > now).min();

    let wanted = usize::try_from(set.spec.replicas).unwrap_or(0);
    let step = if set.meta.is_deleting() || active.len() == wanted {
        Step::Rest
    } else if active.len() > wanted {
        let surplus = (active.len() - wanted).min(BURST);
        Step::Delete(most_dispensable(active, &related_pods(), doomed, surplus, now))
    } else {
        match backoff(pods, now) {
            None => Step::Create((wanted - active.len()).min(BURST)),
            // One pod finds out whether the fault has passed.
            Some((_, until)) if until <= now => Step::Create(1),
            Some((failures, until)) => {
                wake = wake.into_iter().chain([until.min(now + SURVIVAL)]).min();
                Step::BackOff { failures }
            }
        }
    };
    Plan { step, status, wake: wake.map(|time| time.duration_since(now).unsigned_abs()) }
}

/// How many pods have failed in a row, and when the next may be made. It is read off the failed pods
/// themselves, so it holds across a change of leader.
fn backoff(pods: &[Arc<Pod>], now: Timestamp) -> Option<(u32, Timestamp)> {
    let age = |pod: &Pod| now.duration_since(pod.meta.created);
    let survivors = pods.iter().filter(|pod| pod.is_active() && (pod.is_ready || age(pod) >= SURVIVAL));
    let last_survivor = survivors.map(|pod| pod.meta.created).max();
    // A pod that served and was then evicted stopped being ready well after it was made.
    let has_served = |pod: &Pod| {
        pod.is_ready
            || pod.ready_changed.is_some_and(|time| time.duration_since(pod.meta.created) >= SURVIVAL)
    };
    let failed = pods.iter().filter(|pod| {
        pod.phase == Phase::Failed && !has_served(pod) && Some(pod.meta.created) > last_survivor
    });
    // The lower bound keeps a server whose clock is far ahead of ours from holding pods back until we get there.
    let failures = failed.filter(|pod| (-SURVIVAL..FAILURE_MEMORY).contains(&age(pod))).count() as u32;
    let power = failures.checked_sub(FAILURES_TOLERATED)?.min(LONGEST_BACKOFF_POWER);
    let newest = pods.iter().map(|pod| pod.meta.created).max()?;
    Some((failures, newest.checked_add(SignedDuration::from_secs(1 << power)).ok()?))
}

fn most_dispensable(
    mut pods: Vec<Arc<Pod>>,
    related_pods: &[Arc<Pod>],
    doomed: &[Text],
    count: usize,
    now: Timestamp,
) -> Vec<Arc<Pod>> {
    let mut crowding = HashMap::<&str, usize>::new();
    related_pods
        .iter()
        .filter(|pod| pod.is_active())
        .for_each(|pod| *crowding.entry(&pod.node).or_default() += 1);
    // Ages count by their order of magnitude, and the UID then picks at random. Always taking the very
    // newest would undo each rebalancing across zones.
    let magnitude = |time: Timestamp| now.duration_since(time).as_nanos().checked_ilog2();
    pods.sort_by_cached_key(|pod| {
        (
            !doomed.contains(&pod.meta.uid),
            !pod.node.is_empty(),
            pod.phase != Phase::Pending,
            pod.phase == Phase::Running,
            pod.is_ready,
            pod.deletion_cost,
            Reverse(crowding.get(&*pod.node).copied()),
            pod.ready_changed.filter(|_| pod.is_ready).and_then(magnitude),
            Reverse(pod.restarts),
            magnitude(pod.meta.created),
            pod.meta.uid.clone(),
        )
    });
    pods.truncate(count);
    pods
}

/// How much older than the youngest ready pod each ready one in `taken` is.
pub(super) fn age_ratios(taken: &[Arc<Pod>], all: &[Arc<Pod>], now: Timestamp) -> impl Iterator<Item = f64> {
    let age = move |pod: &Arc<Pod>| pod.is_ready.then(|| now.duration_since(pod.meta.created).as_secs_f64());
    let youngest = all.iter().filter(|pod| pod.is_active()).filter_map(age).reduce(f64::min);
    taken.iter().filter_map(move |pod| Some(age(pod)? / youngest.filter(|age| *age > 0.)?))
}
