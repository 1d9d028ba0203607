//! Starts a Job at each slot of a CronJob's schedule, and keeps a few of the finished ones.

mod edits;
mod plan;
mod schedule;
mod view;
mod writes;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch;
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};
use view::CronJob;
use writes::Writes;

use super::job::Job;
use crate::cache::{AnyCache, Cache, Key, View};
use crate::client::{Api, Error};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::ownership;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        crons: setup.cache::<batch::v1::CronJob, _>(),
        jobs: setup.cache::<batch::v1::Job, _>(),
        skew: register_histogram_with_registry!(
            "cronjob_controller_job_creation_skew_duration_seconds",
            "Time from a slot to the creation of its Job.",
            exponential_buckets(1., 2., 10)?,
            setup.manager.registry()
        )?,
    };
    let settings = Settings {
        queue: "cronjob".into(),
        caches: vec![controller.crons.clone(), controller.jobs.clone()],
        workers: setup.settings.cron_job_workers,
        // A failure must not sleep through the slots after it.
        longest_backoff: std::time::Duration::from_secs(30),
        ..named
    };
    setup.add_creator(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    crons: Arc<Cache<CronJob>>,
    jobs: Arc<Cache<Job>>,
    skew: Histogram,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        ownership::wake_on_change(&*self.crons, queue);
        let (crons, queue) = (self.crons.clone(), queue.clone());
        self.jobs.subscribe(move |change| {
            let owners = change.both().filter_map(|job| ownership::controller_of(&job.meta, &crons));
            owners.for_each(|cron| queue.add(cron.meta.key.clone()));
        });
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.crons)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.crons, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(cron) = self.crons.get(key) else { return Ok(Action::await_change()) };
        let plan = plan::plan(&cron, &self.jobs_of(&cron, &context.api).await?, Timestamp::now());
        let (crons, jobs) = (&self.crons.source().resource, &self.jobs.source().resource);
        let action = Action::requeue_at(plan.wake).even_on_failure();
        Writes { context, crons, jobs, cron: &cron, skew: &self.skew }.carry_out(&plan).await?;
        Ok(action)
    }
}

impl Controller {
    /// An active Job that the cache lacks is asked for: were it taken for gone, `Forbid` would start another.
    async fn jobs_of(&self, cron: &CronJob, api: &Api) -> Result<Vec<Arc<Job>>, Error> {
        let mut jobs = ownership::controlled_by(&cron.meta, &self.jobs);
        for reference in &cron.status.active {
            let is_it = |job: &Job| reference.uid.as_deref() == Some(&job.meta.uid);
            if let Some(name) = reference.name.as_deref().filter(|_| !jobs.iter().any(|job| is_it(job))) {
                let live = api.get(cron.meta.key.sibling(name).path(&self.jobs.source().resource)).await?;
                jobs.extend(live.map(|json| Job::decode(&json)).transpose()?.filter(is_it).map(Arc::new));
            }
        }
        Ok(jobs)
    }
}

#[cfg(test)]
mod tests;
