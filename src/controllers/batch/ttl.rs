//! Deletes a finished Job when its `ttlSecondsAfterFinished` is up.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch;
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};

use super::job::Job;
use crate::cache::{AnyCache, Cache, Key};
use crate::client::Propagation;
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let delay = register_histogram_with_registry!(
        "ttl_after_finished_controller_job_deletion_duration_seconds",
        "Time from a Job's expiry to its deletion.",
        exponential_buckets(0.1, 2., 14)?,
        setup.manager.registry()
    )?;
    let jobs = setup.cache::<batch::v1::Job, _>();
    let settings = Settings {
        queue: "ttl_jobs_to_delete".into(),
        caches: vec![jobs.clone()],
        workers: setup.settings.ttl_after_finished_workers,
        ..named
    };
    setup.add(settings, Arc::new(Controller { jobs, delay }));
    Ok(())
}

struct Controller {
    jobs: Arc<Cache<Job>>,
    delay: Histogram,
}

fn expiry(job: &Job) -> Option<Timestamp> {
    let ended = job.status.ending().filter(|_| !job.meta.is_deleting())?.last_transition_time.as_ref()?;
    ended.0.checked_add(SignedDuration::from_secs(job.spec.ttl_seconds_after_finished?)).ok()
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        let queue = queue.clone();
        self.jobs.subscribe(move |change| {
            change.both().filter(|job| expiry(job).is_some()).for_each(|job| queue.add(job.meta.key.clone()));
        });
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.jobs)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.jobs, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(job) = self.jobs.get(key) else { return Ok(Action::await_change()) };
        let expiry = expiry(&job);
        let Some(expired) = expiry.filter(|expiry| *expiry <= Timestamp::now()) else {
            return Ok(Action::requeue_at(expiry));
        };
        // Only as we saw it, since its time may just have been extended.
        let (path, version) = (key.path(&self.jobs.source().resource), job.meta.version.to_string());
        if context.api.delete(path, &job.meta.uid, Some(&version), Some(Propagation::Foreground)).await? {
            self.delay.observe(Timestamp::now().duration_since(expired).as_secs_f64());
        }
        Ok(Action::await_change())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::controllers::sample::{NOW, ago, decode, with};

    #[test]
    fn only_a_finished_job_with_a_time_to_live_expires() {
        let ended = |kind, status| json!({"conditions": [{"type": kind, "status": status, "lastTransitionTime": ago(60)}]});
        let base = json!({"spec": {"ttlSecondsAfterFinished": 60}, "status": ended("Complete", "True")});
        for (change, expected) in [
            (json!({}), Some(NOW)),
            (
                json!({"status": ended("Failed", "True"), "spec": {"ttlSecondsAfterFinished": 0}}),
                Some(ago(60)),
            ),
            (json!({"status": ended("Complete", "False")}), None),
            (json!({"status": ended("FailureTarget", "True")}), None),
            (json!({"spec": {"ttlSecondsAfterFinished": Value::Null}}), None),
            (json!({"metadata": {"deletionTimestamp": NOW}}), None),
        ] {
            assert_eq!(expiry(&decode(with(base.clone(), change.clone()))), expected, "{change}");
        }
    }
}
