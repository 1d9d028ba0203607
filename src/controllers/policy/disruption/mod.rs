//! Keeps each PodDisruptionBudget's status, from which the API server grants or refuses evictions.

mod owners;
mod plan;
mod view;

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::{core, policy};
use owners::Owners;
use serde_json::json;
use view::Budget;

use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Key, Meta, Term};
use crate::client;
use crate::controllers::object::Selects;
use crate::controllers::scale;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::ownership;
use crate::controllers::workload::pod::{self, DISRUPTION_TARGET, Pod};
use crate::controllers::workload::pod_status;
use crate::lifecycle::Moment;
use crate::reconcile::{
    Action, Context, Failure, Queue, Reconciler, Settings, Subject, Terminal, backlog_of,
};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        budgets: setup.cache::<policy::v1::PodDisruptionBudget, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        owners: Owners::new(setup)?,
    };
    let own: [Arc<dyn AnyCache>; 2] = [controller.budgets.clone(), controller.pods.clone()];
    let settings = Settings {
        queue: "disruption".into(),
        component: "controllermanager".into(),
        caches: [&own[..], &controller.owners.caches()].concat(),
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Budget(Key),
    /// One that is marked for a disruption, or has several budgets.
    Pod(Key),
}

impl From<Key> for Task {
    fn from(budget: Key) -> Self {
        Self::Budget(budget)
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(key) => key.fmt(f),
            Self::Pod(key) => write!(f, "pod {key}"),
        }
    }
}

struct Controller {
    budgets: Arc<Cache<Budget>>,
    pods: Arc<Cache<Pod>>,
    owners: Owners,
}

impl Reconciler for Controller {
    type Key = Task;

    fn watch(self: &Arc<Self>, queue: &Queue<Task>, _: Moment) {
        ownership::wake_on_change(&*self.budgets, queue);
        let (budgets, tasks) = (self.budgets.clone(), queue.clone());
        self.pods.subscribe(move |change| {
            for pod in change.both() {
                let covering = ownership::selecting(&pod.meta, &budgets);
                covering.iter().for_each(|budget| tasks.add(Task::Budget(budget.meta.key.clone())));
                if covering.len() > 1 || plan::stale_at(pod).is_some() {
                    tasks.add(Task::Pod(pod.meta.key.clone()));
                }
            }
        });
        let (budgets, tasks) = (self.budgets.clone(), queue.clone());
        self.owners.on_scale(move |namespace| {
            let nearby = budgets.find([Term::Labelled { namespace, label: None }]);
            nearby.iter().for_each(|budget| tasks.add(Task::Budget(budget.meta.key.clone())));
        });
    }

    fn backlog(&self) -> Vec<Task> {
        let targeted = self.pods.list().into_iter().filter(|pod| plan::stale_at(pod).is_some());
        let budgets = backlog_of(&*self.budgets).into_iter().map(Task::Budget);
        budgets.chain(targeted.map(|pod| Task::Pod(pod.meta.key.clone()))).collect()
    }

    fn subject(&self, task: &Task) -> Option<Subject> {
        match task {
            Task::Budget(key) => Subject::cached(&*self.budgets, key),
            Task::Pod(key) => Subject::cached(&*self.pods, key),
        }
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Budget(key) => self.count(key, context).await,
            Task::Pod(key) => self.tend(key, context).await,
        }
    }
}

impl Controller {
    /// The status goes back with the version that it was read at, so an eviction in between is never overwritten.
    async fn count(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let Some(budget) = self.budgets.get(key) else { return Ok(Action::await_change()) };
        let resource = &self.budgets.source().resource;
        let subject = Subject::new(resource, &budget.meta);
        if !budget.spec.selector().is_understood() {
            let why =
                "Regent does not know an operator of the selector; use In, NotIn, Exists or DoesNotExist";
            budget.write_status(api, resource, &plan::closed(&budget, why, Timestamp::now())).await?;
            return Err(Terminal::new(why).into());
        }
        let is_selected =
            |pod: &Meta| pod.key.namespace == key.namespace && budget.spec.selector().matches(&pod.labels);
        // Left as it is, the status would go on allowing evictions while pods fail.
        if let Some(pod) = undecodable::matching(&*self.pods, is_selected).first() {
            let why = format!("pod {} cannot be decoded; see its events", pod.key.name);
            budget.write_status(api, resource, &plan::closed(&budget, &why, Timestamp::now())).await?;
            return Ok(Action::requeue(undecodable::POLL));
        }
        let pods = pod::selected(&self.pods, &key.namespace, budget.spec.selector());
        if pods.is_empty() {
            events.note(&subject, "NoPods", "The selector matches no pod".into());
        }
        let relevant = if budget.spec.goes_by_owners() { &pods[..] } else { &[] };
        let wanted = match self.owners.want(relevant, api).await {
            Ok(wanted) => wanted,
            Err(scale::Error::Api(stop @ client::Error::Stopping)) => return Err(stop.into()),
            Err(error) => {
                let why = format!("cannot tell how many pods there should be: {error}");
                events.warn(&subject, "CalculateExpectedPodCountFailed", why.clone());
                budget.write_status(api, resource, &plan::closed(&budget, &why, Timestamp::now())).await?;
                let is_for_good = matches!(error, scale::Error::Absent(_));
                return Err(if is_for_good { Terminal::new(why).into() } else { why.into() });
            }
        };
        if relevant.iter().any(|pod| pod.meta.controller().is_none()) {
            let advice = "Some pods have no controller, and are not expected; give minAvailable as a number";
            events.warn(&subject, "UnmanagedPods", advice.into());
        }
        let plan = plan::plan(&budget, &pods, wanted, Timestamp::now());
        let action = Action::requeue_at(plan.wake).even_on_failure();
        budget.write_status(api, resource, &plan.status).await?;
        for pod in &plan.spared {
            let message = format!("Budget {} granted an eviction that did not happen", key.name);
            events.warn(&Subject::new(&self.pods.source().resource, &pod.meta), "NotDeleted", message);
        }
        Ok(action)
    }

    async fn tend(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let Some(pod) = self.pods.get(key) else { return Ok(Action::await_change()) };
        let (resource, now) = (&self.pods.source().resource, Timestamp::now());
        if decodable_only(|| ownership::selecting(&pod.meta, &self.budgets)).len() > 1 {
            let message = "Several budgets select this pod, so it cannot be evicted; narrow their selectors";
            events.warn(&Subject::new(resource, &pod.meta), "MultiplePodDisruptionBudgets", message.into());
        }
        let stale = plan::stale_at(&pod);
        if stale.is_none_or(|stale| stale > now) {
            return Ok(Action::requeue_at(stale));
        }
        // Left true, it would make a Job's failure policy excuse this pod's next failure.
        let cleared = json!({
            "type": DISRUPTION_TARGET, "status": "False", "lastTransitionTime": now,
            "observedGeneration": pod.meta.generation, "reason": null, "message": null,
        });
        pod_status::amend(api, &pod, json!({"conditions": [cleared]})).await?;
        Ok(Action::await_change())
    }
}

#[cfg(test)]
mod tests;
