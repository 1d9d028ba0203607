//! Runs a Job's pods until enough have succeeded or too many have failed.

mod backoff;
pub(crate) mod explain;
mod indexes;
mod metrics;
mod orphan_pods;
mod plan;
mod policy;
mod tally;
mod verdict;
mod view;
mod writes;

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff::Streak;
use jiff::Timestamp;
use k8s_openapi::api::{batch, core};
use metrics::Metrics;
use orphan_pods::{OrphanPods, is_orphan_pod};
use parking_lot::Mutex;
use regent_runtime::view::{IndexKey, Text};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, Queue};
use writes::Writes;

use crate::Failure;
use crate::FeatureSource;
use crate::flags::Flag;
use crate::refusals::Namespaced;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::damper::Damper;
use crate::workload::ownership::{self, Dependents};
use crate::workload::pod::Pod;
use crate::workload::unconfirmed::Unconfirmed;

pub(crate) use view::{Job, TRACKING};

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("job-controller", build).alias("job").account("job-controller").flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> = Flag::workers("concurrent-job-syncs", "5", "Jobs reconciled at once")
    .in_configz("JobController", "ConcurrentJobSyncs");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        jobs: setup.cache::<batch::v1::Job, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        unconfirmed: Unconfirmed::default(),
        damper: Damper::default(),
        streaks: Mutex::default(),
        orphan_pods: OrphanPods::new(),
        metrics: Metrics::new(setup.registry())?,
        features: setup.features(),
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|task| match task {
        Task::Job(key) => this.jobs.object_ref(key),
        Task::OrphanPod(key) => this.pods.object_ref(key),
    })
    .on(&this.jobs, |change, queue| this.job_changed(change, queue))
    .on(&this.pods, |change, queue| this.pod_changed(change, queue))
    .on_restore(|| {
        this.orphan_pods.forget();
        this.streaks.lock().clear();
    })
    .queue_name("job")
    .workers(setup.flag(&WORKERS)?)
    .max_backoff(Duration::from_secs(60));
    setup.add_creator(controller)
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Job(Key),
    /// A pod that no Job will count.
    OrphanPod(Key),
}

impl Namespaced for Task {
    fn namespace(&self) -> &Text {
        let (Self::Job(key) | Self::OrphanPod(key)) = self;
        &key.namespace
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(key) => key.fmt(f),
            Self::OrphanPod(key) => write!(f, "pod {key}"),
        }
    }
}

struct Reconciler {
    jobs: Cache<Job>,
    pods: Cache<Pod>,
    unconfirmed: Unconfirmed,
    damper: Damper,
    /// Each with its Job's UID.
    streaks: Mutex<HashMap<Key, (Text, Streak)>>,
    orphan_pods: OrphanPods,
    metrics: Metrics,
    features: FeatureSource,
}

impl Reconciler {
    fn job_changed(&self, change: Change<'_, Job>, queue: &Queue<Task>) {
        queue.add(Task::Job(change.key().clone()));
        match (change.old, change.new) {
            (None, Some(new)) => {
                new.spec.external_manager().into_iter().for_each(|it| self.metrics.left_to(it))
            }
            (Some(old), new) if new.is_none_or(|new| new.status.ending().is_some()) => {
                let pods = self.pods.find([IndexKey::Owner(&old.meta.uid)]);
                queue.add_all(self.orphan_pods(pods.iter().map(|pod| &**pod)));
            }
            _ => {}
        }
    }

    fn pod_changed(&self, change: Change<'_, Pod>, queue: &Queue<Task>) {
        self.damper.observe(change, |pod| !pod.has_ended());
        self.metrics.pod_changed(&change);
        queue.add_all(
            change.both().flat_map(|pod| ownership::concerned(&pod.meta, &self.jobs)).map(Task::Job),
        );
        queue.add_all(self.orphan_pods(change.new));
    }

    fn backlog(&self) -> Vec<Task> {
        let orphan_pods = self.orphan_pods(self.pods.list().iter().map(|pod| &**pod));
        self.jobs.keys().into_iter().map(Task::Job).chain(orphan_pods).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Job(key) => return self.run(key, context).await,
            Task::OrphanPod(key) => {
                if let Some(pod) = self.pods.get(key).filter(|pod| is_orphan_pod(pod, &self.jobs)) {
                    self.orphan_pods.free(&pod, &self.jobs, &context.api).await?;
                }
            }
        }
        Ok(Action::await_change())
    }

    fn orphan_pods<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Task> {
        let orphan_pods = pods.into_iter().filter(|pod| is_orphan_pod(pod, &self.jobs));
        orphan_pods.map(|pod| Task::OrphanPod(pod.meta.key.clone())).collect()
    }

    async fn run(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let is_ours = |job: &Arc<Job>| job.spec.external_manager().is_none() && job.status.ending().is_none();
        let Some(job) = self.jobs.get(key).filter(is_ours) else {
            self.unconfirmed.prune(key, None, &[]);
            self.streaks.lock().remove(key);
            return Ok(Action::await_change());
        };
        if job.spec.completion_mode == view::Mode::Unknown {
            let message = "Regent does not know this completionMode, and leaves the Job alone; use NonIndexed or Indexed";
            context.warn("UnknownCompletionMode", message);
            return Ok(Action::await_change().waiting(message));
        }
        let started = Instant::now();
        let features = self.features.get(&context.api).await?;
        let claims = Dependents { finalizer: Some(TRACKING), ..Dependents::of(&*job, &self.pods, |_| true) };
        self.unconfirmed.prune(key, Some(&job.meta), &claims.kept);
        if !claims.settle(&context.api, (self.jobs.resource(), &job.meta), self.pods.resource()).await? {
            return Ok(Action::await_change());
        }
        let mut plan =
            plan::plan(&job, &claims.kept, &self.streak(&job, &claims.kept), features, Timestamp::now());
        let _ = Action::requeue_at(plan.wake).even_on_failure();
        if !plan.dismiss.is_empty() {
            job.confirm_spec(&context.api, self.jobs.resource()).await?;
        }
        let Self { unconfirmed, damper, metrics, .. } = self;
        let writes = Writes { context, jobs: self.jobs.resource(), job: &job, unconfirmed, damper, metrics };
        let outcome = writes.carry_out(&mut plan).await;
        metrics.synced(&job, &plan, outcome.is_ok(), started.elapsed());
        outcome?;
        let action = Action::requeue_at(plan.wake);
        Ok(plan.backoff.map_or(action, |_| action.waiting("it backs off after pods that failed")))
    }

    fn streak(&self, job: &Job, pods: &[Arc<Pod>]) -> Streak {
        let known = self.streaks.lock().remove(&job.meta.key).filter(|(uid, _)| *uid == job.meta.uid);
        let mut streak = known.map(|(_, streak)| streak).unwrap_or_default();
        streak.observe(job, pods);
        if !streak.is_empty() {
            self.streaks.lock().insert(job.meta.key.clone(), (job.meta.uid.clone(), streak.clone()));
        }
        streak
    }
}

#[cfg(test)]
mod tests;
