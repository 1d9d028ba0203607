//! Notices nodes that have stopped reporting, and keeps each node's taints true to its conditions.

pub(super) mod flags;
mod metrics;
pub(super) mod monitor;
pub(super) mod taints;

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use flags::Tuning;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1;
use monitor::{Monitor, Pulse};
use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{IndexKey, Meta, Metadata, Text, Version, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef, Watch};
use serde_json::json;
use taints::Eviction;

use super::patch_node;
use crate::condition::ConditionStatus;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::bulk::all;
use crate::workload::node::{self, Node};
use crate::workload::pod::Pod;
use crate::workload::pod_status;
use crate::{Failure, confirm};

const LEASES: &str = "kube-node-lease";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("node-lifecycle-controller", build)
    .alias("nodelifecycle")
    .account("node-controller")
    .flags(flags::FLAGS);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let nodes = setup.cache::<v1::Node, Node>();
    let this = keep(Reconciler {
        pods: setup.cache::<v1::Pod, _>(),
        leases: setup.watch::<Metadata>(Watch::<Lease>::namespaced(LEASES)).metadata(),
        metrics: metrics::Metrics::new(setup.registry(), &nodes)?,
        nodes,
        reader: setup.manager.reader("node-leases"),
        tuning: Tuning::new(setup.settings)?,
        monitor: Mutex::default(),
        ahead: Mutex::default(),
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|task| if let Task::Node(key) = task { this.nodes.object_ref(key) } else { None })
    .watches(&this.nodes, |node| [Task::Node(node.meta.key.clone())])
    .watches(&this.pods, |pod| {
        let node = pod.is_ready.then(|| node::named(&this.nodes, &pod.node.0)).flatten();
        node.filter(|node| is_unreachable(node)).map(|node| Task::Node(node.meta.key.clone()))
    })
    .on_restore(|| {
        *this.monitor.lock() = Monitor::default();
        this.ahead.lock().clear();
    })
    .queue_name("node_lifecycle_controller")
    .event_source("node-controller")
    .workers(NonZeroUsize::MIN.saturating_add(7))
    .max_backoff(this.tuning.period);
    setup.add(controller)
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Monitor,
    Node(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Monitor => f.write_str("all nodes"),
            Self::Node(key) => key.fmt(f),
        }
    }
}

struct Reconciler {
    nodes: Cache<Node>,
    pods: Cache<Pod>,
    leases: Cache<Meta>,
    /// The manager's own identity, since stock's role may not read Leases.
    reader: Api,
    /// By node, the versions of Leases that were read from the server and that the cache has yet to show.
    ahead: Mutex<HashMap<Text, Version>>,
    tuning: Tuning,
    monitor: Mutex<Monitor>,
    metrics: metrics::Metrics,
}

/// A kubelet that reports its node unready is alive, and keeps its pods' status itself.
fn is_unreachable(node: &Node) -> bool {
    node.condition("Ready") == Some(ConditionStatus::Unknown)
}

