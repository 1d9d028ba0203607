//! Why a budget allows no eviction, and which budgets block a drain.
//!
//! The API server grants evictions by the stored status. The plan tells whether that status is still right.

use std::sync::Arc;

use k8s_openapi::api::{core, policy};

use super::view::DisruptionBudget;
use super::{SPEC, plan};
use crate::object::Selects;
use crate::why::pod::{Described, Pods};
use crate::why::{
    Explainer, Finding, Found, Narrow, Reader, Reason, Subject, count, sample, some_of, viewed,
};
use crate::workload::pod::Phase;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, budget: &DisruptionBudget) -> Found {
    let DisruptionBudget { meta, spec, status: stored, .. } = budget;
    let is_current = stored.observed_generation >= meta.generation;
    if is_current && stored.disruptions_allowed > 0 {
        return Ok(subject.says(format!("allows {}", count(stored.disruptions_allowed, "eviction"))));
    }
    let pods = Pods(reader.selected::<core::v1::Pod, _>(&meta.key.namespace, spec.selector()).await?);
    let status = plan::plan(budget, &pods.views(), stored.expected_pods, reader.now).status;
    let verdict = stored.conditions.get(plan::ALLOWED);
    let closed = |why: String| {
        subject
            .has(Reason::DisruptionBudget, format!("allows no eviction: {why}"))
            .since(verdict.and_then(|it| it.since()))
    };
    if let Some(failure) = verdict.filter(|it| it.reason == plan::SYNC_FAILED) {
        return Ok(
            closed(failure.message.clone()).advice("give minAvailable as a number, which needs no owner")
        );
    }
    if pods.0.is_empty() {
        return Ok(subject.says("selects no pod, and so blocks no eviction"));
    }
    if !is_current || status.disruptions_allowed > 0 {
        return Ok(subject
            .says("allows no eviction")
            .because([reader.overdue(&SPEC, "count its pods").await]));
    }
    let (healthy, desired, expected) = (status.current_healthy, status.desired_healthy, status.expected_pods);
    let finding =
        closed(format!("it needs {desired} healthy, and has {healthy} of {}", count(expected, "pod")));
    if desired >= expected {
        return Ok(finding.advice(
            "it allows none even with every pod ready: add a replica, or ease minAvailable or maxUnavailable",
        ));
    }
    let down = pods.explain(reader, |it| it.meta.is_deleting() || !it.is_ready && !it.has_ended()).await;
    Ok(match down.is_empty() {
        true => {
            finding.advice("ask about the workload, whose other pods are missing or have just been evicted")
        }
        false => finding.because(down),
    })
}

/// The budgets for which the API server would refuse to evict one of `pods`.
pub(crate) async fn blocking(reader: &Reader, pods: &Pods) -> Found<Vec<Finding>> {
    // The server asks no budget about the others.
    let guarded = Vec::from_iter(pods.0.iter().filter(|it| it.is_active() && it.phase != Phase::Pending));
    if guarded.is_empty() {
        return Ok(Vec::new());
    }
    let budgets =
        reader.list::<policy::v1::PodDisruptionBudget, DisruptionBudget>("", Narrow::All, |_| true).await?;
    let (mut blocked, mut findings) = (Vec::<(&Arc<DisruptionBudget>, &Arc<Described>)>::new(), Vec::new());
    for pod in guarded {
        let covers = |it: &&Arc<DisruptionBudget>| {
            it.meta.key.namespace == pod.meta.key.namespace && it.spec.selector().matches(&pod.meta.labels)
        };
        match Vec::from_iter(budgets.iter().filter(covers))[..] {
            [] => {}
            [budget] => blocked.extend(refuses(budget, pod.is_ready).then_some((budget, pod))),
            ref several => {
                let names = some_of(several.iter().map(|it| &it.meta.key.name));
                let finding = pod.subject().has(
                    Reason::DisruptionBudget,
                    format!("cannot be evicted, since several budgets select it: {names}"),
                );
                findings.push(
                    finding
                        .since(several.iter().map(|it| it.meta.created).max())
                        .advice("narrow their selectors"),
                );
            }
        }
    }
    findings.truncate(3);
    let one = async |(budget, pod): (&Arc<DisruptionBudget>, &Arc<Described>)| {
        let subject = Subject::of::<policy::v1::PodDisruptionBudget>(&budget.meta.key);
        pod.subject()
            .says("cannot be evicted")
            .because([subject.or_unread(explain(reader, &subject, budget).await)])
    };
    findings.extend(sample(blocked, |(budget, _)| budget.meta.uid.clone(), one).await);
    Ok(findings)
}

/// A pod that is not ready costs the budget nothing, and may go while that is met.
fn refuses(DisruptionBudget { meta, spec, status, .. }: &DisruptionBudget, is_ready: bool) -> bool {
    let is_met = status.desired_healthy > 0 && status.current_healthy >= status.desired_healthy;
    let is_free = !is_ready && (is_met || spec.unhealthy_pod_eviction_policy == "AlwaysAllow");
    !is_free && (status.disruptions_allowed <= 0 || status.observed_generation < meta.generation)
}
