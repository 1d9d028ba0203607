//! Slows the replacement of pods that keep failing on a node, such as one whose kubelet refuses them.
//!
//! A failed pod is deleted before the next is made, so nothing stored counts them. A new leader starts afresh.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::view::{Meta, Text};

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(15 * 60);

/// By the set's UID and generation, and the node. A change to the set may be the cure.
#[derive(Default)]
pub(super) struct Backoff(Mutex<HashMap<(Text, i64, Text), Streak>>);

struct Streak {
    /// The UID of the last pod that was let go, and when.
    last: Text,
    at: Moment,
    delay: Duration,
}

impl Backoff {
    /// How long a failed pod must still stay. With `None` it is counted as deleted.
    pub(super) fn delay(&self, set: &Meta, node: &str, pod: &Meta, now: Moment) -> Option<Duration> {
        let (mut streaks, key) = (self.0.lock(), (set.uid.clone(), set.generation, Text::from(node)));
        streaks.retain(|_, streak| now.since(streak.at) < 2 * LONGEST);
        let delay = match streaks.get(&key) {
            None => FIRST,
            Some(streak) if streak.last == pod.uid => return None,
            Some(streak) if now < streak.at + streak.delay => {
                return Some((streak.at + streak.delay).since(now));
            }
            Some(streak) => (2 * streak.delay).min(LONGEST),
        };
        streaks.insert(key, Streak { last: pod.uid.clone(), at: now, delay });
        None
    }
}
