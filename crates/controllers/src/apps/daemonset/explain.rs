//! Why a DaemonSet has not rolled out, and why it skips a node.

use std::sync::Arc;

use k8s_openapi::api::core;

use super::placement::{Fit, Obstacle};
use super::view::{DaemonSet, Strategy};
use super::{SPEC, plan};
use crate::apps::history::{History, REVISION_LABEL};
use crate::why::creation::Creator;
use crate::why::pod::Pods;
use crate::why::{Explainer, Found, Narrow, Reader, Reason, Subject, count, sample, some_of, viewed};
use crate::workload::node::Node;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, set: &DaemonSet) -> Found {
    let DaemonSet { meta, spec, raw, .. } = set;
    let nodes = reader.list::<core::v1::Node, Node>("", Narrow::All, |_| true);
    let (pods, history, nodes) =
        tokio::join!(Pods::of(reader, meta, spec), History::read(reader, set), nodes);
    let (pods, history, nodes) = (pods?, history?, nodes?);
    let Some(latest) = history.matching.last() else {
        return Ok(subject
            .says("has no revision of its template")
            .because([reader.overdue(&SPEC, "record one").await]));
    };
    let hash = latest.meta.labels.get(REVISION_LABEL).unwrap_or_default();
    let plan = plan::plan(set, hash, (&nodes, &[]), &pods.views(), reader.now);
    let (status, desired) = (&plan.status, plan.status.desired_number_scheduled);

    let mut causes = Vec::new();
    if !plan.create.is_empty() {
        let creator =
            Creator { subject, meta, raw, controller: &SPEC, failure: None, has_pods: !pods.0.is_empty() };
        causes.push(creator.explain(reader, &format!("the pod for {}", some_of(&plan.create))).await?);
    } else if !plan.delete.is_empty() {
        causes.push(reader.overdue(&SPEC, &format!("delete {}", count(plan.delete.len(), "pod"))).await);
    }
    causes.extend(pods.unavailable(reader, spec.min_ready_seconds).await);
    causes.extend(pods.explain(reader, |it| !it.is_active()).await);
    if causes.is_empty()
        && status.updated_number_scheduled < desired
        && matches!(spec.update_strategy, Strategy::OnDelete)
    {
        causes.push(History::on_delete(subject, latest));
    }

    let placement = spec.placement();
    let has_pod = |node: &Node| pods.0.iter().any(|pod| plan::node_of(pod) == Some(&node.meta.key.name));
    let skipped = nodes.iter().filter(|node| placement.fit(node) != Fit::Wanted && !has_pod(node));
    let why = |node: &&Arc<Node>| match placement.obstacle(node, true) {
        Some(Obstacle::NodeName) => "the template names another node".into(),
        Some(Obstacle::Label(key, value)) => format!("it lacks the label {key}={value} of the nodeSelector"),
        Some(Obstacle::Affinity) => "it does not meet the required node affinity".into(),
        Some(Obstacle::Taint(taint)) => format!("the template does not tolerate its taint {}", taint.key),
        None => "that hangs on an operator that Regent does not know".to_owned(),
    };
    let reason = if desired == 0 { Reason::NoNodeFits } else { Reason::NodeSkipped };
    let skips = async |node: &Arc<Node>| {
        let skip =
            Subject::of::<core::v1::Node>(&node.meta.key).has(reason, format!("is skipped: {}", why(&node)));
        skip.advice("to run there, change the node or the pod template")
    };
    causes.extend(sample(skipped, why, skips).await);
    let message = format!(
        "has {} of {} available, and {} updated",
        status.number_available,
        count(desired, "pod"),
        status.updated_number_scheduled
    );
    Ok(subject.says(message).because(causes))
}
