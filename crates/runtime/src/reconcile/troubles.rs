//! The keys of one controller that fail or wait, each until a reconcile finds it well.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::QueueKey;
use super::activity::{KeyState, LastError, StuckKey};

/// A refusal that a cache's lag could explain is no news until it has lasted this long.
const RACE_PATIENCE: Duration = Duration::from_secs(5);
/// What one controller reports at most.
pub(crate) const MOST_LISTED: usize = 100;
const LONGEST_REASON: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Failure,
    Race,
    Wait,
}

struct Trouble {
    kind: Kind,
    reason: Box<str>,
    since: Instant,
    latest: Timestamp,
}

impl Trouble {
    fn state(&self) -> Option<KeyState> {
        match self.kind {
            Kind::Race if self.since.elapsed() < RACE_PATIENCE => None,
            Kind::Race | Kind::Failure => Some(KeyState::Failing),
            Kind::Wait => Some(KeyState::Waiting),
        }
    }
}

pub(super) struct Troubles<Q>(Mutex<HashMap<Q, Trouble>>);

impl<Q: QueueKey> Troubles<Q> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Returns whether it is to be reported.
    pub(super) fn note(&self, key: &Q, kind: Kind, reason: &str) -> bool {
        let mut all = self.0.lock();
        let earlier = all.get(key).filter(|it| (it.kind == Kind::Wait) == (kind == Kind::Wait));
        let since = earlier.map_or_else(Instant::now, |it| it.since);
        // A race says nothing of whether an earlier failure is mended.
        if kind == Kind::Race && since.elapsed() < RACE_PATIENCE && earlier.is_some() {
            return false;
        }
        let reason = reason[..reason.floor_char_boundary(LONGEST_REASON)].into();
        let trouble = Trouble { kind, reason, since, latest: Timestamp::now() };
        all.entry(key.clone()).insert_entry(trouble).get().state().is_some()
    }

    pub(super) fn clear(&self, key: &Q) {
        let mut all = self.0.lock();
        if all.remove(key).is_some() && all.is_empty() {
            all.shrink_to_fit();
        }
    }

    pub(super) fn longest_failure(&self) -> Duration {
        let all = self.0.lock();
        all.values()
            .filter(|it| it.state() == Some(KeyState::Failing))
            .map(|it| it.since.elapsed())
            .max()
            .unwrap_or_default()
    }

    /// Of the keys that still fail.
    pub(super) fn last_error(&self) -> Option<LastError> {
        let all = self.0.lock();
        let (key, last) = all
            .iter()
            .filter(|(_, it)| it.state() == Some(KeyState::Failing))
            .max_by_key(|(_, it)| it.latest)?;
        Some(LastError { key: key.to_string(), message: last.reason.to_string(), time: last.latest })
    }

    /// Those that fail first, and the oldest of each. Also returns how many are left out.
    pub(super) fn list(&self, next_run: impl Fn(&Q) -> Option<Duration>) -> (Vec<StuckKey>, usize) {
        let all = self.0.lock();
        let mut shown = Vec::from_iter(all.iter().filter_map(|(key, it)| Some((it.state()?, key, it))));
        shown.sort_unstable_by_key(|(state, _, it)| (*state, it.since));
        let omitted = shown.len().saturating_sub(MOST_LISTED);
        let listed = shown.into_iter().take(MOST_LISTED).map(|(state, key, it)| StuckKey {
            key: key.to_string(),
            state,
            reason: it.reason.to_string(),
            seconds: it.since.elapsed().as_secs_f64(),
            retry_seconds: next_run(key).map(|left| left.as_secs_f64()),
        });
        (listed.collect(), omitted)
    }
}

#[test]
fn failures_are_listed_before_waits_up_to_the_bound_and_a_fresh_race_is_not() {
    let troubles = Troubles::new();
    assert!((0..150).all(|key| troubles.note(&key, Kind::Wait, "waits")));
    assert!(troubles.note(&150, Kind::Failure, &"é".repeat(1000)));
    assert!(!troubles.note(&151, Kind::Race, "not found"));
    let (listed, omitted) = troubles.list(|_| None);
    assert_eq!((listed.len(), omitted, &*listed[0].key, listed[0].reason.len()), (100, 51, "150", 1024));

    troubles.clear(&150);
    assert!(troubles.last_error().is_none());
    troubles.0.lock().get_mut(&151).unwrap().since -= RACE_PATIENCE;
    assert!(troubles.note(&151, Kind::Race, "not found") && troubles.longest_failure() >= RACE_PATIENCE);
}
