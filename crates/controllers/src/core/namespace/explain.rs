//! What keeps a Namespace that is being deleted.

use k8s_openapi::api::core::v1;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use regent_runtime::Key;
use regent_runtime::view::Meta;
use serde::Deserialize;

use super::report::{CONTENT_FAILURE, REMAINS};
use super::{FINALIZER, GRACE, SPEC, sweep};
use crate::condition::{ConditionStatus, Conditions};
use crate::object::{Indexed, Object};
use crate::why::{Finding, Found, Reader, Reason, Reporting, Subject, count, deletion};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    finalizers: Vec<String>,
}

impl Indexed for Spec {}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

/// `None` once its spec has no finalizer left.
pub(crate) async fn content(reader: &Reader, subject: &Subject, meta: &Meta) -> Found<Option<Finding>> {
    let Some(namespace) = reader.get::<v1::Namespace, Object<Spec, Status>>(&meta.key).await? else {
        return Ok(None);
    };
    let finalizers = &namespace.spec.finalizers;
    if !finalizers.iter().any(|it| it == FINALIZER) {
        return Ok(finalizers.first().map(|finalizer| {
            let held =
                subject.has(Reason::Finalizer, format!("is held by the finalizer {finalizer} in its spec"));
            held.since(meta.deleted).advice(deletion::finalizer_advice(finalizer))
        }));
    }
    let mut left = deletion::of_every_kind(reader, &meta.key.name, deletion::Among::All, &|_| true).await;
    let is_blind = !reader.unread().is_empty();
    let message = format!(
        "has {} left{}",
        count(left.len(), "object"),
        if is_blind { " that could be read" } else { "" }
    );
    if left.iter().any(|(resource, _)| sweep::goes_first(resource)) {
        left.retain(|(resource, it)| {
            sweep::goes_first(resource) || it.0.is_deleting() && !it.0.finalizers.is_empty()
        });
    }
    let failure =
        namespace.status.conditions.get(CONTENT_FAILURE).filter(|it| it.status == ConditionStatus::True);
    let is_fresh =
        meta.deleted.is_some_and(|time| reader.now.duration_since(time).unsigned_abs() < 2 * GRACE);
    let undone = async |work: &str| match (failure, reader.absence_of(&SPEC).await) {
        (_, Some(absence)) => absence,
        (Some(failure), _) => subject
            .has(Reason::ContentNotDeleted, format!("cannot be emptied: {}", failure.message))
            .since(failure.since())
            .advice("mend the webhook or policy that is named; it is tried again by itself"),
        (None, _) if is_fresh => {
            subject.has(Reason::Terminating, "is about to be emptied").since(meta.deleted)
        }
        (None, _) => reader.overdue(&SPEC, work).await,
    };
    let mut causes = deletion::remaining(reader, left, async || undone("delete it").await).await;
    for (group, version) in &reader.catalog.unavailable {
        causes.push(unavailable(reader, group, version).await);
    }
    let remains = REMAINS
        .iter()
        .filter_map(|kind| namespace.status.conditions.get(kind))
        .filter(|it| it.status == ConditionStatus::True);
    let remains = Vec::from_iter(remains.map(|it| &*it.message)).join("; ");
    if causes.is_empty() && is_blind && !remains.is_empty() {
        causes.push(
            subject
                .has(Reason::Unreadable, format!("reports more: {remains}"))
                .advice("ask again with an identity that can read those"),
        );
    } else if causes.is_empty() {
        causes.push(undone("let it go").await);
    }
    Ok(Some(subject.says(message).since(meta.deleted).because(causes)))
}

pub(crate) async fn unavailable(reader: &Reader, group: &str, version: &str) -> Finding {
    let key = Key::cluster_scoped(format!("{version}.{group}"));
    let service = reader.get::<APIService, Reporting>(&key).await.unwrap_or_default();
    let verdict = service
        .as_ref()
        .and_then(|it| it.condition("Available"))
        .filter(|it| it.status != ConditionStatus::True);
    let detail = verdict.map(|it| format!(": {}", it.message)).unwrap_or_default();
    Subject::of::<APIService>(&key)
        .has(Reason::ApiUnavailable, format!("does not answer for {group}/{version}{detail}"))
        .since(verdict.and_then(|it| it.since()))
        .advice("mend its server; if you delete the APIService instead, what that server stores is never cleaned up")
}
