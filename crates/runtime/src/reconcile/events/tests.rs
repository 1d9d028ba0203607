use std::sync::Arc;

use jiff::Timestamp;

use super::batch::Batch;
use super::history::History;
use super::{ObjectRef, Occurrence, Severity};
use crate::cache::{Decoder, Key, Metadata, SharedCache, View};
use crate::client::Resource;

fn occurrence(object: &str, message: &str, second: i64) -> Occurrence {
    Occurrence {
        subject: ObjectRef { uid: object.into(), ..ObjectRef::default() },
        severity: Severity::Normal,
        reason: "SuccessfulCreate".into(),
        message: message.into(),
        time: Timestamp::from_second(second).unwrap(),
    }
}

/// The message and count that would be stored.
fn admit(history: &mut History, object: &str, message: &str, second: i64) -> Option<(String, i32)> {
    let mut occurrence = occurrence(object, message, second);
    history.admit(&mut occurrence).map(|series| (occurrence.message, series.count))
}

#[test]
fn a_repeat_raises_the_count() {
    let mut history = History::new();
    admit(&mut history, "a", "same", 0);
    assert_eq!(admit(&mut history, "a", "same", 1), Some(("same".into(), 2)));
    assert_eq!(admit(&mut history, "b", "same", 1), Some(("same".into(), 1)));
}

#[test]
fn the_tenth_similar_message_starts_one_combined_event() {
    let mut history = History::new();
    let stored: Vec<_> = (1..=11).filter_map(|n| admit(&mut history, "a", &format!("pod {n}"), 0)).collect();
    let combined = |n, count| (format!("(combined from similar events): pod {n}"), count);
    assert_eq!(stored[8..], [("pod 9".into(), 1), combined(10, 1), combined(11, 2)]);
    assert_eq!(admit(&mut history, "a", "pod 12", 601), Some(("pod 12".into(), 1)));
}

#[test]
fn a_noisy_object_gets_25_events_and_then_one_in_five_minutes() {
    let mut history = History::new();
    assert_eq!((0..100).filter_map(|_| admit(&mut history, "a", "same", 0)).count(), 25);
    assert_eq!(admit(&mut history, "a", "same", 299), None);
    assert_eq!(admit(&mut history, "a", "same", 300), Some(("same".into(), 102)));
    assert!(admit(&mut history, "b", "same", 300).is_some());
}

#[test]
fn an_object_is_forgotten_once_it_is_gone_and_quiet() {
    let mut history = History::new();
    for (object, second) in [("alive", 0), ("gone", 0), ("just gone", 50)] {
        admit(&mut history, object, "same", second);
    }
    history.forget_gone(Timestamp::from_second(60).unwrap(), |subject| &*subject.uid != "alive");
    let counts = ["alive", "gone", "just gone"].map(|it| admit(&mut history, it, "same", 61).unwrap().1);
    assert_eq!(counts, [2, 1, 2]);
}

#[test]
fn only_a_cache_of_its_kind_can_say_that_an_object_is_gone() {
    let pods = Resource::new("", "v1", "pods", "Pod");
    let cache = SharedCache::new(pods.clone().into(), Decoder::of_view::<Metadata>());
    cache.put(Metadata::decode(br#"{"metadata": {"namespace": "shop", "name": "web"}}"#).unwrap());
    let caches: [Arc<SharedCache>; 1] = [cache];
    let is_gone = |resource, name: &str| {
        ObjectRef::unversioned(resource, &Key::new("shop", name), &"".into()).is_gone_from(&caches)
    };
    let others = Resource::new("example.com", "v1", "pods", "Pod");
    assert_eq!([is_gone(&pods, "web"), is_gone(&pods, "db"), is_gone(&others, "db")], [false, true, false]);
}

#[test]
fn repeats_that_wait_together_share_one_write() {
    let (mut history, mut batch) = (History::new(), Batch::default());
    let mut written = |messages: &[&str]| {
        for message in messages {
            let mut occurrence = occurrence("a", message, 0);
            let series = history.admit(&mut occurrence).unwrap();
            batch.push(occurrence, series);
        }
        let entries = std::iter::from_fn(|| batch.pop());
        Vec::from_iter(entries.map(|entry| (entry.occurrence.message, entry.series.count, entry.is_new)))
    };
    assert_eq!(written(&["x", "y", "x", "x"]), [("x".into(), 3, true), ("y".into(), 1, true)]);
    assert_eq!(written(&["y", "y"]), [("y".into(), 3, false)]);
}
