//! Tells the writes that the leader sends as well, to no effect. A shadow may only read, so it cannot try them.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use serde::Deserialize;

use crate::cache::{METADATA_LIST, WireMeta};
use crate::client::{Address, Api, Resource};
use crate::json::{from_slice, parse_time};
use crate::reconcile::ObjectRef;

/// Those with which kube-controller-manager reports a create that failed.
const REASONS: [&str; 4] =
    ["FailedCreate", "ReplicaSetCreateError", "FailedBinding", "FailedResourceClaimCreation"];
/// It may record only one event in five minutes for an object, and its longest backoff is 1,000 s.
const SILENCE: [SignedDuration; 2] = [SignedDuration::from_mins(6), SignedDuration::from_mins(20)];
const MOST_OBJECTS: &str = "500";

/// Whether the leader has lately said that it cannot create what `owner` needs. In doubt, no.
pub(super) async fn is_refused_creates(api: &Api, owner: &ObjectRef) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        reason: Option<String>,
        first_timestamp: Option<String>,
        last_timestamp: Option<String>,
    }
    let events = Resource::new("", "v1", "events", "Event").collection(&owner.namespace);
    let events = api.list::<Event>(events.with_field("involvedObject.uid", &owner.uid)).await;
    let failures = events
        .unwrap_or_default()
        .into_iter()
        .filter(|it| it.reason.as_deref().is_some_and(|it| REASONS.contains(&it)));
    let times =
        failures.flat_map(|it| [it.first_timestamp, it.last_timestamp]).filter_map(|time| parse_time(&time?));
    is_still_failing(&Vec::from_iter(times), Timestamp::now())
}

/// A backoff doubles, so a leader that still fails is silent for about as long as it has been failing.
fn is_still_failing(failures: &[Timestamp], now: Timestamp) -> bool {
    failures.iter().min().zip(failures.iter().max()).is_some_and(|(first, last)| {
        now.duration_since(*last)
            < last.duration_since(*first).saturating_mul(2).clamp(SILENCE[0], SILENCE[1])
    })
}

/// Whether the leader is emptying this Namespace, and says that it cannot. In doubt, no.
pub(super) async fn is_swept_in_vain(api: &Api, namespace: &str) -> bool {
    let namespaces = Resource::of::<Namespace>().collection("");
    let found = if namespace.is_empty() {
        None
    } else {
        api.find::<Namespace>(namespaces, namespace).await.ok().flatten()
    };
    let kinds = ["NamespaceDeletionContentFailure", "NamespaceFinalizersRemaining"];
    let conditions = found.and_then(|it| it.status?.conditions).unwrap_or_default();
    conditions.iter().any(|it| it.status == "True" && kinds.contains(&&*it.type_))
}

/// Whether all that a delete of `target` would reach is being deleted already, with no more than `grace`. In doubt, no.
pub(super) async fn is_deleted_already(api: &Api, target: &Address, grace: Option<i64>) -> bool {
    #[derive(Deserialize)]
    struct List {
        metadata: Position,
        items: Vec<Item>,
    }
    #[derive(Deserialize)]
    struct Position {
        r#continue: Option<String>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: WireMeta,
    }
    let objects = match &*target.name {
        "*" => target.collection().query("limit", MOST_OBJECTS),
        name => target.collection().named(name),
    };
    let Ok(json) = api.get_as(objects, METADATA_LIST).await else { return false };
    from_slice(&json).is_ok_and(|List { metadata, items }| {
        metadata.r#continue.unwrap_or_default().is_empty()
            && items.into_iter().all(|Item { metadata }| {
                grace.is_none_or(|grace| metadata.deletion_grace_period_seconds <= grace)
                    && metadata.split().0.is_deleting()
            })
    })
}

#[test]
fn one_old_failure_excuses_nothing() {
    let now = Timestamp::now();
    let is_failing = |minutes: &[i64]| {
        is_still_failing(&Vec::from_iter(minutes.iter().map(|it| now - SignedDuration::from_mins(*it))), now)
    };
    assert_eq!(
        [&[][..], &[1], &[15], &[60, 15], &[60, 25]].map(is_failing),
        [false, true, false, true, false]
    );
}
