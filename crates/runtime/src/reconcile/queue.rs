//! A queue that holds each key once, so its size is bounded by the number of objects.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::metrics::QueueMetrics;
use super::retry_budget::RetryBudget;
use super::settings::BackoffLimits;
use crate::client::spread;

/// The backlog and the retries each get one turn in this many, so that a stream of fresh work cannot starve them.
const TURNS: u64 = 8;
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// What a controller's queue can hold. Its text appears in logs and in `/status`.
pub trait QueueKey: Clone + Eq + Hash + fmt::Display + Send + Sync + 'static {}

impl<K: Clone + Eq + Hash + fmt::Display + Send + Sync + 'static> QueueKey for K {}

/// The keys that one controller is to reconcile. It holds each once. Clones share it.
pub struct Queue<K>(Arc<Inner<K>>, Debounce);

/// How long what is added through one handle waits at least.
type Debounce = Duration;

struct Inner<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    backoff: BackoffLimits,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    fresh: VecDeque<K>,
    /// May still hold keys that have since moved to `fresh`; those are skipped.
    backlog: VecDeque<K>,
    retries: BTreeMap<Rank, K>,
    budget: RetryBudget,
    timers: BTreeMap<Timer, K>,
    /// When each key in progress was taken.
    taken: HashMap<K, Instant>,
    /// Tells apart the timers of one instant, and the retries of one count.
    serial: u64,
    turns: u64,
    metrics: QueueMetrics,
}

type Timer = (Instant, u64);
/// The fewest failures first, and of those the latest: that is the likeliest to succeed.
type Rank = (u32, Reverse<u64>);

#[derive(Default)]
struct Entry {
    /// Set if the key is due. One that is in progress joins its lane only when it is done.
    due: Option<(Lane, Instant)>,
    /// For the earlier of the next two.
    timer: Option<Timer>,
    /// When it has asked to be woken. Only a reconcile that succeeds knows better.
    wake_at: Option<Instant>,
    /// When its backoff ends. A change runs it sooner, and leaves this as it is.
    retry_at: Option<Instant>,
    /// A time that was asked for while the key was in progress.
    later: Option<Instant>,
    /// When the debounce ends of a change that came while the key was in progress.
    debounced: Option<Instant>,
    /// The server has asked for no request until then, so even a change waits.
    not_before: Option<Instant>,
    failures: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Retry(Rank),
    Backlog,
    Fresh,
}

/// How a reconcile ended, as far as the queue cares.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Succeeded {
        requeue: Option<Duration>,
    },
    /// It failed, and the controller's error policy has chosen a time in place of the backoff.
    Handled {
        requeue: Option<Duration>,
        retry_after: Option<Duration>,
    },
    /// A write was held back. The key keeps its timer and its backoff, and is not retried.
    Held,
    Failed {
        retry_after: Option<Duration>,
        /// It wrote before it failed, so a change that came meanwhile is likely its own, and no news.
        woke_itself: bool,
    },
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1)
    }
}

