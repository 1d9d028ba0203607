//! Deletes the pods that do not tolerate a node's `NoExecute` taints, when their time is up.

mod confirmation;
pub(super) mod deadline;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use confirmation::Confirmations;
use deadline::{Deadline, patience};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use prometheus::{
    Histogram, IntCounter, register_histogram_with_registry, register_int_counter_with_registry,
};
use regent_base::lifecycle::Moment;
use regent_runtime::view::{IndexKey, Text};
use regent_runtime::{Action, Cache, Change, Context, Controller, Key, Queue};
use serde_json::json;

use crate::Failure;
use crate::index::keys;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::node::{self, Node};
use crate::workload::pod::Pod;
use crate::workload::pod_status;

/// Stock's buckets, in seconds.
pub(crate) const DELAYS: [f64; 12] = [0.005, 0.025, 0.1, 0.5, 1., 2.5, 10., 30., 60., 120., 180., 240.];

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("taint-eviction-controller", build).account("node-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        deadlines: Mutex::default(),
        confirmations: Confirmations::default(),
        deletions: register_int_counter_with_registry!(
            "taint_eviction_controller_pod_deletions_total",
            "Pods deleted for a taint.",
            setup.registry()
        )?,
        delay: register_histogram_with_registry!(
            "taint_eviction_controller_pod_deletion_duration_seconds",
            "Time from the end of a pod's toleration to its deletion.",
            DELAYS.into(),
            setup.registry()
        )?,
    });
    let controller = Controller::new(SPEC.name, &this.pods, async move |pod, context| {
        this.reconcile(&pod, &context).await
    })
    .only(|pod| this.concerns(pod))
    .on(&this.pods, |change, _| {
        if let Some(old) = change.old.filter(|_| change.new.is_none_or(|new| !this.concerns(new))) {
            this.deadlines.lock().remove(&old.meta.uid);
        }
    })
    .on(&this.nodes, |change, queue| this.node_changed(change, queue))
    .on_start(|_| this.resume_deadlines())
    .on_restore(|| this.deadlines.lock().clear());
    setup.add(controller.queue_name("noexec_taint_pod").workers(NonZeroUsize::MIN.saturating_add(7)))
}

struct Reconciler {
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    /// By a pod's UID, when its time is up.
    deadlines: Mutex<HashMap<Text, Deadline>>,
    confirmations: Confirmations,
    deletions: IntCounter,
    delay: Histogram,
}

impl Reconciler {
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

    fn concerns(&self, pod: &Pod) -> bool {
        self.patience(pod).is_some()
    }

    fn node_changed(&self, change: Change<'_, Node>, queue: &Queue<Key>) {
        if change.differs(|node| &node.taints) {
            let pods = self.pods.find([IndexKey::OnNode(&change.key().name)]);
            let (threatened, safe): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| self.concerns(pod));
            for pod in safe {
                self.deadlines.lock().remove(&pod.meta.uid);
            }
            queue.add_all(keys(threatened));
        }
    }

    async fn reconcile(&self, pod: &Pod, context @ Context { api, .. }: &Context) -> Result<Action, Failure> {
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
        self.confirmations.confirm(api, (self.nodes.resource(), &node), (&self.pods, pod)).await?;
        context.note("TaintManagerEviction", format!("Marking for deletion Pod {}", pod.meta.key));
        let mark = pod_status::disruption(
            pod,
            "DeletionByTaintManager",
            "Taint manager: deleting due to NoExecute taint",
        );
        pod_status::patch(api, pod, json!({"conditions": [mark]})).await?;
        if api.delete(pod.meta.key.path(self.pods.resource()), &pod.meta.uid, None, None).await? {
            self.deletions.inc();
            self.delay.observe(Moment::now().since(due).as_secs_f64());
        }
        Ok(Action::await_change())
    }
}
