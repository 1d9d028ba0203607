//! Deletes a finished Job when its `ttlSecondsAfterFinished` is up.

use std::num::NonZeroUsize;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch;
use prometheus::{Histogram, exponential_buckets, register_histogram_with_registry};
use regent_runtime::api::Propagation;
use regent_runtime::{Action, Cache, Context, Controller};

use super::job::Job;
use crate::Failure;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("ttl-after-finished-controller", build)
    .alias("ttl-after-finished")
    .account("ttl-after-finished-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-ttl-after-finished-syncs", "5", "expired Jobs reconciled at once")
        .in_configz("TTLAfterFinishedController", "ConcurrentTTLSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let delay = register_histogram_with_registry!(
        "ttl_after_finished_controller_job_deletion_duration_seconds",
        "Time from a Job's expiry to its deletion.",
        exponential_buckets(0.1, 2., 14)?,
        setup.registry()
    )?;
    let this = keep(Reconciler { jobs: setup.cache::<batch::v1::Job, _>(), delay });
    let controller = Controller::new(SPEC.name, &this.jobs, async move |job, context| {
        this.reconcile(&job, &context).await
    })
    .only(|job| expiry(job).is_some());
    setup.add(controller.queue_name("ttl_jobs_to_delete").workers(setup.flag(&WORKERS)?))
}

struct Reconciler {
    jobs: Cache<Job>,
    delay: Histogram,
}

fn expiry(job: &Job) -> Option<Timestamp> {
    let ended = job.status.ending().filter(|_| !job.meta.is_deleting())?.last_transition_time.as_ref()?;
    ended.0.checked_add(SignedDuration::from_secs(job.spec.ttl_seconds_after_finished?)).ok()
}

impl Reconciler {
    async fn reconcile(&self, job: &Job, context: &Context) -> Result<Action, Failure> {
        let expiry = expiry(job);
        let Some(expired) = expiry.filter(|expiry| *expiry <= Timestamp::now()) else {
            return Ok(Action::requeue_at(expiry));
        };
        // Only as we saw it, since its time may just have been extended.
        let (path, version) = (job.meta.key.path(self.jobs.resource()), job.meta.version.to_string());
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
    use crate::sample::{NOW, ago, decode, with};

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
