//! Why a ReplicaSet or a ReplicationController has not the pods that it asks for.

use k8s_openapi::api::apps;

use super::plan::{Step, plan};
use super::{LEGACY_SPEC, REPLICA_FAILURE, ReplicaSet, SPEC};
use crate::why::creation::{self, Creator};
use crate::why::pod::Pods;
use crate::why::{Explainer, Found, Reader, Reason, Subject, count, viewed};
use crate::workload::pod::Phase;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, set: &ReplicaSet) -> Found {
    with_pods(reader, subject, set, &Pods::of(reader, &set.meta, &set.spec).await?).await
}

pub(in crate::apps) async fn with_pods(
    reader: &Reader,
    subject: &Subject,
    set: &ReplicaSet,
    pods: &Pods,
) -> Found {
    let ReplicaSet { meta, spec, status: stored, raw, .. } = set;
    let controller =
        if *subject == Subject::of::<apps::v1::ReplicaSet>(&meta.key) { &SPEC } else { &LEGACY_SPEC };
    let plan = plan(set, &pods.views(), Vec::new, &[], false, reader.now);
    let (failure, status) = (stored.conditions.get(REPLICA_FAILURE), &plan.status);
    let mut causes = Vec::new();
    match (&plan.step, failure) {
        (Step::Rest, _) => {}
        (Step::Create(_), _) => {
            let creator = Creator { subject, meta, raw, controller, failure, has_pods: !pods.0.is_empty() };
            causes.push(creator.explain(reader, &count(spec.replicas - status.replicas, "pod")).await?);
        }
        (Step::Delete(_), Some(failure)) => {
            causes.push(creation::refused(subject, "a delete", &failure.message, failure.since()))
        }
        (Step::Delete(surplus), None) => {
            causes.push(reader.overdue(controller, &format!("delete {}", count(surplus.len(), "pod"))).await)
        }
        (Step::BackOff { failures }, _) => {
            let delayed = subject.has(
                Reason::BackOff,
                format!("delays its next pod, since the last {failures} failed at once"),
            );
            causes.push(delayed.because(pods.explain(reader, |it| it.phase == Phase::Failed).await));
        }
    }
    causes.extend(pods.unavailable(reader, spec.min_ready_seconds).await);
    if causes.is_empty()
        && (stored.observed_generation, stored.available_replicas)
            != (meta.generation, status.available_replicas)
    {
        causes.push(reader.overdue(controller, "update its status").await);
    }
    Ok(subject
        .says(format!("has {} of {} available", status.available_replicas, count(spec.replicas, "pod")))
        .because(causes))
}
