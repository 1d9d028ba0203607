//! Objects and times for table tests.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::View;
use serde_json::{Value, json};

use super::workload::pod::Pod;

pub(super) const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);

pub(super) fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

pub(super) fn decode<V: View>(object: Value) -> V {
    V::decode(object.to_string().as_bytes()).unwrap()
}

/// `base` with `changes` laid over it, object by object.
pub(super) fn with(mut base: Value, changes: Value) -> Value {
    match changes {
        Value::Object(fields) if base.is_object() => {
            for (name, change) in fields {
                base[&name] = with(base[&name].take(), change);
            }
            base
        }
        other => other,
    }
}

/// Running and ready for an hour on a node of its name, unless `changes` say otherwise.
pub(super) fn running(name: &str, changes: Value) -> Arc<Pod> {
    let metadata = json!({"name": name, "uid": name, "creationTimestamp": ago(3600), "labels": {"app": "web", "tier": "front"}});
    let running = json!({"metadata": metadata, "spec": {"nodeName": name}, "status": {"phase": "Running"}});
    Arc::new(decode(with(with(running, ready_for(3600)), changes)))
}

/// A change for [`running`], like the next.
pub(super) fn ready_for(seconds: i64) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": ago(seconds)}]}})
}

pub(super) fn unready() -> Value {
    json!({"status": {"conditions": []}})
}

pub(super) fn names(pods: &[Arc<Pod>]) -> Vec<&str> {
    pods.iter().map(|pod| &*pod.meta.key.name).collect()
}
