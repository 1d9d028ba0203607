//! Carries a CronJob's plan out.

use jiff::{Timestamp, Zoned};
use prometheus::Histogram;
use regent_runtime::api::{Error, Propagation, Resource};
use regent_runtime::view::{Meta, Metadata, View};
use regent_runtime::{Context, ObjectRef};
use serde_json::json;

use super::plan::{Notice, Plan};
use super::schedule::Invalid;
use super::view::{CronJob, Status};
use crate::workload::bulk::all;
use crate::workload::ownership::controller_reference;

pub(super) struct Writes<'a> {
    pub(super) context: &'a Context,
    pub(super) crons: &'a Resource,
    pub(super) jobs: &'a Resource,
    pub(super) cron: &'a CronJob,
    pub(super) skew: &'a Histogram,
}

impl Writes<'_> {
    pub(super) async fn carry_out(&self, plan: &Plan) -> Result<(), Error> {
        let mut status = plan.status.clone();
        let started = self.start(plan, &mut status).await;
        self.cron.write_status(&self.context.api, self.crons, &status).await?;
        plan.notices.iter().for_each(|notice| self.announce(notice));
        // Only now: until the status has its slot, a Job is the one proof that the slot has run.
        self.prune(plan).await.and(started)
    }

    async fn prune(&self, plan: &Plan) -> Result<(), Error> {
        if plan.prune.is_empty() {
            return Ok(());
        }
        self.cron.confirm_spec(&self.context.api, self.crons).await?;
        all(plan.prune.iter().map(|job| self.delete(&job.meta)).collect()).await.outcome
    }

    async fn start(&self, plan: &Plan, status: &mut Status) -> Result<(), Error> {
        let Some(slot) = &plan.start else { return Ok(()) };
        // Caches lag each other: ours of Jobs may show a slot's Job gone before that of CronJobs shows the slot.
        let live = self.context.api.get(self.cron.meta.key.path(self.crons)).await?;
        if live.map(|json| Metadata::decode(&json)).transpose()?.is_none_or(|live| live.0 != self.cron.meta) {
            return Ok(());
        }
        for job in &plan.replace {
            self.delete(&job.meta).await?;
            status.end(&job.meta.uid);
        }
        let (events, collection) =
            (&self.context.events, self.jobs.collection(&self.cron.meta.key.namespace));
        match self.context.api.create(collection, &self.job(slot)?).await {
            Ok(created) => {
                let Metadata(job) = Metadata::decode(&created)?;
                events.note(&self.subject(), "SuccessfulCreate", format!("Created job {}", job.key.name));
                self.skew.observe(Timestamp::now().duration_since(slot.timestamp()).as_secs_f64());
                status.begin(&job, slot.timestamp());
                Ok(())
            }
            // If it is ours, the cache will soon show it. If not, the slot cannot run.
            Err(error) if error.is_already_exists() || error.is_namespace_terminating() => Ok(()),
            Err(error) if !error.is_news() => Err(error),
            Err(error) => {
                events.warn(&self.subject(), "FailedCreate", format!("Error creating job: {error}"));
                Err(error)
            }
        }
    }

    fn job(&self, slot: &Zoned) -> Result<serde_json::Value, Error> {
        let template = self.cron.raw.edit()?["spec"]["jobTemplate"].take();
        let mut job = json!({
            "metadata": {
                "name": self.cron.job_name(slot.timestamp()),
                "labels": template["metadata"]["labels"],
                "annotations": template["metadata"]["annotations"],
                "ownerReferences": [controller_reference(self.crons, &self.cron.meta)],
            },
            "spec": template["spec"],
        });
        let time = match slot.offset() {
            offset if offset.is_zero() => slot.timestamp().to_string(),
            offset => slot.timestamp().display_with_offset(offset).to_string(),
        };
        job["metadata"]["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"] = time.into();
        Ok(job)
    }

    async fn delete(&self, job: &Meta) -> Result<(), Error> {
        let Context { api, events, .. } = self.context;
        let outcome =
            api.delete(job.key.path(self.jobs), &job.uid, None, Some(Propagation::Background)).await;
        match &outcome {
            Ok(true) => {
                events.note(&self.subject(), "SuccessfulDelete", format!("Deleted job {}", job.key.name))
            }
            Ok(false) => {}
            Err(error) if !error.is_news() => {}
            Err(error) => {
                events.warn(&self.subject(), "FailedDelete", format!("Error deleting job: {error}"))
            }
        }
        outcome.map(drop)
    }

    fn announce(&self, notice: &Notice) {
        let note = |reason, message| self.context.events.note(&self.subject(), reason, message);
        let warn = |reason, message| self.context.events.warn(&self.subject(), reason, message);
        match notice {
            Notice::Finished { job, condition } => {
                note("SawCompletedJob", format!("Saw completed job: {job}, condition: {condition}"));
            }
            Notice::Missing(job) => note("MissingJob", format!("Active job went missing: {job}")),
            Notice::Forbidden => {
                note("JobAlreadyActive", "The last job is still running, and the policy is Forbid".into());
            }
            Notice::Unexpected(job) => {
                warn("UnexpectedJob", format!("Job {job} was not started by the schedule"))
            }
            Notice::Invalid(error @ Invalid::Zone(_)) => warn("UnknownTimeZone", error.to_string()),
            Notice::Invalid(error @ Invalid::Syntax(_)) => warn("UnparseableSchedule", error.to_string()),
            Notice::ZoneInSchedule => {
                warn(
                    "UnsupportedSchedule",
                    "The schedule names a time zone; move it to spec.timeZone".into(),
                );
            }
            Notice::NeverDue => {
                warn(
                    "InvalidSchedule",
                    format!("{:?} names a date that never comes; correct it", self.cron.spec.schedule),
                );
            }
            Notice::TooManyMissed => warn(
                "TooManyMissedTimes",
                "Over 100 start times were missed; set spec.startingDeadlineSeconds, or check the clock"
                    .into(),
            ),
        }
    }

    fn subject(&self) -> ObjectRef {
        ObjectRef::new(self.crons, &self.cron.meta)
    }
}
