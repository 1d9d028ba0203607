//! A Deployment's counts and conditions. `kubectl rollout status` and many tools read these very words.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::revision::Revisions;
use super::view::{Deployment, Spec, Status, UNLIMITED};
use crate::apps::replicaset::REPLICA_FAILURE;
use crate::condition::{Condition, ConditionStatus};
use crate::features::{Features, Gate};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";

/// The reasons of the `Progressing` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Created,
    CreateFailed,
    Found,
    Advanced,
    Complete,
    TimedOut,
    Paused,
    Resumed,
}

impl Progress {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Created => "NewReplicaSetCreated",
            Self::CreateFailed => "ReplicaSetCreateError",
            Self::Found => "FoundNewReplicaSet",
            Self::Advanced => "ReplicaSetUpdated",
            Self::Complete => "NewReplicaSetAvailable",
            Self::TimedOut => "ProgressDeadlineExceeded",
            Self::Paused => "DeploymentPaused",
            Self::Resumed => "DeploymentResumed",
        }
    }

    fn condition_status(self) -> ConditionStatus {
        match self {
            Self::Created | Self::Found | Self::Advanced | Self::Complete => ConditionStatus::True,
            Self::CreateFailed | Self::TimedOut => ConditionStatus::False,
            Self::Paused | Self::Resumed => ConditionStatus::Unknown,
        }
    }
}

fn condition(
    kind: &str,
    condition_status: ConditionStatus,
    reason: &str,
    message: impl Into<String>,
    now: Timestamp,
) -> Condition {
    let mut condition = Condition::new(kind, condition_status, reason, message, now);
    condition.last_update_time = Some(Time(now));
    condition
}

impl Status {
    pub(super) fn has_progress(&self) -> bool {
        self.conditions.get(PROGRESSING).is_some()
    }

    pub(super) fn progress(&self) -> Option<&Condition> {
        self.conditions.get(PROGRESSING)
    }

    pub(super) fn is(&self, progress: Progress) -> bool {
        self.conditions.get(PROGRESSING).is_some_and(|condition| condition.reason == progress.reason())
    }

    /// Whether it says that the rollout of this very ReplicaSet is complete.
    pub(super) fn has_finished(&self, set: &str) -> bool {
        let names_it = |condition: &Condition| condition.message.contains(&format!("{set:?}"));
        self.is(Progress::Complete) && self.conditions.get(PROGRESSING).is_some_and(names_it)
    }

    /// Progress is reported only if there is a deadline for it.
    pub(super) fn report(
        &mut self,
        spec: &Spec,
        progress: Progress,
        message: impl Into<String>,
        now: Timestamp,
    ) {
        let new = condition(PROGRESSING, progress.condition_status(), progress.reason(), message, now);
        match progress {
            _ if spec.progress_deadline().is_none() => {}
            // These restart the deadline even if the reason is the same as before.
            Progress::Advanced | Progress::Created => self.conditions.renew(new),
            _ => self.conditions.set(new),
        }
    }

    /// Time spent paused does not count against the deadline.
    pub(super) fn note_pause(&mut self, spec: &Spec, now: Timestamp) {
        if spec.paused && !self.is(Progress::TimedOut) {
            self.report(spec, Progress::Paused, "Deployment is paused", now);
        } else if self.is(Progress::Paused) {
            self.report(spec, Progress::Resumed, "Deployment is resumed", now);
        }
    }

    pub(super) fn count(
        &mut self,
        deployment: &Deployment,
        revisions: &Revisions,
        planned: i64,
        features: Features,
        now: Timestamp,
    ) {
        self.observed_generation = deployment.meta.generation;
        // A set that its controller has not seen yet has no pods. Any other without a count leaves the sum unknown.
        let terminating = revisions.all().map(|it| &it.set.status);
        let terminating =
            terminating.map(|it| it.terminating_replicas.or((it.observed_generation == 0).then_some(0)));
        self.terminating_replicas =
            terminating.sum::<Option<_>>().filter(|_| features.has(Gate::TerminatingReplicas));
        self.replicas = revisions.sum(|revision| revision.set.status.replicas);
        self.updated_replicas = revisions.current.as_ref().map_or(0, |current| current.set.status.replicas);
        self.ready_replicas = revisions.sum(|revision| revision.set.status.ready_replicas);
        self.available_replicas = revisions.sum(|revision| revision.set.status.available_replicas);
        self.unavailable_replicas = (revisions.sum(|revision| revision.shape.replicas) + planned
            - self.available_replicas)
            .clamp(0, UNLIMITED);
        let (condition_status, reason, message) =
            if self.available_replicas >= deployment.spec.min_available() {
                (ConditionStatus::True, "MinimumReplicasAvailable", "Deployment has minimum availability.")
            } else {
                (
                    ConditionStatus::False,
                    "MinimumReplicasUnavailable",
                    "Deployment does not have minimum availability.",
                )
            };
        self.conditions.set(condition(AVAILABLE, condition_status, reason, message, now));
    }

    pub(super) fn is_complete(&self, spec: &Spec) -> bool {
        [self.replicas, self.updated_replicas, self.available_replicas] == [spec.replicas; 3]
    }

    /// Judges the rollout by these counts against the stored ones. `current` names its ReplicaSet.
    /// Returns when it will time out, if nothing happens until then.
    pub(super) fn judge(
        &mut self,
        deployment: &Deployment,
        current: Option<&str>,
        now: Timestamp,
    ) -> Option<Duration> {
        let Deployment { spec, status: before, meta, .. } = deployment;
        let Some(deadline) = spec.progress_deadline() else {
            self.conditions.remove(PROGRESSING);
            return None;
        };
        // Pods that fail after a rollout has finished are no matter of progress.
        if self.is(Progress::Complete) && self.replicas == self.updated_replicas {
            return None;
        }
        let what = current
            .map_or_else(|| format!("Deployment {:?}", meta.key.name), |name| format!("ReplicaSet {name:?}"));
        let has_advanced = self.updated_replicas > before.updated_replicas
            || self.replicas - self.updated_replicas < before.replicas - before.updated_replicas
            || self.ready_replicas > before.ready_replicas
            || self.available_replicas > before.available_replicas;
        if self.is_complete(spec) {
            self.report(spec, Progress::Complete, format!("{what} has successfully progressed."), now);
        } else if has_advanced {
            self.report(spec, Progress::Advanced, format!("{what} is progressing."), now);
        }
        if self.is(Progress::Complete) || self.is(Progress::TimedOut) {
            return None;
        }
        let Time(last_news) = self.conditions.get(PROGRESSING)?.last_update_time.as_ref()?;
        let left = deadline - now.duration_since(*last_news);
        if left <= SignedDuration::ZERO {
            self.report(spec, Progress::TimedOut, format!("{what} has timed out progressing."), now);
        }
        left.try_into().ok().filter(|left: &Duration| !left.is_zero())
    }

    /// Shows why a ReplicaSet cannot create or delete pods, the current one's reason first.
    pub(super) fn relay_failure(&mut self, revisions: &Revisions) {
        match revisions.all().find_map(|revision| revision.set.status.conditions.get(REPLICA_FAILURE)) {
            Some(failure) => {
                let mut failure = failure.clone();
                failure.last_update_time = failure.last_transition_time.clone();
                self.conditions.set(failure);
            }
            None => self.conditions.remove(REPLICA_FAILURE),
        }
    }
}
