//! A queue that holds each key once, so its size is bounded by the number of objects.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::metrics::QueueMetrics;

const FIRST_BACKOFF: Duration = Duration::from_millis(5);
/// One key in this many comes from the backlog, so that a stream of fresh work cannot starve it.
const BACKLOG_TURN: u64 = 8;
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

/// Many may add keys; one dispatcher takes them.
pub(crate) struct Queue<K>(Arc<Inner<K>>);

struct Inner<K> {
    state: Mutex<State<K>>,
    changed: Notify,
    longest_backoff: Duration,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    fresh: VecDeque<K>,
    /// May still hold keys that have since moved to `fresh`; those are skipped.
    backlog: VecDeque<K>,
    timers: BTreeMap<Timer, K>,
    /// When each key in progress was taken.
    taken: HashMap<K, Instant>,
    /// Counts timers, which tells apart those set for one instant.
    timers_set: u64,
    turns: u64,
    metrics: QueueMetrics,
}

type Timer = (Instant, u64);

#[derive(Default)]
struct Entry {
    /// Set if the key is due. One that is in progress joins its lane only when it is done.
    due: Option<(Lane, Instant)>,
    timer: Option<Timer>,
    failures: u32,
    /// A delay that was asked for while the key was in progress.
    later: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Backlog,
    Fresh,
}

/// How a reconcile ended, as far as the queue cares.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outcome {
    Succeeded { requeue: Option<Duration> },
    Failed,
}

impl<K> Clone for Queue<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Clone + Eq + Hash> Queue<K> {
    pub(super) fn new(longest_backoff: Duration, metrics: QueueMetrics) -> Self {
        let state = State {
            entries: HashMap::new(),
            fresh: VecDeque::new(),
            backlog: VecDeque::new(),
            timers: BTreeMap::new(),
            taken: HashMap::new(),
            timers_set: 0,
            turns: 0,
            metrics,
        };
        Self(Arc::new(Inner { state: state.into(), changed: Notify::new(), longest_backoff }))
    }

    pub(crate) fn add(&self, key: K) {
        self.change(|state| state.add(key, Lane::Fresh));
    }

    /// Adds a key within `delay`, so that the changes until then are handled together.
    pub(crate) fn add_after(&self, key: K, delay: Duration) {
        if delay.is_zero() {
            return self.add(key);
        }
        self.change(|state| {
            let (entry, latest) =
                (state.entries.entry(key.clone()).or_default(), Instant::now() + delay.min(LONGEST_DELAY));
            if entry.due.is_some() || entry.timer.is_some_and(|(due, _)| due <= latest) {
                return;
            }
            if state.taken.contains_key(&key) {
                entry.later = Some(delay);
            } else {
                state.set_timer(key, delay);
            }
        });
    }

    /// Adds keys behind all fresh work.
    pub(crate) fn add_backlog(&self, keys: impl IntoIterator<Item = K>) {
        self.change(|state| keys.into_iter().for_each(|key| state.add(key, Lane::Backlog)));
    }

    /// Waits for a key. It is not handed out again until [`Self::finish`]. Cancelling this loses nothing.
    pub(super) async fn next(&self) -> K {
        loop {
            let first_timer = {
                let mut state = self.0.state.lock();
                if let Some(key) = state.take() {
                    return key;
                }
                state.timers.first_key_value().map(|((due, _), _)| *due)
            };
            match first_timer {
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
            let entry = state.entries.entry(key.clone()).or_default();
            let (failures, delay) = match outcome {
                Outcome::Succeeded { requeue } => (0, requeue),
                Outcome::Failed => {
                    let backoff = FIRST_BACKOFF * (1 << entry.failures.min(24));
                    (entry.failures.saturating_add(1), Some(backoff.min(self.0.longest_backoff)))
                }
            };
            entry.failures = failures;
            match (entry.due, delay.into_iter().chain(entry.later.take()).min()) {
                (Some((lane, _)), _) => state.lane(lane).push_back(key),
                (None, Some(delay)) => {
                    state.set_timer(key, delay);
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

impl<K: Clone + Eq + Hash> State<K> {
    fn add(&mut self, key: K, lane: Lane) {
        let entry = self.entries.entry(key.clone()).or_default();
        // The reconcile that is now due says anew when it wants to be woken.
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&timer);
        }
        match &mut entry.due {
            Some((current, _)) if *current >= lane => return,
            Some((current, _)) => *current = lane,
            None => {
                entry.due = Some((lane, Instant::now()));
                self.metrics.adds.inc();
                self.metrics.depth.inc();
            }
        }
        if !self.taken.contains_key(&key) {
            self.lane(lane).push_back(key);
        }
    }

    fn set_timer(&mut self, key: K, delay: Duration) {
        self.timers_set += 1;
        let timer = (Instant::now() + delay.min(LONGEST_DELAY), self.timers_set);
        if let Some(earlier) = self.entries.entry(key.clone()).or_default().timer.replace(timer) {
            self.timers.remove(&earlier);
        }
        self.timers.insert(timer, key);
    }

    fn take(&mut self) -> Option<K> {
        let now = Instant::now();
        while let Some(first) = self.timers.first_entry().filter(|first| first.key().0 <= now) {
            let key = first.remove();
            self.add(key, Lane::Fresh);
        }
        let is_backlogs_turn = self.turns % BACKLOG_TURN == BACKLOG_TURN - 1;
        let [first, second] =
            if is_backlogs_turn { [Lane::Backlog, Lane::Fresh] } else { [Lane::Fresh, Lane::Backlog] };
        let (key, since) = self.pop(first).or_else(|| self.pop(second))?;
        self.turns += 1;
        self.metrics.depth.dec();
        self.metrics.waited.observe((now - since).as_secs_f64());
        self.taken.insert(key.clone(), now);
        Some(key)
    }

    fn pop(&mut self, lane: Lane) -> Option<(K, Instant)> {
        loop {
            let key = self.lane(lane).pop_front()?;
            let entry = self.entries.get_mut(&key).filter(|_| !self.taken.contains_key(&key));
            if let Some((_, since)) =
                entry.and_then(|entry| entry.due.take_if(|(current, _)| *current == lane))
            {
                return Some((key, since));
            }
        }
    }

    fn lane(&mut self, lane: Lane) -> &mut VecDeque<K> {
        match lane {
            Lane::Fresh => &mut self.fresh,
            Lane::Backlog => &mut self.backlog,
        }
    }
}