impl Reconciler {
    fn backlog(&self) -> Vec<Task> {
        [Task::Monitor].into_iter().chain(self.nodes.keys().into_iter().map(Task::Node)).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Monitor => {
                let action = Action::requeue(self.tuning.period).even_on_failure();
                self.review(context).await?;
                return Ok(action);
            }
            Task::Node(key) => {
                if let Some(node) = self.nodes.get(key) {
                    self.tend(&node, context).await?;
                }
            }
        }
        Ok(Action::await_change())
    }

    fn cached_lease(&self, node: &Text) -> Option<Version> {
        Some(self.leases.get(&Key::new(LEASES, node))?.version.clone())
    }

    async fn review(&self, context: &Context) -> Result<(), Error> {
        let _timer = self.metrics.reviews.start_timer();
        let ahead = {
            let mut ahead = self.ahead.lock();
            ahead.retain(|name, read| {
                self.cached_lease(name).as_ref() < Some(read) && node::present(&self.nodes, name).is_some()
            });
            ahead.clone()
        };
        let lease = |node: &Node| {
            ahead.get(&node.meta.key.name).cloned().or_else(|| self.cached_lease(&node.meta.key.name))
        };
        // A node that cannot be decoded is not judged.
        let nodes = decodable_only(|| self.nodes.list());
        let mut findings = self.monitor.lock().review(&nodes, lease, &self.tuning, Moment::now());
        // While the cache is behind we hear of heartbeats late, and an outage of all could pass for one of a few.
        findings.evictions.retain(|(_, eviction)| ahead.is_empty() || *eviction != Eviction::Begin);
        let condemned =
            all(findings.silent.iter().map(|(node, pulse)| self.condemn(node, pulse, context)).collect())
                .await;
        let taint = async |(node, eviction): &(Arc<Node>, Eviction)| {
            let Some(taints) = taints::corrected(node, *eviction, Timestamp::now()) else { return Ok(()) };
            patch_node(&context.api, node, None, json!({"spec": {"taints": taints}})).await?;
            self.metrics
                .evictions
                .with_label_values(&[self.metrics.zones.admit(&monitor::zone_of(node))])
                .inc_by((*eviction == Eviction::Begin).into());
            Ok(())
        };
        all(findings.evictions.iter().map(taint).collect()).await.outcome.and(condemned.outcome)
    }

    async fn condemn(&self, node: &Node, (lease, _): &Pulse, context: &Context) -> Result<(), Error> {
        let _timer = self.metrics.verdicts.start_timer();
        // It may be our watch that has fallen silent. For that of nodes, the write's own condition covers this.
        let lookup =
            self.reader.find::<Metadata>(self.leases.resource().collection(LEASES), &node.meta.key.name);
        let live = context.api.unless_stopping(lookup).await?;
        if let Some(live) = live.filter(|live| Some(&live.0.version) != lease.as_ref()) {
            self.ahead.lock().insert(node.meta.key.name.clone(), live.0.version.clone());
            return Ok(());
        }
        let now = Timestamp::now();
        let unknown =
            ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"].into_iter().filter_map(|kind| {
                let mut condition = json!({"type": kind, "status": "Unknown", "lastTransitionTime": now});
                let (reason, message) = match node.condition(kind) {
                    Some(ConditionStatus::Unknown) => return None,
                    Some(_) => ("NodeStatusUnknown", "Kubelet stopped posting node status."),
                    None => {
                        condition["lastHeartbeatTime"] = json!(node.meta.created);
                        ("NodeStatusNeverUpdated", "Kubelet never posted node status.")
                    }
                };
                (condition["reason"], condition["message"]) = (reason.into(), message.into());
                Some(condition)
            });
        patch_node(
            &context.api,
            node,
            Some("status"),
            json!({"status": {"conditions": Vec::from_iter(unknown)}}),
        )
        .await?;
        if node.is_ready() {
            let message = format!("Node {} status is now: NodeNotReady", node.meta.key);
            context.events.note(&ObjectRef::new(self.nodes.resource(), &node.meta), "NodeNotReady", message);
        }
        Ok(())
    }

    async fn tend(&self, node: &Node, Context { api, events, .. }: &Context) -> Result<(), Error> {
        let mut patch = json!({});
        if let Some(taints) = taints::corrected(node, Eviction::AsItIs, Timestamp::now()) {
            patch["spec"]["taints"] = json!(taints);
        }
        for (label, value) in taints::legacy_labels(node) {
            patch["metadata"]["labels"][label] = value.into();
        }
        let amended = if patch == json!({}) { Ok(()) } else { patch_node(api, node, None, patch).await };
        let pods = if is_unreachable(node) {
            decodable_only(|| self.pods.find([IndexKey::OnNode(&node.meta.key.name)]))
        } else {
            Vec::new()
        };
        let mark = async |pod: &Arc<Pod>| {
            let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": Timestamp::now()});
            pod_status::patch(api, pod, json!({"conditions": [unready]})).await?;
            events.warn(
                &ObjectRef::new(self.pods.resource(), &pod.meta),
                "NodeNotReady",
                "Node is not ready",
            );
            Ok(())
        };
        // A conflict says that the node has changed, and it may have come back.
        if amended.as_ref().is_err_and(Error::is_conflict) {
            return amended;
        }
        // Marking takes the pods out of their Services, and a kubelet that has come back may not undo it.
        if pods.iter().any(|pod| pod.is_ready) {
            let (nodes, key) = (self.nodes.resource(), &node.meta.key);
            let live = confirm::live::<Node>(api, nodes, key).await?;
            confirm::require(live.is_none_or(|live| is_unreachable(&live)), nodes, key)?;
        }
        all(pods.iter().filter(|pod| pod.is_ready).map(mark).collect()).await.outcome.and(amended)
    }
}
