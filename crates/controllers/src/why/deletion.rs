//! Why an object that was deleted is still there.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1;
use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, Metadata};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::pod::Described;
use super::{Finding, Found, Narrow, Reader, Reason, Subject, count, finalizers, node, sample};
use crate::batch::job;
use crate::core::{garbage, namespace};
use crate::discovery::Verb;
use crate::object::{Indexed, Object};
use crate::storage::protection;
use crate::workload::selector::Selector;

pub(crate) use super::finalizers::advice as finalizer_advice;

const DEEPEST: usize = 8;
const DEFINITION_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
/// A kubelet needs a moment after the grace period to kill a pod and say so.
const KILL: SignedDuration = SignedDuration::from_secs(30);

pub(crate) enum Among {
    All,
    Labelled(String),
    AllButPods,
}

/// Objects of any kinds.
pub(crate) type Assorted<'a> = Vec<(&'a Resource, Arc<Metadata>)>;

pub(crate) fn explain<'a>(
    reader: &'a Reader,
    resource: &'a Resource,
    meta: &'a Meta,
) -> LocalBoxFuture<'a, Finding> {
    async move {
        let subject = Subject::new(resource, &meta.key);
        let (is_cycle, depth) = {
            let trail = reader.trail.lock();
            (trail.contains(&meta.uid), trail.len())
        };
        // Its own ephemeral claim waits for it to stop, which is no cycle.
        if is_cycle && &*resource.plural == "pods" {
            return subject.says("mounts it until it has stopped");
        }
        if is_cycle {
            let advice =
                "take blockOwnerDeletion off one of these owner references; they then go in any order";
            return subject
                .has(Reason::Finalizer, "waits for itself, through a cycle of owners")
                .since(meta.deleted)
                .advice(advice);
        }
        if depth == DEEPEST {
            return subject
                .has(Reason::Unknown, "is being deleted too")
                .since(meta.deleted)
                .advice("ask about it to follow the chain further");
        }
        reader.trail.lock().push(meta.uid.clone());
        let holds = holds(reader, resource, meta).await;
        reader.trail.lock().pop();
        match <[_; 1]>::try_from(holds) {
            Ok([only]) if only.subject == subject => {
                Finding { message: format!("is being deleted, and {}", only.message), ..only }
            }
            Ok(only) => subject.says("is being deleted").since(meta.deleted).because(only),
            Err(none) if none.is_empty() => subject
                .has(Reason::Unknown, "is being deleted, and no finalizer holds it; the cause is unknown")
                .since(meta.deleted)
                .advice("delete it again"),
            Err(several) => subject.says("is being deleted").since(meta.deleted).because(several),
        }
    }
    .boxed_local()
}

async fn holds(reader: &Reader, resource: &Resource, meta: &Meta) -> Vec<Finding> {
    let (subject, mut holds) = (Subject::new(resource, &meta.key), Vec::new());
    let own = match (&*resource.group, &*resource.plural) {
        ("", "pods") => stopping(reader, meta).await.transpose(),
        ("", "namespaces") => namespace::explain::content(reader, &subject, meta).await.transpose(),
        _ => None,
    };
    holds.extend(own.map(|found| subject.or_unread(found)));
    for finalizer in meta.finalizers.iter().map(|it| &**it) {
        let waits = |causes| {
            subject
                .says(format!("is held by the finalizer {finalizer}"))
                .since(meta.deleted)
                .because([causes])
        };
        let found = match finalizer {
            garbage::FOREGROUND => dependents(reader, resource, meta).await,
            garbage::ORPHAN => Ok(waits(reader.overdue(&garbage::SPEC, "free its dependents").await)),
            // It goes once the pod has stopped.
            job::TRACKING if !holds.is_empty() => continue,
            job::TRACKING => Ok(waits(reader.overdue(&job::SPEC, "count it").await)),
            _ if finalizers::waits_for_protection(meta, finalizer) => continue,
            DEFINITION_CLEANUP => instances(reader, &subject, meta).await,
            _ => match protection::explain::users(reader, &subject, meta, finalizer).await {
                Some(found) => found,
                None => Ok(finalizers::foreign(reader, resource, meta, finalizer).await),
            },
        };
        holds.push(subject.or_unread(found));
    }
    holds
}

/// `None` once its kubelet has let it go.
async fn stopping(reader: &Reader, meta: &Meta) -> Found<Option<Finding>> {
    let pod = reader.get::<v1::Pod, Described>(&meta.key).await?;
    let Some(pod) = pod.filter(|it| !it.node.is_empty() && !it.is_forced()) else { return Ok(None) };
    let (subject, message) = (pod.subject(), format!("waits for the kubelet of {} to stop it", &*pod.node));
    let is_late = meta.deleted.is_some_and(|deadline| reader.now.duration_since(deadline) > KILL);
    let finding = match node::outage(reader, &pod.node).await.unwrap_or_default() {
        Some(outage) => subject.says(message).because([outage]),
        None if is_late => subject
            .has(Reason::Unknown, message + ", well past its grace period; the cause is unknown")
            .advice("read that kubelet's log"),
        None => subject.has(Reason::Terminating, message + ", within its grace period"),
    };
    Ok(Some(finding.since(pod.rare().deletion_asked)))
}

