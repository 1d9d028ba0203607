use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use regent_base::lifecycle::Moment;
use serde_json::{Value, json};
use tokio::sync::oneshot::Receiver;
use tokio::sync::oneshot::error::TryRecvError;

use super::shared::Listing;
use super::undecodable::Entry;
use super::wire::{Items, Lines};
use super::{CacheMark, Decoder, IndexKey, Key, Metadata, Object, SharedCache, Version, View};
use crate::client::Resource;
use crate::client::journal::Effect;

fn cache() -> Arc<SharedCache> {
    SharedCache::new(Resource::new("", "v1", "pods", "Pod").into(), Decoder::of_view::<Metadata>())
}

fn object(name: &str, uid: &str, version: u64, owner: &str) -> Metadata {
    let json = json!({"metadata": {
        "namespace": "ns", "name": name, "uid": uid, "resourceVersion": version.to_string(),
        "labels": {"app": "web"}, "ownerReferences": [{"uid": owner}],
    }});
    Metadata::decode(json.to_string().as_bytes()).unwrap()
}

fn relist(cache: &SharedCache, objects: Vec<Metadata>, version: u64, began: Moment) {
    let entries = objects.into_iter().map(|object| cache.reuse(Entry::Decoded(Arc::new(object)))).collect();
    cache.replace(Listing { entries, version: Version::Number(version), consistent_at: Some(began) });
}

fn is_waiting(waiter: &mut Receiver<()>) -> bool {
    waiter.try_recv() == Err(TryRecvError::Empty)
}

#[test]
fn the_index_follows_changes() {
    let cache = cache();
    let owned_by = |owner| cache.find(&[IndexKey::Owner(owner)]).len();
    cache.put(object("a", "1", 1, "x"));
    cache.put(object("b", "2", 2, "x"));
    cache.put(object("a", "1", 3, "y"));
    assert_eq!((owned_by("x"), owned_by("y")), (1, 1));
    cache.delete(&Key::new("ns", "b"), &Version::Number(4));
    assert_eq!((owned_by("x"), owned_by("y")), (0, 1));
}

#[test]
fn repeated_values_are_stored_once() {
    let (Metadata(a), Metadata(b)) = (object("a", "1", 1, "x"), object("b", "2", 2, "x"));
    assert!(Arc::ptr_eq(&a.labels.0, &b.labels.0));
    assert!(Arc::ptr_eq(&a.owners.0, &b.owners.0));
    assert!(Arc::ptr_eq(&a.key.namespace, &b.key.namespace));
}

#[test]
fn a_relist_announces_exactly_what_differs() {
    let cache = cache();
    for (name, uid) in [("same", "1"), ("changed", "2"), ("gone", "3"), ("replaced", "4")] {
        cache.put(object(name, uid, 1, "x"));
    }
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = seen.clone();
    cache.subscribe(Box::new(move |change| {
        let uid = |object: Option<&dyn Object>| {
            object.map_or("-".into(), |object| object.metadata().uid.to_string())
        };
        log.lock().push(format!("{}>{}", uid(change.old), uid(change.new)));
    }));
    let now = [("same", "1", 1), ("changed", "2", 7), ("replaced", "5", 8), ("new", "6", 9)];
    relist(&cache, now.map(|(name, uid, version)| object(name, uid, version, "x")).into(), 9, Moment::now());
    assert_eq!(*seen.lock(), ["3>-", "2>2", "4>-", "->5", "->6"]);
}

#[test]
fn a_write_is_awaited_until_the_cache_reaches_it() {
    let cache = cache();
    let mut waiter = cache.wait_for(&Effect::Stored(5)).unwrap();
    cache.advance(&Version::Number(4));
    assert!(is_waiting(&mut waiter));
    cache.advance(&Version::Number(6));
    assert!(!is_waiting(&mut waiter));
    assert!(cache.wait_for(&Effect::Stored(6)).is_none());
}

#[test]
fn a_delete_is_awaited_until_that_object_is_gone() {
    let cache = cache();
    cache.put(object("a", "1", 1, "x"));
    let mut waiter = cache.wait_for(&Effect::Deleted("1".into())).unwrap();
    cache.put(object("a", "1", 2, "x"));
    assert!(is_waiting(&mut waiter));
    cache.put(object("a", "2", 3, "x"));
    assert!(!is_waiting(&mut waiter));
}

#[test]
fn only_a_list_that_began_after_the_write_ends_the_wait() {
    let cache = cache();
    let before = Moment::now();
    let mut waiter = cache.wait_for(&Effect::Stored(500)).unwrap();
    relist(&cache, vec![], 20, before);
    assert!(is_waiting(&mut waiter));
    relist(&cache, vec![], 20, Moment::now() + std::time::Duration::from_nanos(1));
    assert!(!is_waiting(&mut waiter));
}

