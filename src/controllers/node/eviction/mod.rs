//! Deletes the pods that do not tolerate a node's `NoExecute` taints, when their time is up.

mod confirmation;
pub(super) mod deadline;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use confirmation::Confirmations;
use deadline::{Deadline, patience};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use prometheus::{
    Histogram, IntCounter, register_histogram_with_registry, register_int_counter_with_registry,
};
use serde_json::json;

use crate::cache::{AnyCache, Cache, Key, Term, Text};
use crate::controllers::each::{Tender, keys};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::node::{self, Node};
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::pod_status;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let registry = setup.manager.registry();
    let controller = Controller {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        deadlines: Mutex::default(),
        confirmations: Confirmations::default(),
        deletions: register_int_counter_with_registry!(
            "taint_eviction_controller_pod_deletions_total",
            "Pods deleted for a taint.",
            registry
        )?,
        delay: register_histogram_with_registry!(
            "taint_eviction_controller_pod_deletion_duration_seconds",
            "Time from the end of a pod's toleration to its deletion.",
            vec![0.005, 0.025, 0.1, 0.5, 1., 2.5, 10., 30., 60., 120., 180., 240.],
            registry
        )?,
    };
    let caches = vec![controller.pods.clone() as _, controller.nodes.clone() as _];
    setup.add(
        Settings { queue: "noexec_taint_pod".into(), caches, workers: 8, ..named },
        Arc::new(controller),
    );
    Ok(())
}

struct Controller {
    pods: Arc<Cache<Pod>>,
    nodes: Arc<Cache<Node>>,
    /// By a pod's UID, when its time is up.
    deadlines: Mutex<HashMap<Text, Deadline>>,
    confirmations: Confirmations,
    deletions: IntCounter,
    delay: Histogram,
}

impl Controller {
    /// Takes over the clocks that were running when the term began.
    fn resume_deadlines(&self) {
        for pod in self.pods.list().iter().filter(|pod| self.concerns(pod)) {
            // Under the lock, like a reconcile.
            let mut deadlines = self.deadlines.lock();
            let node =
                node::named(&self.nodes, &pod.node.0).filter(|_| self.pods.get(&pod.meta.key).is_some());
            let deadline =
                node.and_then(|node| Deadline::stored(pod, &node, Timestamp::now(), Moment::now()));
            deadlines.extend(deadline.map(|deadline| (pod.meta.uid.clone(), deadline)));
        }
    }

    fn patience(&self, pod: &Pod) -> Option<Duration> {
        patience(pod, &*node::named(&self.nodes, &pod.node.0).filter(|_| !pod.meta.is_deleting())?)
    }
}

impl Tender for Controller {
    type Object = Pod;

    fn objects(&self) -> &Cache<Pod> {
        &self.pods
    }

    fn concerns(&self, pod: &Pod) -> bool {
        self.patience(pod).is_some()
    }

    fn restored(&self) {
        self.deadlines.lock().clear();
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        let this = self.clone();
        self.pods.subscribe(move |change| {
            if let Some(old) = change.old.filter(|_| change.new.is_none_or(|new| !this.concerns(new))) {
                this.deadlines.lock().remove(&old.meta.uid);
            }
        });
        let (this, queue) = (self.clone(), queue.clone());
        self.nodes.subscribe(move |change| {
            if change.old.map(|node| &node.taints) != change.new.map(|node| &node.taints) {
                let pods =
                    this.pods.find(change.both().take(1).map(|node| Term::OnNode(&node.meta.key.name)));
                let (threatened, safe): (Vec<_>, Vec<_>) =
                    pods.into_iter().partition(|pod| this.concerns(pod));
                for pod in safe {
                    this.deadlines.lock().remove(&pod.meta.uid);
                }
                keys(threatened).into_iter().for_each(|key| queue.add(key));
            }
        });
        self.resume_deadlines();
    }

    async fn tend(&self, pod: &Pod, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        let now = Moment::now();
        let (node, due) = {
            // Under the lock, so that a taint that has just gone cannot leave its deadline behind.
            let mut deadlines = self.deadlines.lock();
            let Some(node) = node::named(&self.nodes, &pod.node.0) else { return Ok(Action::await_change()) };
            let Some(patience) = patience(pod, &node) else { return Ok(Action::await_change()) };
            let deadline =
                deadlines.entry(pod.meta.uid.clone()).or_insert(Deadline { due: now + patience, patience });
            *deadline = deadline.revised(patience, now);
            (node, deadline.due)
        };
        if now < due {
            return Ok(Action::requeue(due.since(now).min(Duration::from_secs(3600))));
        }
        self.confirmations.confirm(api, (&self.nodes.source().resource, &node), (&self.pods, pod)).await?;
        events.note(
            &self.about(pod),
            "TaintManagerEviction",
            format!("Marking for deletion Pod {}", pod.meta.key),
        );
        let mark = pod_status::disruption(
            pod,
            "DeletionByTaintManager",
            "Taint manager: deleting due to NoExecute taint",
        );
        pod_status::amend(api, pod, json!({"conditions": [mark]})).await?;
        if api.delete(pod.meta.key.path(self.resource()), &pod.meta.uid, None, None).await? {
            self.deletions.inc();
            self.delay.observe(Moment::now().since(due).as_secs_f64());
        }
        Ok(Action::await_change())
    }
}
