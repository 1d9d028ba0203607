//! Whether a Job has succeeded or failed. It is stored at once, and becomes final when the last pod has ended.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::policy::FailureAction;
use super::tally::Tally;
use super::view::{COMPLETE, FAILED, Job, is_dismissed};
use crate::workload::pod::{Phase, Pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum JobOutcome {
    Success,
    Failure,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub(super) outcome: JobOutcome,
    pub(super) reason: String,
    pub(super) message: String,
}

impl JobOutcome {
    /// The condition while pods remain, and the one after.
    pub(super) fn conditions(self) -> [&'static str; 2] {
        match self {
            Self::Success => ["SuccessCriteriaMet", COMPLETE],
            Self::Failure => ["FailureTarget", FAILED],
        }
    }

    fn because(self, reason: &str, message: impl Into<String>) -> Option<Verdict> {
        Some(Verdict { outcome: self, reason: reason.into(), message: message.into() })
    }
}

/// `deadline` is `None` while the clock is not running.
pub(super) fn verdict(
    job: &Job,
    pods: &[Arc<Pod>],
    tally: &Tally<'_>,
    deadline: Option<Timestamp>,
    now: Timestamp,
) -> Option<Verdict> {
    let stored = [JobOutcome::Success, JobOutcome::Failure].into_iter().find_map(|outcome| {
        job.status.holds(outcome.conditions()[0]).and_then(|it| outcome.because(&it.reason, &*it.message))
    });
    stored
        .or_else(|| failure(job, pods, tally, deadline.is_some_and(|it| it <= now)))
        .or_else(|| success(job, pods, tally))
}

pub(super) fn deadline(job: &Job, started: Timestamp) -> Option<Timestamp> {
    let seconds = job.spec.active_deadline_seconds.filter(|_| !job.spec.suspend)?;
    started.checked_add(SignedDuration::from_secs(seconds)).ok()
}

fn failure(job: &Job, pods: &[Arc<Pod>], tally: &Tally<'_>, is_late: bool) -> Option<Verdict> {
    let spec = &job.spec;
    let failed = pods.iter().filter(|pod| spec.has_failed(pod) && !is_dismissed(pod));
    let mut rulings = failed.filter_map(|pod| spec.pod_failure_policy.as_ref()?.judge(pod));
    let alive = pods.iter().filter(|pod| matches!(pod.phase, Phase::Pending | Phase::Running));
    let restarts: i64 = alive.map(|pod| i64::from(pod.restarts.total)).sum();
    let lost = tally.failed_indexes.count();
    if let Some((_, message)) = rulings.find(|(response, _)| *response == FailureAction::FailJob) {
        JobOutcome::Failure.because("PodFailurePolicy", message)
    } else if tally.failed > spec.backoff_limit
        || (spec.restarts_in_place() && restarts >= spec.backoff_limit.max(1))
    {
        JobOutcome::Failure.because("BackoffLimitExceeded", "Job has reached the specified backoff limit")
    } else if is_late {
        JobOutcome::Failure.because("DeadlineExceeded", "Job was active longer than specified deadline")
    } else if spec.max_failed_indexes.is_some_and(|most| lost > most) {
        let message = "Job has exceeded the specified maximal number of failed indexes";
        JobOutcome::Failure.because("MaxFailedIndexesExceeded", message)
    } else if lost > 0 && lost + tally.succeeded >= spec.completions.map_or(0, i64::from) {
        JobOutcome::Failure.because("FailedIndexes", "Job has failed indexes")
    } else {
        None
    }
}

fn success(job: &Job, pods: &[Arc<Pod>], tally: &Tally<'_>) -> Option<Verdict> {
    let completions = job.spec.completions;
    if let Some(place) = job.spec.success_policy.met_by(&tally.succeeded_indexes, completions.unwrap_or(0)) {
        return JobOutcome::Success.because("SuccessPolicy", format!("Matched rules at index {place}"));
    }
    // Without a number of completions, one success says that the work queue is empty.
    let is_done =
        tally.succeeded >= completions.map_or(1, i64::from) && !pods.iter().any(|pod| pod.is_active());
    JobOutcome::Success
        .because("CompletionsReached", "Reached expected number of succeeded pods")
        .filter(|_| is_done)
}
