//! Why a node is not ready, or its drain does not end.

use k8s_openapi::api::core::v1;
use regent_runtime::Key;

use super::pod::{Described, Pods};
use super::{Explainer, Finding, Found, Narrow, Reader, Reason, Subject, count, viewed};
use crate::condition::ConditionStatus;
use crate::policy::disruption;
use crate::workload::node::Node;

/// `None` if it is ready.
pub(crate) async fn outage(reader: &Reader, name: &str) -> Found<Option<Finding>> {
    let key = Key::cluster_scoped(name);
    let subject = Subject::of::<v1::Node>(&key);
    Ok(match reader.get::<v1::Node, Node>(&key).await? {
        Some(node) => unready(&subject, &node),
        None => Some(
            subject
                .has(Reason::NodeNotReady, "does not exist")
                .advice("register it again, or let its pods be collected"),
        ),
    })
}

fn unready(subject: &Subject, node: &Node) -> Option<Finding> {
    let message = match node.condition("Ready") {
        Some(ConditionStatus::True) => return None,
        Some(ConditionStatus::False) => "is not ready, says its kubelet",
        _ => "does not report",
    };
    let taint = subject.kubectl("taint", &["node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"]);
    let advice = format!(
        "mend its kubelet or its network; only if the machine is off, {taint} frees its pods and disks, and would corrupt what it still writes"
    );
    Some(subject.has(Reason::NodeNotReady, message).since(node.ready_changed).advice(advice))
}

pub(crate) async fn pods_on(reader: &Reader, namespace: &str, node: &str) -> Found<Pods> {
    let narrow = Narrow::Fields(format!("spec.nodeName={node}"));
    reader.list::<v1::Pod, Described>(namespace, narrow, |it| *it.node == *node).await.map(Pods)
}

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, node: &Node) -> Found {
    let outage = unready(subject, node);
    if !node.is_unschedulable {
        return Ok(outage.unwrap_or_else(|| subject.says("is ready, and is not being drained")));
    }
    let mut pods = pods_on(reader, "", &node.meta.key.name).await?;
    // A drain leaves daemons and static pods.
    pods.0
        .retain(|it| it.meta.controller().is_none_or(|owner| !["DaemonSet", "Node"].contains(&&*owner.kind)));
    let mut causes = disruption::explain::blocking(reader, &pods).await?;
    causes.extend(pods.explain(reader, |it| it.meta.is_deleting()).await);
    let left = count(pods.0.len(), "pod");
    Ok(match causes.is_empty() {
        true => outage.unwrap_or_else(|| {
            subject.says(format!("is cordoned, with {left} to evict, and no budget blocks that"))
        }),
        false => {
            subject.says(format!("is cordoned, and its drain is held up with {left} left")).because(causes)
        }
    })
}
