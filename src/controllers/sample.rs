//! Objects and times for table tests.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::cache::View;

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
