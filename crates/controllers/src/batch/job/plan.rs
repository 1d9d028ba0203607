//! What to do about a Job, given its pods.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::backoff::{self, Streak};
use super::tally::{self, Running, Tally};
use super::verdict::{self, JobOutcome, Verdict};
use super::view::{Job, Status, end_of, is_terminating, is_tracked};
use crate::condition::{Condition, ConditionStatus};
use crate::features::{Features, Gate};
use crate::workload::bulk::BURST;
use crate::workload::pod::{Index, Phase, Pod};

pub(super) const SUSPENDED: &str = "Suspended";

/// The writes, in their order.
#[derive(Debug, Default)]
pub(super) struct Plan {
    /// With the index of each, in an Indexed Job.
    pub(super) create: Vec<Option<Index>>,
    /// Pods that are not needed. They lose their finalizer and are deleted, and count as nothing.
    pub(super) dismiss: Vec<Arc<Pod>>,
    pub(super) status: Status,
    /// Pods that lose their finalizer.
    pub(super) release: Vec<Arc<Pod>>,
    /// Running pods of a Job that has succeeded or failed.
    pub(super) stop: Vec<Arc<Pod>>,
    /// When the next of the pods is due that failures hold back.
    pub(super) backoff: Option<Timestamp>,
    pub(super) wake: Option<Timestamp>,
}

pub(super) fn plan(
    job: &Job,
    pods: &[Arc<Pod>],
    streak: &Streak,
    features: Features,
    now: Timestamp,
) -> Plan {
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
    let terminating = pods.iter().filter(|pod| is_terminating(pod)).count() as i64;
    let mut status = job.status.clone();
    (status.active, status.terminating) = (active.len() as i64, Some(terminating));
    status.ready = Some(active.iter().filter(|pod| pod.is_ready).count() as i64);

    // The time spent suspended does not count against the deadline.
    let is_resuming = !job.spec.suspend && job.status.holds(SUSPENDED).is_some();
    let started = status.start_time.as_ref().filter(|_| !is_resuming).map_or(now, |time| time.0);
    let (tally, deadline) = (Tally::new(job, pods), verdict::deadline(job, started));
    let verdict = verdict::verdict(job, pods, &tally, deadline, now);
    let is_managed = verdict.is_none() && !job.meta.is_deleting();
    // As under stock, a Job that is being deleted gets no write for this alone.
    let is_written = verdict.is_some() || status != job.status;
    if !job.spec.suspend && (is_managed || is_written && status.start_time.is_none()) {
        status.start_time = Some(Time(started));
    }
    let running = match &verdict {
        Some(Verdict { outcome: JobOutcome::Failure, .. }) => Running::Fail,
        _ if is_managed => Running::Stay,
        _ => Running::AreForgotten,
    };
    let mut plan = Plan { release: tally.record(&mut status, running), status, ..Plan::default() };
    if let Some(verdict) = verdict {
        plan.conclude(&verdict, active, terminating == 0 && !pods.iter().any(|pod| is_tracked(pod)), now);
    } else if is_managed {
        if job.spec.suspend {
            // The server lets a Job's template change only while it has no start time.
            if features.has(Gate::MutableSuspendedJobs) && job.status.holds(SUSPENDED).is_none() {
                plan.status.start_time = None;
            }
            plan.set(SUSPENDED, ConditionStatus::True, "JobSuspended", "Job suspended", now);
        } else if is_resuming {
            plan.set(SUSPENDED, ConditionStatus::False, "JobResumed", "Job resumed", now);
        }
        plan.staff(job, pods, active, &tally, streak, now);
        plan.wake = deadline.into_iter().chain(plan.backoff).min();
    }
    plan
}

impl Plan {
    fn set(&mut self, kind: &str, status: ConditionStatus, reason: &str, message: &str, now: Timestamp) {
        if self.status.conditions.get(kind).is_none_or(|old| old.status != status) {
            self.status.conditions.set_in_place(Condition::new(kind, status, reason, message, now).probed());
        }
    }

