//! Force-deletes the pods that no kubelet will ever finish, and the oldest of too many that have ended.
//!
//! It sweeps the whole cache, because an index by node or by phase would cost every pod memory.

mod plan;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1;
use parking_lot::Mutex;
use plan::{Quarantine, Reason};
use prometheus::{IntCounterVec, register_int_counter_vec_with_registry};
use serde_json::json;
use tokio::sync::Notify;

use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Key, Metadata, Text};
use crate::client::{Api, Error};
use crate::controllers::confirm;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::workload::bulk::all;
use crate::controllers::workload::node::{self, Node};
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::pod_status;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject};

const SWEEP: &str = "pods";
const PERIOD: Duration = Duration::from_secs(20);
/// Before a sweep that a change has asked for. Most such pods are gone by then without our help.
const GATHERING: Duration = Duration::from_secs(1);

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let counter = |name: &str, help: &str| {
        register_int_counter_vec_with_registry!(
            name,
            help,
            &["namespace", "reason"],
            setup.manager.registry()
        )
    };
    let controller = Controller {
        pods: setup.cache::<v1::Pod, _>(),
        nodes: setup.cache::<v1::Node, _>(),
        namespaces: setup.cache::<v1::Namespace, _>(),
        counted: Mutex::default(),
        threshold: setup.settings.terminated_pod_threshold,
        quarantine: Mutex::default(),
        is_needed: Notify::new(),
        attempts: counter("pod_gc_collector_force_delete_pods_total", "Attempts to force-delete a pod.")?,
        errors: counter("pod_gc_collector_force_delete_pod_errors_total", "Attempts that failed.")?,
    };
    let settings = Settings {
        queue: "orphaned_pods_nodes".into(),
        caches: vec![controller.pods.clone(), controller.nodes.clone()],
        workers: 1,
        longest_backoff: PERIOD,
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    pods: Arc<Cache<Pod>>,
    nodes: Arc<Cache<Node>>,
    /// Only for the metrics, so nothing waits for it.
    namespaces: Arc<Cache<Metadata>>,
    /// The Namespaces that have series.
    counted: Mutex<HashSet<Text>>,
    threshold: Option<usize>,
    quarantine: Mutex<Quarantine>,
    is_needed: Notify,
    attempts: IntCounterVec,
    errors: IntCounterVec,
}

impl Reconciler for Controller {
    type Key = &'static str;

    fn watch(self: &Arc<Self>, _: &Queue<Self::Key>, _: Moment) {
        let this = self.clone();
        self.pods.subscribe(move |change| {
            if change.new.is_some_and(|pod| plan::stuck(pod, |name| this.node(name)).is_some()) {
                this.is_needed.notify_one();
            }
        });
        let this = self.clone();
        self.namespaces.subscribe(move |change| {
            if change.new.is_none() && !this.counted.lock().is_empty() {
                this.is_needed.notify_one();
            }
        });
        let this = self.clone();
        self.nodes.subscribe(move |change| {
            if change.new.is_none_or(plan::is_out_of_service) {
                this.is_needed.notify_one();
            }
        });
    }

    async fn listen(&self, queue: &Queue<Self::Key>) {
        loop {
            self.is_needed.notified().await;
            tokio::time::sleep(GATHERING).await;
            queue.add(SWEEP);
        }
    }

    fn restored(&self) {
        *self.quarantine.lock() = Quarantine::default();
    }

    fn backlog(&self) -> Vec<Self::Key> {
        vec![SWEEP]
    }

    fn subject(&self, _: &Self::Key) -> Option<Subject> {
        None
    }

    async fn reconcile(&self, _: &Self::Key, context: &Context) -> Result<Action, Failure> {
        self.drop_series_of_deleted_namespaces();
        let (api, pods) = (&context.api, decodable_only(|| self.pods.list()));
        let hosts: HashSet<_> = pods.iter().map(|pod| &pod.node.0).filter(|name| !name.is_empty()).collect();
        let missing = hosts.into_iter().filter(|name| self.node(name).is_none());
        let (overdue, next) = self.quarantine.lock().review(missing.cloned(), Moment::now());
        let action = Action::requeue(next.map_or(PERIOD, |next| next.min(PERIOD))).even_on_failure();
        let (mut gone, mut asked) = (HashSet::new(), Ok(()));
        for name in overdue {
            // Our watch of nodes may have frozen.
            match api.get(self.nodes.source().resource.object("", &name)).await {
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
}

impl Controller {
    fn node(&self, name: &Text) -> Option<Arc<Node>> {
        node::present(&self.nodes, name)
    }

    /// Were it running after all, a StatefulSet would start a second pod with the identity of each that we force.
    async fn confirm_out_of_service(&self, api: &Api, name: &Text) -> Result<(), Error> {
        let (nodes, key) = (&self.nodes.source().resource, Key::new("", name.clone()));
        let live = confirm::live::<Node>(api, nodes, &key).await?;
        confirm::require(live.is_some_and(|live| plan::is_out_of_service(&live)), nodes, &key)
    }

    fn drop_series_of_deleted_namespaces(&self) {
        let mut gone = self.counted.lock().clone();
        gone.retain(|name| self.namespaces.get_meta(&Key::new("", name.clone())).is_none());
        self.counted.lock().retain(|name| !gone.contains(name));
        for labels in gone.iter().flat_map(|name| Reason::ALL.map(|reason| [&**name, reason.label()])) {
            // Most of them were never made.
            let _ = [&self.attempts, &self.errors].map(|counter| counter.remove_label_values(&labels));
        }
    }

    async fn remove(&self, api: &Api, pod: &Pod, reason: Reason) -> Result<(), Error> {
        let path = pod.meta.key.path(&self.pods.source().resource);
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
                pod_status::amend(api, pod, status).await?;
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
