//! Keeps each PodDisruptionBudget's status, from which the API server grants or refuses evictions.

pub(crate) mod explain;
mod owners;
mod plan;
mod view;

use std::fmt;
use std::num::NonZeroUsize;

use jiff::Timestamp;
use k8s_openapi::api::{core, policy};
use owners::Owners;
use regent_runtime::view::{IndexKey, Meta, decodable_only};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, ObjectRef, Queue, Terminal, api};
use serde_json::json;
use view::DisruptionBudget;

use crate::flags::Flag;
use crate::index::keys;
use crate::object::Selects;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::pod::{self, DISRUPTION_TARGET, Pod};
use crate::workload::{ownership, pod_status};
use crate::{Failure, scale, undecodable};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("disruption-controller", build)
    .alias("disruption")
    .account("disruption-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-disruption-syncs", "5", "PodDisruptionBudgets reconciled at once");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        budgets: setup.cache::<policy::v1::PodDisruptionBudget, _>(),
        pods: setup.cache::<core::v1::Pod, _>(),
        owners: Owners::new(setup)?,
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|task| match task {
        Task::Budget(key) => this.budgets.object_ref(key),
        Task::Pod(key) => this.pods.object_ref(key),
    })
    .on(&this.budgets.metadata(), |change, queue| queue.add(Task::Budget(change.key().clone())))
    .watches(&this.pods, |pod| {
        let covering = keys(ownership::selecting(&pod.meta, &this.budgets));
        let is_odd = covering.len() > 1 || plan::stale_at(pod).is_some();
        covering.into_iter().map(Task::Budget).chain(is_odd.then(|| Task::Pod(pod.meta.key.clone())))
    })
    .on(&this.owners.deployments, |change, queue| this.owner_changed(change, |it| it.spec.replicas, queue))
    .on(&this.owners.sets, |change, queue| this.owner_changed(change, |it| it.spec.replicas, queue))
    .on(&this.owners.legacy, |change, queue| this.owner_changed(change, |it| it.spec.replicas, queue))
    .on(&this.owners.stateful, |change, queue| this.owner_changed(change, |it| it.spec.replicas, queue));
    setup.add(
        controller.queue_name("disruption").event_source("controllermanager").workers(setup.flag(&WORKERS)?),
    )
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Budget(Key),
    /// One that is marked for a disruption, or has several budgets.
    Pod(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(key) => key.fmt(f),
            Self::Pod(key) => write!(f, "pod {key}"),
        }
    }
}

struct Reconciler {
    budgets: Cache<DisruptionBudget>,
    pods: Cache<Pod>,
    owners: Owners,
}

impl Reconciler {
    /// Wakes the budgets in the Namespace of an owner that comes, goes or is scaled.
    fn owner_changed<V>(&self, change: Change<'_, V>, size: fn(&V) -> i64, queue: &Queue<Task>) {
        if change.differs(size) {
            let nearby =
                self.budgets.find([IndexKey::Labelled { namespace: &change.key().namespace, label: None }]);
            queue.add_all(keys(nearby).into_iter().map(Task::Budget));
        }
    }

    fn backlog(&self) -> Vec<Task> {
        let targeted = self.pods.list().into_iter().filter(|pod| plan::stale_at(pod).is_some());
        let budgets = self.budgets.keys().into_iter().map(Task::Budget);
        budgets.chain(targeted.map(|pod| Task::Pod(pod.meta.key.clone()))).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Budget(key) => self.count(key, context).await,
            Task::Pod(key) => self.tend(key, context).await,
        }
    }

    /// The status goes back with the version that it was read at, so an eviction in between is never overwritten.
    async fn count(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let Some(budget) = self.budgets.get(key) else { return Ok(Action::await_change()) };
        let resource = self.budgets.resource();
        let subject = ObjectRef::new(resource, &budget.meta);
        if !budget.spec.selector().is_understood() {
            let why =
                "Regent does not know an operator of the selector; use In, NotIn, Exists or DoesNotExist";
            budget.write_status(api, resource, &plan::closed(&budget, why, Timestamp::now())).await?;
            return Err(Terminal::new(why).into());
        }
        let is_selected =
            |pod: &Meta| pod.key.namespace == key.namespace && budget.spec.selector().matches(&pod.labels);
        // Left as it is, the status would go on allowing evictions while pods fail.
        if let Some(pod) = undecodable::matching(&self.pods, is_selected).first() {
            let why = format!("pod {} cannot be decoded; see its events", pod.key.name);
            budget.write_status(api, resource, &plan::closed(&budget, &why, Timestamp::now())).await?;
            return Ok(Action::requeue(undecodable::POLL));
        }
        let pods = pod::selected(&self.pods, &key.namespace, budget.spec.selector());
        if pods.is_empty() {
            events.note(&subject, "NoPods", "The selector matches no pod");
        }
        let relevant = if budget.spec.goes_by_owners() { &pods[..] } else { &[] };
        let wanted = match self.owners.want(relevant, api).await {
            Ok(wanted) => wanted,
            Err(scale::Error::Api(stop @ api::Error::Stopping)) => return Err(stop.into()),
            Err(error) => {
                let why = format!("cannot tell how many pods there should be: {error}");
                events.warn(&subject, "CalculateExpectedPodCountFailed", why.clone());
                budget.write_status(api, resource, &plan::closed(&budget, &why, Timestamp::now())).await?;
                let is_for_good = matches!(error, scale::Error::Absent(_));
                // That is also how the pods of a workload look that has just been deleted.
                return if is_for_good { Ok(Action::await_change().waiting(why)) } else { Err(why.into()) };
            }
        };
        if relevant.iter().any(|pod| pod.meta.controller().is_none()) {
            let advice = "Some pods have no controller, and are not expected; give minAvailable as a number";
            events.warn(&subject, "UnmanagedPods", advice);
        }
        let plan = plan::plan(&budget, &pods, wanted, Timestamp::now());
        let action = Action::requeue_at(plan.wake).even_on_failure();
        budget.write_status(api, resource, &plan.status).await?;
        for pod in &plan.spared {
            let message = format!("Budget {} granted an eviction that did not happen", key.name);
            events.warn(&ObjectRef::new(self.pods.resource(), &pod.meta), "NotDeleted", message);
        }
        Ok(action)
    }

    async fn tend(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let Some(pod) = self.pods.get(key) else { return Ok(Action::await_change()) };
        let (resource, now) = (self.pods.resource(), Timestamp::now());
        if decodable_only(|| ownership::selecting(&pod.meta, &self.budgets)).len() > 1 {
            let message = "Several budgets select this pod, so it cannot be evicted; narrow their selectors";
            events.warn(&ObjectRef::new(resource, &pod.meta), "MultiplePodDisruptionBudgets", message);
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
        pod_status::patch(api, &pod, json!({"conditions": [cleared]})).await?;
        Ok(Action::await_change())
    }
}

#[cfg(test)]
mod tests;