impl<K> fmt::Debug for Queue<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue").finish_non_exhaustive()
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub(super) fn new(backoff: BackoffLimits, metrics: QueueMetrics) -> Self {
        let state = State {
            entries: HashMap::new(),
            fresh: VecDeque::new(),
            backlog: VecDeque::new(),
            retries: BTreeMap::new(),
            budget: RetryBudget::new(),
            timers: BTreeMap::new(),
            taken: HashMap::new(),
            serial: 0,
            turns: 0,
            metrics,
        };
        Self(Arc::new(Inner { state: state.into(), changed: Notify::new(), backoff }), Debounce::ZERO)
    }

    pub(super) fn debounced(&self, delay: Duration) -> Self {
        Self(self.0.clone(), delay)
    }

    /// Wakes a key. If it is being reconciled, it is reconciled again afterwards.
    pub fn add(&self, key: K) {
        self.add_after(key, Duration::ZERO);
    }

    /// Wakes each of `keys`.
    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) {
        keys.into_iter().for_each(|key| self.add(key));
    }

    /// Wakes a key within `delay`, so that the changes until then are handled together.
    pub fn add_after(&self, key: K, delay: Duration) {
        let (is_change, delay) = (delay.is_zero(), delay.max(self.1));
        if delay.is_zero() {
            return self.change(|state| state.add(key, Lane::Fresh));
        }
        self.change(|state| {
            let (entry, time) = (state.entries.entry(key.clone()).or_default(), Some(after(delay)));
            if state.taken.contains_key(&key) {
                let noted = if is_change { &mut entry.debounced } else { &mut entry.later };
                *noted = earlier(*noted, time);
                return;
            }
            entry.wake_at = earlier(entry.wake_at, time);
            state.set_timer(key);
        });
    }

    /// Adds keys behind all fresh work.
    pub fn add_backlog(&self, keys: impl IntoIterator<Item = K>) {
        self.change(|state| keys.into_iter().for_each(|key| state.add(key, Lane::Backlog)));
    }

    /// Waits for a key. It is not handed out again until [`Self::finish`]. Cancelling this loses nothing.
    pub(super) async fn next(&self) -> K {
        loop {
            let next_chance = {
                let mut state = self.0.state.lock();
                if let Some(key) = state.take() {
                    return key;
                }
                let first_timer = state.timers.first_key_value().map(|((due, _), _)| *due);
                earlier(first_timer, (!state.retries.is_empty()).then(|| state.budget.available_at()))
            };
            match next_chance {
                Some(due) => drop(tokio::time::timeout_at(due, self.0.changed.notified()).await),
                None => self.0.changed.notified().await,
            }
        }
    }

    pub(super) fn finish(&self, key: K, outcome: Outcome) {
        self.change(|state| {
            if let Some(taken) = state.taken.remove(&key) {
                state.metrics.worked.observe(taken.elapsed().as_secs_f64());
            }
            state.serial += 1;
            let entry = state.entries.entry(key.clone()).or_default();
            match outcome {
                Outcome::Succeeded { requeue } => {
                    if std::mem::take(&mut entry.failures) > 0 {
                        state.budget.reward();
                    }
                    (entry.wake_at, entry.retry_at, entry.not_before) = (requeue.map(after), None, None);
                }
                Outcome::Handled { requeue, retry_after } => {
                    entry.wake_at = earlier(entry.wake_at, requeue.map(after));
                    (entry.retry_at, entry.not_before) = (None, retry_after.map(spread).map(after));
                }
                Outcome::Held => (entry.retry_at, entry.not_before) = (None, None),
                Outcome::Failed { retry_after, woke_itself } => {
                    entry.back_off(self.0.backoff, retry_after);
                    if let Some((lane, _)) = entry.due.as_mut().filter(|_| woke_itself) {
                        *lane = Lane::Retry((entry.failures, Reverse(state.serial)));
                    }
                    // As a retry, it waits for the budget.
                    let own_change = entry.debounced.take_if(|_| woke_itself);
                    entry.retry_at = earlier(entry.retry_at, own_change).max(entry.not_before);
                }
            }
            entry.wake_at = earlier(entry.wake_at, earlier(entry.later.take(), entry.debounced.take()));
            if entry.not_before.is_some() && entry.due.take().is_some() {
                entry.wake_at = entry.not_before;
                state.metrics.depth.dec();
            }
            match (entry.due, entry.wake_at.or(entry.retry_at)) {
                (Some((lane, _)), _) => state.enter(key, lane),
                (None, Some(_)) => {
                    state.set_timer(key);
                    state.metrics.retries.inc();
                }
                (None, None) => drop(state.entries.remove(&key)),
            }
        });
    }

    /// How many keys are due, and the one that has been for longest.
    pub(super) fn waiting(&self) -> (i64, Option<(K, Duration)>) {
        let state = self.0.state.lock();
        let due = state.entries.iter().filter_map(|(key, entry)| Some((key, entry.due?.1)));
        let oldest = due.min_by_key(|(_, since)| *since).map(|(key, since)| (key.clone(), since.elapsed()));
        (state.metrics.depth.get(), oldest)
    }

    /// `None` if only a change will wake it.
    pub(super) fn next_run(&self, key: &K) -> Option<Duration> {
        let state = self.0.state.lock();
        let entry = state.entries.get(key)?;
        let is_now = entry.due.is_some() || state.taken.contains_key(key);
        if is_now {
            Some(Duration::ZERO)
        } else {
            Some(earlier(entry.wake_at, entry.retry_at)?.saturating_duration_since(Instant::now()))
        }
    }

    /// Brings the gauges of work in progress up to date. That includes keys that wait for a cache.
    pub(super) fn measure(&self) {
        let state = self.0.state.lock();
        let ages = state.taken.values().map(|taken| taken.elapsed().as_secs_f64());
        state.metrics.unfinished.set(ages.clone().fold(0., |sum, age| sum + age));
        state.metrics.longest.set(ages.fold(0., f64::max));
    }

    fn change(&self, change: impl FnOnce(&mut State<K>)) {
        change(&mut self.0.state.lock());
        self.0.changed.notify_one();
    }
}

