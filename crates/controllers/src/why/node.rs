//! Why a node is not ready, or its drain does not end.

use k8s_openapi::api::core::v1;
use regent_runtime::Key;

use super::pod::{Described, Pods};
use super::{Explainer, Finding, Found, Narrow, Reader, Reason, Reporting, Subject, count, viewed};
use crate::condition::ConditionStatus;
use crate::policy::disruption;
use crate::workload::node::Node;

/// `None` if it is ready.
pub(crate) async fn outage(reader: &Reader, name: &str) -> Found<Option<Finding>> {
    Ok(readiness(reader, name).await?.map(|(finding, _)| finding))
}

/// Also whether its kubelet still reports.
pub(super) async fn readiness(reader: &Reader, name: &str) -> Found<Option<(Finding, bool)>> {
    let key = Key::cluster_scoped(name);
    let down = |message: String| Subject::of::<v1::Node>(&key).has(Reason::NodeNotReady, message);
    let Some(node) = reader.get::<v1::Node, Reporting>(&key).await? else {
        return Ok(Some((
            down("does not exist".into()).advice("register it again, or let its pods be collected"),
            false,
        )));
    };
    Ok(match node.condition("Ready") {
        Some(ready) if ready.status == ConditionStatus::True => None,
        Some(ready) if ready.status == ConditionStatus::False => Some((
            down(format!("is not ready: {}", ready.message))
                .since(ready.since())
                .advice("mend what its kubelet names"),
            true,
        )),
        ready => {
            let silent = down("does not report".into()).since(ready.and_then(|it| it.since()));
            let taint = silent
                .subject
                .kubectl("taint", &["node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"]);
            let advice = format!(
                "mend its kubelet or its network; only if the machine is off, {taint} frees its pods and disks, and would corrupt what it still writes"
            );
            Some((silent.advice(advice), false))
        }
    })
}

pub(crate) async fn pods_on(reader: &Reader, namespace: &str, node: &str) -> Found<Pods> {
    let narrow = Narrow::Fields(format!("spec.nodeName={node}"));
    reader.list::<v1::Pod, Described>(namespace, narrow, |it| *it.node == *node).await.map(Pods)
}

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, node: &Node) -> Found {
    let outage = outage(reader, &node.meta.key.name).await?;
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
