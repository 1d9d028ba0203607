//! Tells the writes that the leader sends as well, to no effect. A shadow may only read, so it cannot try them.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::cache::{METADATA_LIST, WireMeta};
use crate::client::{Address, Api, Resource};
use crate::json::{from_slice, parse_time};
use crate::reconcile::ObjectRef;

/// Those with which kube-controller-manager reports a create that failed.
const REASONS: [&str; 4] =
    ["FailedCreate", "ReplicaSetCreateError", "FailedBinding", "FailedResourceClaimCreation"];
/// Its longest backoff is 1,000 s.
const RECENT: SignedDuration = SignedDuration::from_mins(20);
const MOST_OBJECTS: &str = "500";

/// Whether the leader has lately said that it cannot create what `owner` needs. In doubt, no.
pub(super) async fn is_refused_creates(api: &Api, owner: &ObjectRef) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Event {
        reason: Option<String>,
        last_timestamp: Option<String>,
    }
    let events = Resource::new("", "v1", "events", "Event").collection(&owner.namespace);
    let events = api.list::<Event>(events.with_field("involvedObject.uid", &owner.uid)).await;
    events.unwrap_or_default().iter().any(|Event { reason, last_timestamp }| {
        let time = last_timestamp.as_deref().and_then(parse_time);
        reason.as_deref().is_some_and(|reason| REASONS.contains(&reason))
            && time.is_some_and(|time| Timestamp::now().duration_since(time) < RECENT)
    })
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
