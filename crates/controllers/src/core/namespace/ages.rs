//! How long each Namespace has been terminating.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use regent_base::lifecycle::Moment;
use regent_runtime::Key;
use regent_runtime::view::{Meta, Text};

/// By our own clock, since the server's may differ: when each deletion was first seen, and how long it had lasted.
#[derive(Default)]
pub(super) struct Ages(HashMap<Key, (Text, Moment, Duration)>);

impl Ages {
    /// Of a deletion from before our term, only the stored time is known. It has lost its fraction of a second.
    pub(super) fn resume(&mut self, namespace: &Meta, time: Timestamp, now: Moment) {
        let Some(deleted) = namespace.deleted else { return };
        let age = Duration::try_from(time.duration_since(deleted)).unwrap_or_default();
        let seen = (namespace.uid.clone(), now, age.saturating_sub(Duration::from_secs(1)));
        self.0.insert(namespace.key.clone(), seen);
    }

    pub(super) fn of(&mut self, namespace: &Meta, now: Moment) -> Duration {
        let fresh = (namespace.uid.clone(), now, Duration::ZERO);
        let seen = self.0.entry(namespace.key.clone()).or_insert_with(|| fresh.clone());
        if seen.0 != namespace.uid {
            *seen = fresh;
        }
        now.since(seen.1) + seen.2
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

#[test]
fn a_new_leader_counts_from_the_stored_time_and_a_namesake_from_nothing() {
    use crate::sample::{NOW, ago, decode};
    use regent_runtime::view::Metadata;
    let deleted = |uid: &str, age| {
        let metadata = serde_json::json!({"name": "shop", "uid": uid, "deletionTimestamp": ago(age)});
        decode::<Metadata>(serde_json::json!({"metadata": metadata})).0
    };
    let (start, seconds) = (Moment::now(), Duration::from_secs);
    for (age, counted) in [(4, 5), (0, 2), (-60, 2)] {
        let mut ages = Ages::default();
        ages.resume(&deleted("first", age), NOW, start);
        assert_eq!(ages.of(&deleted("first", age), start + seconds(2)), seconds(counted));
        assert_eq!(ages.of(&deleted("second", age), start + seconds(3)), seconds(0));
    }
}
