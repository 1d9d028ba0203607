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

struct Trouble {
    /// `None` while it has only lost races.
    state: Option<KeyState>,
    reason: Box<str>,
    since: Instant,
    latest: Timestamp,
    /// When the races began that it has lost in a row.
    racing_since: Option<Instant>,
}

pub(super) struct Troubles<Q>(Mutex<HashMap<Q, Trouble>>);

impl<Q: QueueKey> Troubles<Q> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn note(&self, key: &Q, state: KeyState, reason: &str) {
        let mut all = self.0.lock();
        let since = all.get(key).map_or_else(Instant::now, |it| it.since);
        let reason = reason[..reason.floor_char_boundary(LONGEST_REASON)].into();
        all.insert(
            key.clone(),
            Trouble { state: Some(state), reason, since, latest: Timestamp::now(), racing_since: None },
        );
    }

    /// Notes a lost race, which leaves what is known of the key as it is. Returns whether it has lost too many to be racing.
    pub(super) fn keeps_losing(&self, key: &Q) -> bool {
        let (mut all, now) = (self.0.lock(), Instant::now());
        let new = || Trouble {
            state: None,
            reason: "".into(),
            since: now,
            latest: Timestamp::now(),
            racing_since: None,
        };
        all.entry(key.clone()).or_insert_with(new).racing_since.get_or_insert(now).elapsed() >= RACE_PATIENCE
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
            .filter(|it| it.state == Some(KeyState::Failing))
            .map(|it| it.since.elapsed())
            .max()
            .unwrap_or_default()
    }

    /// Of the keys that still fail.
    pub(super) fn last_error(&self) -> Option<LastError> {
        let all = self.0.lock();
        let (key, last) = all
            .iter()
            .filter(|(_, it)| it.state == Some(KeyState::Failing))
            .max_by_key(|(_, it)| it.latest)?;
        Some(LastError { key: key.to_string(), message: last.reason.to_string(), time: last.latest })
    }

    /// Those that fail first, and the oldest of each. Also returns how many are left out.
    pub(super) fn list(&self, next_run: impl Fn(&Q) -> Option<Duration>) -> (Vec<StuckKey>, usize) {
        let all = self.0.lock();
        let mut shown = Vec::from_iter(all.iter().filter_map(|(key, it)| Some((it.state?, key, it))));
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
fn failures_are_listed_before_waits_up_to_the_bound_and_a_race_only_once_it_lasts() {
    let troubles = Troubles::new();
    (0..150).for_each(|key| troubles.note(&key, KeyState::Waiting, "waits"));
    troubles.note(&150, KeyState::Failing, &"é".repeat(1000));
    assert!(!troubles.keeps_losing(&0) && !troubles.keeps_losing(&150) && !troubles.keeps_losing(&151));
    let (listed, omitted) = troubles.list(|_| None);
    assert_eq!((listed.len(), omitted, &*listed[0].key, listed[0].reason.len()), (100, 51, "150", 1024));

    troubles.clear(&150);
    troubles.0.lock().get_mut(&151).unwrap().racing_since = Some(Instant::now() - RACE_PATIENCE);
    assert!(troubles.last_error().is_none() && troubles.keeps_losing(&151));
}
