//! Force-deletes the pods that no kubelet will ever finish, and the oldest of too many that have ended.
//!
//! It sweeps the whole cache, because an index by node or by phase would cost every pod memory.

mod plan;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use plan::{Quarantine, Reason};
use prometheus::{IntCounterVec, register_int_counter_vec_with_registry};
use regent_base::flag::Kind;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Meta, Metadata, Text, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key, Queue};
use serde_json::json;
use tokio::sync::Notify;

use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::bulk::all;
use crate::workload::node::{self, Node};
use crate::workload::pod::Pod;
use crate::workload::pod_status;
use crate::{Failure, confirm};

const SWEEP: &str = "pods";
const PERIOD: Duration = Duration::from_secs(20);
/// Before a sweep that a change has asked for. Most such pods are gone by then without our help.
const GATHERING: Duration = Duration::from_secs(1);

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("pod-garbage-collector-controller", build)
    .alias("podgc")
    .account("pod-garbage-collector")
    .flags(&[&THRESHOLD]);
const THRESHOLD: Flag<Option<usize>> = Flag::new(
    "terminated-pod-gc-threshold",
    Kind::Int,
    "12500",
    "how many pods that have ended are kept; all, unless above zero",
    |given| given.int(i32::MIN..=i32::MAX).map(|most| (most > 0).then_some(most as usize)),
)
.in_configz("PodGCController", "TerminatedPodGCThreshold");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let counter = |name: &str, help: &str| {
        register_int_counter_vec_with_registry!(name, help, &["namespace", "reason"], setup.registry())
    };

    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        namespaces: setup.optional::<v1::Namespace, Metadata>().metadata(),
        counted: Mutex::default(),
        threshold: setup.flag(&THRESHOLD)?,
        quarantine: Mutex::default(),
        is_needed: Notify::new(),
        attempts: counter("pod_gc_collector_force_delete_pods_total", "Attempts to force-delete a pod.")?,
        errors: counter("pod_gc_collector_force_delete_pod_errors_total", "Attempts that failed.")?,
    });
    let sweep_if = |is_needed: bool| _ = is_needed.then(|| this.is_needed.notify_one());
    let controller =
        Controller::keyed(SPEC.name, || vec![SWEEP], async move |_, context| this.reconcile(&context).await)
            .on(&this.pods, move |change, _| {
                sweep_if(change.new.is_some_and(|pod| plan::stuck(pod, |name| this.node(name)).is_some()))
            })
            .on(&this.nodes, move |change, _| sweep_if(change.new.is_none_or(plan::is_out_of_service)))
            .on(&this.namespaces, move |change, _| {
                sweep_if(change.new.is_none() && !this.counted.lock().is_empty())
            })
            .alongside(|queue| this.gather(queue))
            .on_restore(|| *this.quarantine.lock() = Quarantine::default());
    setup.add(controller.queue_name("orphaned_pods_nodes").workers(NonZeroUsize::MIN).max_backoff(PERIOD))
}

struct Reconciler {
    pods: Cache<Pod>,
    nodes: Cache<Node>,
    /// Only for the metrics, so nothing waits for it.
    namespaces: Cache<Meta>,
    /// The Namespaces that have series.
    counted: Mutex<HashSet<Text>>,
    threshold: Option<usize>,
    quarantine: Mutex<Quarantine>,
    is_needed: Notify,
    attempts: IntCounterVec,
    errors: IntCounterVec,
}

impl Reconciler {
    async fn gather(&self, queue: Queue<&'static str>) {
        loop {
            if tokio::time::timeout(PERIOD, self.is_needed.notified()).await.is_ok() {
                tokio::time::sleep(GATHERING).await;
                queue.add(SWEEP);
            }
            // Outside the sweep, which would be held back while the cache of Namespaces is broken.
            self.drop_series_of_deleted_namespaces();
        }
    }

    async fn reconcile(&self, context: &Context) -> Result<Action, Failure> {
        let (api, pods) = (&context.api, decodable_only(|| self.pods.list()));
        let hosts: HashSet<_> = pods.iter().map(|pod| &pod.node.0).filter(|name| !name.is_empty()).collect();
        let missing = hosts.into_iter().filter(|name| self.node(name).is_none());
        let (overdue, next) = self.quarantine.lock().review(missing.cloned(), Moment::now());
        let action = Action::requeue(next.map_or(PERIOD, |next| next.min(PERIOD))).even_on_failure();
        let (mut gone, mut asked) = (HashSet::new(), Ok(()));
        for name in overdue {
            // Our watch of nodes may have frozen.
            match api.get(self.nodes.resource().object("", &name)).await {
                Ok(node) => gone.extend(node.is_none().then_some(name)),
                Err(error) => asked = Err(error),
            }
        }
        let mut doomed = plan::plan(&pods, |name| self.node(name), &gone, self.threshold);
        let written_off = doomed.iter().filter(|(_, reason)| *reason == Reason::OutOfService);
        for name in HashSet::<Text>::from_iter(written_off.map(|(pod, _)| pod.node.0.clone())) {
            if let Err(error) = self.confirm_out_of_service(api, &name).await {
                doomed.retain(|(pod, reason)| *reason != Reason::OutOfService || pod.node.0 != name);
                asked = Err(error);
            }
        }
        all(doomed.iter().map(|(pod, reason)| self.remove(api, pod, *reason)).collect()).await.outcome?;
        asked?;
        Ok(action)
    }

    fn node(&self, name: &Text) -> Option<Arc<Node>> {
        node::present(&self.nodes, name)
    }

    /// Were it running after all, a StatefulSet would start a second pod with the identity of each that we force.
    async fn confirm_out_of_service(&self, api: &Api, name: &Text) -> Result<(), Error> {
        let (nodes, key) = (self.nodes.resource(), Key::cluster_scoped(name.clone()));
        let live = confirm::live::<Node>(api, nodes, &key).await?;
        confirm::require(live.is_some_and(|live| plan::is_out_of_service(&live)), nodes, &key)
    }

    fn drop_series_of_deleted_namespaces(&self) {
        let mut gone = self.counted.lock().clone();
        gone.retain(|name| self.namespaces.get(&Key::cluster_scoped(name.clone())).is_none());
        self.counted.lock().retain(|name| !gone.contains(name));
        for labels in gone.iter().flat_map(|name| Reason::ALL.map(|reason| [&**name, reason.label()])) {
            // Most of them were never made.
            let _ = [&self.attempts, &self.errors].map(|counter| counter.remove_label_values(&labels));
        }
    }

    async fn remove(&self, api: &Api, pod: &Pod, reason: Reason) -> Result<(), Error> {
        let path = pod.meta.key.path(self.pods.resource());
        let removed = async {
            // Its owner may be waiting for it to end, and no kubelet will say that it has.
            if !pod.has_ended() {
                let mut status = json!({"phase": "Failed", "observedGeneration": pod.meta.generation});
                if reason == Reason::Orphaned {
                    status["conditions"] = json!([pod_status::disruption(
                        pod,
                        "DeletionByPodGC",
                        "PodGC: node no longer exists"
                    )]);
                }
                pod_status::patch(api, pod, status).await?;
            }
            api.delete_at_once(path, &pod.meta.uid).await.map(drop)
        };
        let (outcome, labels) = (removed.await, [&*pod.meta.key.namespace, reason.label()]);
        self.counted.lock().insert(pod.meta.key.namespace.clone());
        self.attempts.with_label_values(&labels).inc();
        if outcome.is_err() {
            self.errors.with_label_values(&labels).inc();
        }
        outcome
    }
}

#[cfg(test)]
mod tests;