/// Whether `successor` may be acted on, given what `leader` would leave for it.
fn has_caught_up(successor: &SharedCache, leader: &SharedCache) -> bool {
    successor.catch_up(Moment::now() + std::time::Duration::from_secs(1), Some(leader.mark().unwrap()));
    successor.status().borrow().is_fresh()
}

fn listed(names: &[&str], version: u64) -> Arc<SharedCache> {
    let cache = cache();
    let objects = names.iter().zip(1..).map(|(name, version)| object(name, name, version, "x"));
    relist(&cache, objects.collect(), version, Moment::now());
    cache
}

#[test]
fn a_mark_covers_writes_that_the_leaders_own_watch_has_not_shown() {
    let (leader, successor) = (listed(&["a"], 10), listed(&["a"], 10));
    leader.expect(&Effect::Stored(12));
    assert!(!has_caught_up(&successor, &leader));
    successor.put(object("b", "b", 12, "x"));
    successor.advance(&Version::Number(12));
    assert!(successor.status().borrow().is_fresh());
}

#[test]
fn a_quiet_cache_reaches_a_later_lists_mark_only_with_the_same_content() {
    let leader = listed(&["a"], 50);
    assert!(has_caught_up(&listed(&["a"], 10), &leader));
    assert!(!has_caught_up(&listed(&["a", "since-deleted"], 10), &leader));
}

#[test]
fn two_views_of_one_source_leave_a_mark_only_if_they_agree() {
    let mark = |names, version| listed(names, version).mark().unwrap();
    assert_eq!(CacheMark::of_both((mark(&["a"], 10), mark(&["a"], 50))), Some(mark(&["a"], 50)));
    assert_eq!(CacheMark::of_both((mark(&["a"], 10), mark(&["a", "b"], 10))), None);
}

#[test]
fn there_is_no_mark_while_a_write_is_unaccounted_for() {
    let leader = listed(&["a"], 10);
    leader.expect(&Effect::Deleted("a".into()));
    assert_eq!(leader.mark(), None);
    leader.delete(&Key::new("ns", "a"), &Version::Number(11));
    assert!(!has_caught_up(&listed(&["a"], 10), &leader));
    leader.expect(&Effect::Unknown);
    assert_eq!(leader.mark(), None);
}

#[test]
fn a_leader_that_never_caught_up_leaves_no_mark() {
    let leader = listed(&["a"], 10);
    leader.catch_up(Moment::now() + std::time::Duration::from_secs(1), None);
    assert_eq!(leader.mark(), None);
}

#[test]
fn a_stored_mark_of_format_1_is_still_understood() {
    let stored = r#"{"changed":1,"listed":50,"digest":11979365913534242684}"#;
    assert_eq!(listed(&["a"], 50).mark(), Some(serde_json::from_str(stored).unwrap()));
}

fn any_object() -> impl Strategy<Value = Value> {
    let text = r#"[\\"{}\[\],a\né]{0,8}"#;
    (text, text).prop_map(|(key, value)| json!({key: value, "nested": [{"list": [1, {}]}]}))
}

proptest! {
    #[test]
    fn a_list_splits_the_same_wherever_its_chunks_end(
        objects in prop::collection::vec(any_object(), 0..5),
        size in 1usize..60,
    ) {
        let list = json!({"apiVersion": "v1[", "items": objects, "metadata": {"continue": "]\""}});
        let (mut items, mut found) = (Items::default(), Vec::new());
        for chunk in list.to_string().as_bytes().chunks(size) {
            items.feed(chunk, |item| found.push(serde_json::from_slice::<Value>(item).unwrap())).unwrap();
        }
        prop_assert_eq!(found, objects);
        let envelope: Value = serde_json::from_slice(items.envelope()).unwrap();
        prop_assert_eq!(envelope, json!({"apiVersion": "v1[", "items": [], "metadata": {"continue": "]\""}}));
    }

    #[test]
    fn a_watch_splits_the_same_wherever_its_chunks_end(
        objects in prop::collection::vec(any_object(), 0..5),
        size in 1usize..60,
    ) {
        let stream: String = objects.iter().map(|object| format!("{object}\n")).collect();
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        for chunk in stream.as_bytes().chunks(size) {
            let mut keep = |line: &[u8]| serde_json::from_slice::<Value>(line).map(|object| found.push(object));
            lines.feed(chunk, |line| Ok(keep(line)?)).unwrap();
        }
        prop_assert_eq!(found, objects);
    }
}