impl Entry {
    /// Only a retry that waited its turn lengthens the backoff.
    fn back_off(&mut self, limits: BackoffLimits, retry_after: Option<Duration>) {
        if self.retry_at.is_none() {
            let backoff =
                limits.min.saturating_mul(1 << self.failures.min(31)).min(limits.max).min(LONGEST_DELAY);
            // Keys that failed together must not return together.
            self.retry_at = Some(after(backoff.mul_f64(1. - fastrand::f64() / 5.)));
            self.failures = self.failures.saturating_add(1);
        }
        self.not_before = retry_after.map(spread).map(after);
        self.retry_at = self.retry_at.max(self.not_before);
    }
}

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, key: K, lane: Lane) {
        let entry = self.entries.entry(key.clone()).or_default();
        entry.not_before.take_if(|time| *time <= Instant::now());
        if entry.not_before.is_some() {
            entry.wake_at = entry.not_before;
            return self.set_timer(key);
        }
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&timer);
        }
        match (&mut entry.due, lane) {
            (Some((Lane::Fresh, _)), _)
            | (Some((Lane::Backlog, _)), Lane::Backlog)
            | (Some(_), Lane::Retry(_)) => return,
            (Some((current, _)), _) => {
                if let Lane::Retry(rank) = std::mem::replace(current, lane) {
                    self.retries.remove(&rank);
                }
            }
            (None, _) => {
                entry.due = Some((lane, Instant::now()));
                self.metrics.adds.inc();
                self.metrics.depth.inc();
            }
        }
        if !self.taken.contains_key(&key) {
            self.enter(key, lane);
        }
    }

    fn enter(&mut self, key: K, lane: Lane) {
        match lane {
            Lane::Fresh => self.fresh.push_back(key),
            Lane::Backlog => self.backlog.push_back(key),
            Lane::Retry(rank) => {
                self.retries.insert(rank, key.clone());
                self.set_timer(key);
            }
        }
    }

    /// For a key that is not in progress.
    fn set_timer(&mut self, key: K) {
        self.serial += 1;
        let entry = self.entries.entry(key.clone()).or_default();
        let time = match entry.due {
            None => earlier(entry.wake_at, entry.retry_at),
            // A key that waits for the budget must not miss a time that it asked for.
            Some((Lane::Retry(_), _)) => entry.wake_at,
            Some(_) => None,
        };
        let timer = time.map(|time| (time, self.serial));
        if let Some(replaced) = std::mem::replace(&mut entry.timer, timer) {
            self.timers.remove(&replaced);
        }
        self.timers.extend(timer.map(|timer| (timer, key)));
    }

    fn take(&mut self) -> Option<K> {
        let now = Instant::now();
        while let Some(first) = self.timers.first_entry().filter(|first| first.key().0 <= now) {
            let key = first.remove();
            self.serial += 1;
            let entry = self.entries.entry(key.clone()).or_default();
            let is_wanted = entry.wake_at.take_if(|time| *time <= now).is_some();
            let lane =
                if is_wanted { Lane::Fresh } else { Lane::Retry((entry.failures, Reverse(self.serial))) };
            self.add(key, lane);
        }
        let key = match self.turns % TURNS {
            turn if turn == TURNS - 1 => self.pop(Lane::Backlog),
            turn if turn == TURNS / 2 => self.pop_retry(now),
            _ => None,
        };
        let key = key
            .or_else(|| self.pop(Lane::Fresh))
            .or_else(|| self.pop_retry(now))
            .or_else(|| self.pop(Lane::Backlog))?;
        let entry = self.entries.get_mut(&key)?;
        let (_, since) = entry.due.take()?;
        // This run is the one that those times called for.
        entry.wake_at.take_if(|time| *time <= now);
        entry.retry_at.take_if(|time| *time <= now);
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&timer);
        }
        self.turns += 1;
        self.metrics.depth.dec();
        self.metrics.waited.observe((now - since).as_secs_f64());
        self.taken.insert(key.clone(), now);
        Some(key)
    }

    fn pop(&mut self, lane: Lane) -> Option<K> {
        let keys = if lane == Lane::Fresh { &mut self.fresh } else { &mut self.backlog };
        let is_in_lane =
            |key: &K| self.entries.get(key).and_then(|entry| entry.due).is_some_and(|(it, _)| it == lane);
        std::iter::from_fn(|| keys.pop_front()).find(|key| is_in_lane(key) && !self.taken.contains_key(key))
    }

    fn pop_retry(&mut self, now: Instant) -> Option<K> {
        self.retries.first_entry().filter(|_| self.budget.try_spend(now)).map(|first| first.remove())
    }
}

pub(super) fn after(delay: Duration) -> Instant {
    Instant::now() + delay.min(LONGEST_DELAY)
}

fn earlier(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}
