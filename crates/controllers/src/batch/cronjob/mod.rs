//! Starts a Job at each slot of a CronJob's schedule, and keeps a few of the finished ones.

mod edits;
pub(crate) mod explain;
mod plan;
mod schedule;
mod view;
mod writes;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch;
use plan::Notice;
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};
use regent_runtime::api::{Api, Error};
use regent_runtime::view::View;
use regent_runtime::{Action, Cache, Context, Controller};
use view::CronJob;
use writes::Writes;

use super::job::Job;
use crate::Failure;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::ownership;

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("cronjob-controller", build)
    .alias("cronjob")
    .account("cronjob-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-cron-job-syncs", "5", "CronJobs reconciled at once")
        .in_configz("CronJobController", "ConcurrentCronJobSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        crons: setup.cache::<batch::v1::CronJob, _>(),
        jobs: setup.cache::<batch::v1::Job, _>(),
        skew: register_histogram_with_registry!(
            "cronjob_controller_job_creation_skew_duration_seconds",
            "Time from a slot to the creation of its Job.",
            exponential_buckets(1., 2., 10)?,
            setup.registry()
        )?,
    });
    let controller = Controller::new(SPEC.name, &this.crons, async move |cron, context| {
        this.reconcile(&cron, &context).await
    })
    .watches(&this.jobs, |job| {
        ownership::controller_of(&job.meta, &this.crons).map(|cron| cron.meta.key.clone())
    })
    // A failure must not sleep through the slots after it.
    .max_backoff(Duration::from_secs(30));
    setup.add_creator(controller.queue_name("cronjob").workers(setup.flag(&WORKERS)?))
}

struct Reconciler {
    crons: Cache<CronJob>,
    jobs: Cache<Job>,
    skew: Histogram,
}

impl Reconciler {
    async fn reconcile(&self, cron: &CronJob, context: &Context) -> Result<Action, Failure> {
        let plan = plan::plan(cron, &self.jobs_of(cron, &context.api).await?, Timestamp::now());
        let (crons, jobs) = (self.crons.resource(), self.jobs.resource());
        let action = Action::requeue_at(plan.wake).even_on_failure();
        Writes { context, crons, jobs, cron, skew: &self.skew }.carry_out(&plan).await?;
        let obstacle = plan.notices.iter().find_map(|notice| match notice {
            Notice::Invalid(invalid) => Some(invalid.to_string()),
            Notice::NeverDue => Some("its schedule names no day that exists".into()),
            Notice::Forbidden => Some("its policy Forbid waits for the Job that is still active".into()),
            _ => None,
        });
        Ok(obstacle.map_or(action, |why| action.waiting(why)))
    }

    /// An active Job that the cache lacks is asked for: were it taken for gone, `Forbid` would start another.
    async fn jobs_of(&self, cron: &CronJob, api: &Api) -> Result<Vec<Arc<Job>>, Error> {
        let mut jobs = ownership::controlled_by(&cron.meta, &self.jobs);
        for reference in &cron.status.active {
            let is_it = |job: &Job| reference.uid.as_deref() == Some(&job.meta.uid);
            if let Some(name) = reference.name.as_deref().filter(|_| !jobs.iter().any(|job| is_it(job))) {
                let live = api.get(cron.meta.key.sibling(name).path(self.jobs.resource())).await?;
                jobs.extend(live.map(|json| Job::decode(&json)).transpose()?.filter(is_it).map(Arc::new));
            }
        }
        Ok(jobs)
    }
}

#[cfg(test)]
mod tests;