async fn dependents(reader: &Reader, resource: &Resource, owner: &Meta) -> Found {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        selector: Value,
    }
    impl Indexed for Spec {}
    // The API cannot list by owner. A workload's selector finds its dependents without reading every pod.
    let whole = reader.get_of::<Object<Spec, IgnoredAny>>(resource, &owner.key).await.unwrap_or_default();
    let selector = whole
        .and_then(|it| Selector::deserialize(&it.spec.selector).ok())
        .filter(|it| it.is_understood() && !it.is_empty());
    let mut blockers = Vec::new();
    for among in
        selector.iter().map(|it| Among::Labelled(it.to_string())).chain([Among::AllButPods, Among::All])
    {
        let is_blocker = |it: &Metadata| it.0.uid != owner.uid && garbage::blocks(&it.0, owner);
        blockers = of_every_kind(reader, &owner.key.namespace, among, &is_blocker).await;
        if !blockers.is_empty() {
            break;
        }
    }
    let held = |what: &str| {
        Subject::new(resource, &owner.key)
            .says(format!("is held by the finalizer {}{what}", garbage::FOREGROUND))
            .since(owner.deleted)
    };
    Ok(match blockers.len() {
        0 => held(", though no dependent was found")
            .because([reader.overdue(&garbage::SPEC, "let it go").await]),
        number => {
            let undeleted = async || reader.overdue(&garbage::SPEC, "delete it").await;
            held(&format!(", with {} left", count(number, "dependent")))
                .because(remaining(reader, blockers, undeleted).await)
        }
    })
}

async fn instances(reader: &Reader, subject: &Subject, definition: &Meta) -> Found {
    let kind = reader.catalog.kinds.iter().find(|it| it.resource.to_string() == *definition.key.name);
    let mut left = Vec::new();
    if let Some(kind) = kind {
        left.extend(
            reader
                .list_of(&kind.resource, "", Narrow::All, &|_| true)
                .await?
                .into_iter()
                .map(|it| (&kind.resource, it)),
        );
    }
    let unknown = || {
        subject
            .has(Reason::Unknown, "waits for the API server to remove its objects; the cause is unknown")
            .advice("read its condition Terminating")
    };
    if left.is_empty() {
        return Ok(unknown().since(definition.deleted));
    }
    let held = subject.says(format!(
        "is held by the finalizer {DEFINITION_CLEANUP}, with {} left",
        count(left.len(), "object")
    ));
    Ok(held.since(definition.deleted).because(remaining(reader, left, async || unknown()).await))
}

/// Those in `namespace`, or anywhere if that is empty. A kind that cannot be read is noted, and left out.
pub(crate) async fn of_every_kind<'a>(
    reader: &'a Reader,
    namespace: &str,
    among: Among,
    is_wanted: &dyn Fn(&Metadata) -> bool,
) -> Assorted<'a> {
    let kinds = reader.catalog.kinds.iter().filter(|kind| {
        // Events are many, and hold nothing up.
        kind.allows(&[Verb::List, Verb::Delete])
            && (kind.is_namespaced || namespace.is_empty())
            && &*kind.resource.plural != "events"
    });
    let labels = if let Among::Labelled(labels) = &among { labels } else { "" };
    let kinds = kinds.filter(|kind| !matches!(among, Among::AllButPods) || &*kind.resource.plural != "pods");
    let lists = kinds.map(async |kind| {
        let objects =
            reader.list_of(&kind.resource, namespace, Narrow::Labels(labels.into()), is_wanted).await;
        objects.unwrap_or_default().into_iter().map(|it| (&kind.resource, it))
    });
    join_all(lists).await.into_iter().flatten().collect()
}

/// Explains a few of the objects that should have gone. `undeleted` is the cause for one that nobody has deleted yet.
pub(crate) async fn remaining(
    reader: &Reader,
    mut objects: Assorted<'_>,
    undeleted: impl AsyncFn() -> Finding,
) -> Vec<Finding> {
    objects.sort_by_key(|(_, it)| (!it.0.is_deleting(), it.0.deleted));
    // One cause holds all that are not deleted, whatever their kind.
    let group_of = |(resource, it): &(&Resource, Arc<Metadata>)| {
        it.0.is_deleting().then(|| ((*resource).clone(), it.0.finalizers.clone()))
    };
    let one = async |(resource, it): (&Resource, Arc<Metadata>)| match it.0.is_deleting() {
        true => explain(reader, resource, &it.0).await,
        false => Subject::new(resource, &it.0.key).says("has not been deleted").because([undeleted().await]),
    };
    sample(objects, group_of, one).await
}
