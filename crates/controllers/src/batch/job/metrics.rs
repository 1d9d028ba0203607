//! `job_controller_*`, under stock's names, labels and buckets.

use std::time::Duration;

use prometheus::{
    HistogramVec, IntCounterVec, Registry, exponential_buckets, register_histogram_vec_with_registry,
    register_int_counter_vec_with_registry,
};
use regent_runtime::Change;

use super::indexes::Indexes;
use super::plan::Plan;
use super::tally;
use super::view::{Job, Replacement, Status, is_tracked};
use crate::label::BoundedLabel;
use crate::workload::bulk::Tally;
use crate::workload::pod::Pod;

pub(super) struct Metrics {
    duration: HistogramVec,
    syncs: IntCounterVec,
    jobs_finished: IntCounterVec,
    external: IntCounterVec,
    pods_finished: IntCounterVec,
    pods_created: IntCounterVec,
    by_policy: IntCounterVec,
    finalizers: IntCounterVec,
    indexes: IntCounterVec,
    managers: BoundedLabel,
    reasons: BoundedLabel,
}

impl Metrics {
    pub(super) fn new(registry: &Registry) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register_int_counter_vec_with_registry!(
                format!("job_controller_{name}_total"),
                help,
                labels,
                registry
            )
        };
        let sync = &["completion_mode", "result", "action"];
        Ok(Self {
            duration: register_histogram_vec_with_registry!(
                "job_controller_job_sync_duration_seconds",
                "Time that a reconcile of a Job took.",
                sync,
                exponential_buckets(0.004, 2., 15)?,
                registry
            )?,
            syncs: counter("job_syncs", "Reconciles of Jobs.", sync)?,
            jobs_finished: counter(
                "jobs_finished",
                "Jobs that ended.",
                &["completion_mode", "result", "reason"],
            )?,
            external: counter(
                "jobs_by_external_controller",
                "Jobs left to another controller.",
                &["controller_name"],
            )?,
            pods_finished: counter(
                "job_pods_finished",
                "Pods whose end was counted.",
                &["completion_mode", "result"],
            )?,
            pods_created: counter("job_pods_creation", "Attempts to create a pod.", &["reason", "status"])?,
            by_policy: counter(
                "pod_failures_handled_by_failure_policy",
                "Failures that a rule matched.",
                &["action"],
            )?,
            finalizers: counter(
                "terminated_pods_tracking_finalizer",
                "Pods that came to be, or ceased to be, ended with the tracking finalizer.",
                &["event"],
            )?,
            indexes: counter("job_finished_indexes", "Indexes that ended.", &["status", "backoffLimit"])?,
            managers: BoundedLabel::default(),
            reasons: BoundedLabel::default(),
        })
    }

    pub(super) fn synced(&self, job: &Job, plan: &Plan, is_success: bool, took: Duration) {
        let action = match (plan.create.len(), plan.dismiss.len() + plan.stop.len()) {
            (0, 0) => "tracking",
            (0, _) => "pods_deleted",
            _ => "pods_created",
        };
        let labels = [&*mode(job), if is_success { "success" } else { "error" }, action];
        self.duration.with_label_values(&labels).observe(took.as_secs_f64());
        self.syncs.with_label_values(&labels).inc();
    }

    pub(super) fn created(&self, job: &Job, status: &Status, tally: &Tally) {
        let has_failures = status.failed > 0 || status.uncounted.iter().any(|it| !it.failed.is_empty());
        let reason = match job.spec.pod_replacement_policy {
            Some(Replacement::Failed) if has_failures => "recreate_failed",
            _ if has_failures => "recreate_terminating_or_failed",
            _ => "new",
        };
        add(&self.pods_created, &[reason, "succeeded"], tally.succeeded as i64);
        add(&self.pods_created, &[reason, "failed"], tally.failed as i64);
    }

    /// The plan's status has been stored.
    pub(super) fn stored(&self, job: &Job, plan: &Plan) {
        let (old, new, mode) = (&job.status, &plan.status, mode(job));
        add(&self.pods_finished, &[&mode, "succeeded"], new.succeeded - old.succeeded);
        add(&self.pods_finished, &[&mode, "failed"], new.failed - old.failed);
        if job.spec.is_indexed() {
            let limit = if job.spec.backoff_limit_per_index.is_some() { "perIndex" } else { "global" };
            let lost = |it: &Status| {
                Indexes::parse(it.failed_indexes.as_deref().unwrap_or_default(), u32::MAX).count()
            };
            add(&self.indexes, &["succeeded", limit], new.succeeded - old.succeeded);
            add(&self.indexes, &["failed", limit], lost(new) - lost(old));
        }
        if let Some(ending) = new.ending() {
            add(
                &self.jobs_finished,
                &[
                    &mode,
                    if new.is_complete() { "succeeded" } else { "failed" },
                    self.reasons.admit(&ending.reason),
                ],
                1,
            );
        }
    }

    pub(super) fn released(&self, job: &Job, pod: &Pod) {
        if let Some(response) = tally::response(job, pod).filter(|_| job.spec.has_failed(pod)) {
            add(&self.by_policy, &[&format!("{response:?}")], 1);
        }
    }

    pub(super) fn left_to(&self, manager: &str) {
        add(&self.external, &[self.managers.admit(manager)], 1);
    }

    pub(super) fn pod_changed(&self, change: &Change<'_, Pod>) {
        match [change.old, change.new].map(|pod| pod.is_some_and(|pod| pod.has_ended() && is_tracked(pod))) {
            [false, true] => add(&self.finalizers, &["add"], 1),
            [true, false] => add(&self.finalizers, &["delete"], 1),
            _ => {}
        }
    }
}

fn mode(job: &Job) -> String {
    format!("{:?}", job.spec.completion_mode)
}

fn add(counter: &IntCounterVec, labels: &[&str], amount: i64) {
    if let Ok(amount @ 1..) = u64::try_from(amount) {
        counter.with_label_values(labels).inc_by(amount);
    }
}
