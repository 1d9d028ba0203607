//! Why a Deployment has not rolled out.

use k8s_openapi::api::{apps, core};

use super::plan::{self, Step};
use super::revision::Revisions;
use super::status::Progress;
use super::{Deployment, SPEC};
use crate::apps::replicaset::{self, ReplicaSet};
use crate::object::Selects;
use crate::why::pod::Pods;
use crate::why::{Explainer, Finding, Found, Reader, Reason, Subject, count, creation, viewed};
use crate::workload::ownership::is_controlled_by;
use crate::workload::template::Template;

pub(crate) const EXPLAIN: Explainer = |reader, kind, key| viewed(reader, kind, key, explain);

async fn explain(reader: &Reader, subject: &Subject, deployment: &Deployment) -> Found {
    let Deployment { meta, spec, status: stored, raw, .. } = deployment;
    let (sets, pods) = tokio::join!(
        reader.selected::<apps::v1::ReplicaSet, ReplicaSet>(&meta.key.namespace, spec.selector()),
        reader.selected::<core::v1::Pod, _>(&meta.key.namespace, spec.selector()),
    );
    let (mut sets, pods, template) = (sets?, Pods(pods?), Template::of(raw)?.digest());
    sets.retain(|set| is_controlled_by(&set.meta, meta));
    let has_pods = |set: &ReplicaSet| pods.controlled_by(&set.meta).0.iter().any(|pod| !pod.has_ended());
    let plan = plan::plan(
        deployment,
        template,
        Revisions::sort(sets, template)?,
        has_pods,
        reader.features,
        reader.now,
    );
    let (revisions, progress) = (&plan.revisions, stored.progress());

    let mut causes = Vec::new();
    for revision in revisions.all().filter(|it| it.set.spec.replicas > 0 || has_pods(&it.set)) {
        let (set, own) = (&revision.set, pods.controlled_by(&revision.set.meta));
        let subject = Subject::of::<apps::v1::ReplicaSet>(&set.meta.key);
        let mut finding =
            subject.or_unread(replicaset::explain::with_pods(reader, &subject, set, &own).await);
        if !spec.is_rolling() && set.spec.replicas == 0 {
            let leaving = own.explain(reader, |it| it.meta.is_deleting() && !it.has_ended()).await;
            finding =
                Finding { message: "must lose its pods first, by the strategy Recreate".into(), ..finding }
                    .because(leaving);
        }
        // The current one comes first, and while that is held up the old ones are no news.
        if !finding.is_healthy() {
            causes.push(finding);
            break;
        }
    }
    let is_resizing = revisions.all().any(|it| it.shape.replicas != it.set.spec.replicas);
    if spec.paused {
        let paused = subject.has(Reason::Paused, "is paused, so no change of its template rolls out");
        let since = progress.filter(|_| stored.is(Progress::Paused)).and_then(|it| it.since());
        return Ok(paused
            .since(since)
            .advice(format!("run {}", subject.kubectl("rollout resume", &[])))
            .because(causes));
    } else if !spec.has_known_strategy() {
        causes.push(subject.has(Reason::Unknown, "has a strategy that Regent does not know"));
    } else if let (Step::Create(_), Some(failure)) =
        (&plan.step, progress.filter(|_| stored.is(Progress::CreateFailed)))
    {
        causes.push(creation::refused(subject, "its ReplicaSet", &failure.message, failure.since()));
    } else if matches!(plan.step, Step::Create(_)) {
        causes.push(reader.overdue(&SPEC, "create its ReplicaSet").await);
    } else if causes.is_empty()
        && (is_resizing || !plan.status.is_complete(spec) || stored.observed_generation < meta.generation)
    {
        causes.push(reader.overdue(&SPEC, "take its next step").await);
    }
    let available = revisions.current.as_ref().map_or(0, |it| it.available());
    let late = if stored.is(Progress::TimedOut) { ", and is past its progress deadline" } else { "" };
    Ok(subject
        .says(format!("has {available} of {} updated and available{late}", count(spec.replicas, "pod")))
        .because(causes))
}