    fn conclude(&mut self, verdict: &Verdict, active: Vec<Arc<Pod>>, is_quiet: bool, now: Timestamp) {
        let [interim, last] = verdict.outcome.conditions();
        // The server may refuse the end of a Job that never started, and must not refuse the verdict with it.
        let may_end = self.status.start_time.is_some() || self.status.holds(interim).is_some();
        self.set(interim, ConditionStatus::True, &verdict.reason, &verdict.message, now);
        if may_end && is_quiet && active.is_empty() {
            self.set(last, ConditionStatus::True, &verdict.reason, &verdict.message, now);
            // The server refuses an end before the start, which another leader's clock may have set.
            let end = self.status.start_time.as_ref().map_or(now, |start| start.0.max(now));
            self.status.completion_time = (verdict.outcome == JobOutcome::Success).then_some(Time(end));
        }
        // One that was deleted while it is tracked would be taken for a failure.
        let released: HashSet<_> = self.release.iter().map(|pod| &pod.meta.uid).collect();
        self.stop =
            active.into_iter().filter(|pod| !is_tracked(pod) || released.contains(&pod.meta.uid)).collect();
    }

    /// Brings the number of running pods to what the Job needs.
    fn staff(
        &mut self,
        job: &Job,
        pods: &[Arc<Pod>],
        active: Vec<Arc<Pod>>,
        tally: &Tally<'_>,
        streak: &Streak,
        now: Timestamp,
    ) {
        let spec = &job.spec;
        let wanted = match spec.completions {
            _ if spec.suspend => 0,
            Some(completions) => (i64::from(completions) - tally.succeeded).min(spec.parallelism),
            // The others see for themselves that the queue is empty.
            None if tally.succeeded > 0 => active.len() as i64,
            None => spec.parallelism,
        };
        let wanted = usize::try_from(wanted).unwrap_or(0);
        self.dismiss = surplus(job, active, wanted);
        if !self.dismiss.is_empty() {
            return;
        }
        let holders = || {
            pods.iter().filter(|pod| pod.is_active() || (spec.awaits_termination() && is_terminating(pod)))
        };
        let missing = wanted.saturating_sub(holders().count()).min(BURST);
        let pause = streak.pause(now).filter(|_| missing > 0 && spec.backoff_limit_per_index.is_none());
        if pause.is_some() {
            self.backoff = pause;
        } else if spec.is_indexed() {
            let taken = tally.succeeded_indexes.union(&tally.failed_indexes);
            let taken = taken.with(holders().filter_map(|pod| spec.index_of(pod)));
            for number in taken.gaps(spec.completions.unwrap_or(0)).take(missing) {
                self.start(job, number, tally.predecessors.get(&number).map(|pod| &***pod), now);
            }
        } else {
            self.create = vec![None; missing];
        }
    }

    fn start(&mut self, job: &Job, number: u32, predecessor: Option<&Pod>, now: Timestamp) {
        let first = Index { number, failures: 0, ignored_failures: 0 };
        let index = predecessor.and_then(|pod| tally::successor(job, pod)).unwrap_or(first);
        let tries = index.failures.saturating_add(index.ignored_failures);
        match predecessor.and_then(|pod| backoff::pause(tries, end_of(pod), now)) {
            Some(until) => self.backoff = self.backoff.into_iter().chain([until]).min(),
            None => self.create.push(Some(index)),
        }
    }
}

/// The pods without an index of their own, and then as many of the least advanced as are too many.
fn surplus(job: &Job, mut active: Vec<Arc<Pod>>, wanted: usize) -> Vec<Arc<Pod>> {
    // The most valuable first. One without a finalizer was already on its way out.
    active.sort_by_cached_key(|pod| {
        Reverse((
            is_tracked(pod),
            !pod.node.is_empty(),
            pod.phase != Phase::Pending,
            pod.phase == Phase::Running,
            pod.is_ready,
            Reverse(pod.ready_changed.filter(|_| pod.is_ready)),
            Reverse(pod.restarts),
            Reverse(pod.meta.created),
            pod.meta.key.name.clone(),
        ))
    });
    let mut seen = HashSet::new();
    let has_place =
        |pod: &Arc<Pod>| !job.spec.is_indexed() || job.spec.index_of(pod).is_some_and(|it| seen.insert(it));
    let (mut placed, mut surplus): (Vec<_>, Vec<_>) = active.into_iter().partition(has_place);
    surplus.extend(placed.drain(wanted.min(placed.len())..).rev());
    surplus.truncate(BURST);
    surplus
}
