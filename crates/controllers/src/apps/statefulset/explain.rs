//! Why a StatefulSet has not rolled out.

use jiff::SignedDuration;
use k8s_openapi::api::core;
use regent_runtime::api::Resource;
use regent_runtime::view::Metadata;

use super::plan::{self, Rollout};
use super::view::{Management, StrategyType};
use super::{SPEC, StatefulSet};
use crate::apps::history::History;
use crate::why::creation::Creator;
use crate::why::pod::Pods;
use crate::why::{Explainer, Finding, Found, Reader, Reason, Subject, count, deletion, viewed};

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, set: &StatefulSet) -> Found {
    let StatefulSet { meta, spec, status: stored, .. } = set;
    let (pods, history) = tokio::join!(Pods::of(reader, meta, spec), History::read(reader, set));
    let (mut pods, history) = (pods?, history?);
    let Some(latest) = history.matching.last() else {
        return Ok(subject
            .says("has no revision of its template")
            .because([reader.overdue(&SPEC, "record one").await]));
    };
    let rollout = Rollout::new(set, &history, &latest.meta.key.name);
    let plan = plan::plan(set, &pods.views(), &rollout, |_| false, reader.features, reader.now);
    let (status, wanted) = (&plan.status, count(spec.replicas, "pod"));
    let mut finding = subject.says(format!(
        "has {} of {wanted} available, and {} updated",
        status.available_replicas, status.updated_replicas
    ));

    if let Some((ordinal, _)) = plan.create.first() {
        finding.because.push(missing(reader, subject, set, *ordinal, !pods.0.is_empty()).await?);
    } else if let Some(pod) = plan.delete.first() {
        finding.because.push(reader.overdue(&SPEC, &format!("delete pod {}", pod.meta.key.name)).await);
    }
    let min_ready = SignedDuration::from_secs(spec.min_ready_seconds);
    pods.0.retain(|it| !it.is_active() || !it.is_available(min_ready, reader.now));
    pods.0.sort_by_key(|it| set.ordinal_of(&it.meta.key.name));
    let lowest = pods.0.first().and_then(|it| set.ordinal_of(&it.meta.key.name));
    if let Some(ordinal) =
        lowest.filter(|_| spec.pod_management_policy == Management::OrderedReady && finding.is_healthy())
    {
        pods.0.truncate(1);
        finding.message += &format!(", and waits on ordinal {ordinal}");
    }
    let mut down = pods.unavailable(reader, spec.min_ready_seconds).await;
    down.extend(pods.explain(reader, |it| !it.is_active()).await);
    if let Some(blocker) = &plan.blocker {
        let pod = Subject::of::<core::v1::Pod>(&blocker.meta.key);
        let outdated = pod.has(
            Reason::OutdatedPods,
            "has an old template and is not ready, and an ordered set replaces only a healthy pod",
        );
        down = vec![outdated.since(latest.meta.created).advice(format!(
            "run {}; it comes back with the new template",
            pod.kubectl("delete", &["--wait=false"])
        ))];
    }
    finding.because.extend(down);

    let partition = spec.update_strategy.rolling_update.as_ref().map_or(0, |it| it.partition);
    let held = match spec.update_strategy.r#type {
        _ if !finding.is_healthy() => None,
        _ if status.updated_replicas >= spec.replicas && stored.observed_generation >= meta.generation => {
            None
        }
        StrategyType::RollingUpdate if partition > 0 && status.updated_replicas < spec.replicas => {
            let patch = r#"{"spec":{"updateStrategy":{"rollingUpdate":{"partition":0}}}}"#;
            let held = subject
                .has(Reason::Partitioned, format!("keeps the old template below its partition, {partition}"));
            Some(
                held.since(latest.meta.created)
                    .advice(format!("to go on, run {}", subject.kubectl("patch", &["-p", patch]))),
            )
        }
        StrategyType::OnDelete if status.updated_replicas < spec.replicas => {
            Some(History::on_delete(subject, latest))
        }
        _ => Some(reader.overdue(&SPEC, "take its next step").await),
    };
    Ok(finding.because(held))
}

/// Why the pod of this ordinal has not been made.
async fn missing(
    reader: &Reader,
    subject: &Subject,
    set: &StatefulSet,
    ordinal: i64,
    has_pods: bool,
) -> Found<Finding> {
    let (StatefulSet { meta, raw, .. }, name) = (set, set.pod_name(ordinal));
    let claims = set
        .spec
        .claims
        .iter()
        .map(|it| (Resource::of::<core::v1::PersistentVolumeClaim>(), it.claim_name(&name)));
    for (resource, name) in [(Resource::of::<core::v1::Pod>(), name.clone())].into_iter().chain(claims) {
        let key = meta.key.sibling(name);
        match reader.get_of::<Metadata>(&resource, &key).await.unwrap_or_default() {
            Some(it) if it.0.is_deleting() => return Ok(deletion::explain(reader, &resource, &it.0).await),
            Some(it)
                if &*resource.kind == "Pod"
                    && it.0.controller().is_none_or(|owner| owner.uid != meta.uid) =>
            {
                let taken = Subject::new(&resource, &key)
                    .has(Reason::NameTaken, "has the name of this ordinal, and is not the set's");
                return Ok(taken
                    .since(it.0.created.max(meta.created))
                    .advice("delete it, or give it the set's labels and no other owner"));
            }
            _ => {}
        }
    }
    Creator { subject, meta, raw, controller: &SPEC, failure: None, has_pods }
        .explain(reader, &format!("pod {name}"))
        .await
}
