//! Runs a Job's pods until enough have succeeded or too many have failed.

mod backoff;
mod indexes;
mod metrics;
mod plan;
mod policy;
mod strays;
mod tally;
mod verdict;
mod view;
mod writes;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backoff::Streak;
use jiff::Timestamp;
use k8s_openapi::api::{batch, core};
use metrics::Metrics;
use parking_lot::Mutex;
use strays::{Strays, is_stray};
pub(in crate::controllers) use view::Job;
use writes::Writes;

use crate::cache::{AnyCache, Cache, Key, Term, Text};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::damper::Damper;
use crate::controllers::workload::ownership::{self, Claims};
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::unconfirmed::Unconfirmed;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        jobs: setup.cache::<batch::v1::Job, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        unconfirmed: Unconfirmed::default(),
        damper: Arc::default(),
        streaks: Mutex::default(),
        strays: Strays::new(),
        metrics: Metrics::new(setup.manager.registry())?,
    };
    let settings = Settings {
        queue: "job".into(),
        caches: vec![controller.jobs.clone(), controller.pods.clone()],
        workers: setup.settings.job_workers,
        longest_backoff: Duration::from_secs(60),
        ..named
    };
    setup.add_creator(settings, Arc::new(controller));
    Ok(())
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Job(Key),
    /// A pod that no Job will count.
    Stray(Key),
}

impl From<Key> for Task {
    fn from(job: Key) -> Self {
        Self::Job(job)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(key) => key.fmt(f),
            Self::Stray(key) => write!(f, "pod {key}"),
        }
    }
}

struct Controller {
    jobs: Arc<Cache<Job>>,
    pods: Arc<Cache<Pod>>,
    unconfirmed: Unconfirmed,
    damper: Arc<Damper>,
    /// Each with its Job's UID.
    streaks: Mutex<HashMap<Key, (Text, Streak)>>,
    strays: Strays,
    metrics: Metrics,
}

impl Reconciler for Controller {
    type Key = Task;

    fn watch(self: &Arc<Self>, queue: &Queue<Task>, _: Moment) {
        self.damper.follow(&self.pods, |pod| !pod.has_ended());
        ownership::wake_owners(&self.jobs, &self.pods, queue);
        let (this, tasks) = (self.clone(), queue.clone());
        self.pods.subscribe(move |change| {
            this.metrics.pod_changed(&change);
            this.strays(change.new).into_iter().for_each(|task| tasks.add(task));
        });
        let (this, tasks) = (self.clone(), queue.clone());
        self.jobs.subscribe(move |change| match (change.old, change.new) {
            (None, Some(new)) => {
                new.spec.external_manager().into_iter().for_each(|it| this.metrics.left_to(it))
            }
            (Some(old), new)
                if new.is_none_or(|new| new.meta.uid != old.meta.uid || new.status.ending().is_some()) =>
            {
                let pods = this.pods.find([Term::Owner(&old.meta.uid)]);
                this.strays(pods.iter().map(|pod| &**pod)).into_iter().for_each(|task| tasks.add(task));
            }
            _ => {}
        });
    }

    fn restored(&self) {
        self.strays.forget();
        self.streaks.lock().clear();
    }

    fn backlog(&self) -> Vec<Task> {
        let strays = self.strays(self.pods.list().iter().map(|pod| &**pod));
        backlog_of(&*self.jobs).into_iter().map(Task::Job).chain(strays).collect()
    }

    fn subject(&self, task: &Task) -> Option<Subject> {
        match task {
            Task::Job(key) => Subject::cached(&*self.jobs, key),
            Task::Stray(key) => Subject::cached(&*self.pods, key),
        }
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Job(key) => return self.run(key, context).await,
            Task::Stray(key) => {
                if let Some(pod) = self.pods.get(key).filter(|pod| is_stray(pod, &self.jobs)) {
                    self.strays.free(&pod, &self.jobs, &context.api).await?;
                }
            }
        }
        Ok(Action::await_change())
    }
}

impl Controller {
    fn strays<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Task> {
        let strays = pods.into_iter().filter(|pod| is_stray(pod, &self.jobs));
        strays.map(|pod| Task::Stray(pod.meta.key.clone())).collect()
    }

    async fn run(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let is_ours = |job: &Arc<Job>| job.spec.external_manager().is_none() && job.status.ending().is_none();
        let Some(job) = self.jobs.get(key).filter(is_ours) else {
            self.unconfirmed.prune(key, None, &[]);
            self.streaks.lock().remove(key);
            return Ok(Action::await_change());
        };
        if job.spec.completion_mode == view::Mode::Unknown {
            let subject = Subject::new(&self.jobs.source().resource, &job.meta);
            let message = "Regent does not know this completionMode, and leaves the Job alone; use NonIndexed or Indexed";
            context.events.warn(&subject, "UnknownCompletionMode", message.into());
            return Ok(Action::await_change());
        }
        let started = Instant::now();
        let claims = Claims { finalizer: Some(view::TRACKING), ..Claims::of(&*job, &self.pods, |_| true) };
        self.unconfirmed.prune(key, Some(&job.meta), &claims.kept);
        if !claims.settle(&context.api, (&*self.jobs, &job.meta), &*self.pods).await? {
            return Ok(Action::await_change());
        }
        let mut plan = plan::plan(&job, &claims.kept, &self.streak(&job, &claims.kept), Timestamp::now());
        let _ = Action::requeue_at(plan.wake).even_on_failure();
        if !plan.dismiss.is_empty() {
            job.confirm_spec(&context.api, &self.jobs.source().resource).await?;
        }
        let Self { unconfirmed, damper, metrics, .. } = self;
        let writes =
            Writes { context, jobs: &self.jobs.source().resource, job: &job, unconfirmed, damper, metrics };
        let outcome = writes.carry_out(&mut plan).await;
        metrics.synced(&job, &plan, outcome.is_ok(), started.elapsed());
        outcome?;
        Ok(Action::requeue_at(plan.wake))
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
