//! Decides what to store for an occurrence, by the limits that users know from client-go: repeats raise a
//! count, many messages for one reason fold into one event, and a noisy object is cut off.

use std::hash::{BuildHasher, Hash, RandomState};
use std::num::NonZeroUsize;

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;

use super::{ObjectRef, Occurrence};

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// The tenth distinct message for one reason, and those after it, are folded.
const FOLD_FROM: usize = 10;
const FOLD_WINDOW: SignedDuration = SignedDuration::from_mins(10);
const BURST: i32 = 25;
const REFILL: SignedDuration = SignedDuration::from_mins(5);
/// Events about an object may still wait to be written when it has gone, so it is forgotten no sooner than this.
const SWEEP_PERIOD: SignedDuration = SignedDuration::from_secs(30);

/// One stored Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Series {
    pub(super) id: u64,
    pub(super) first: Timestamp,
    pub(super) count: i32,
}

struct Allowance {
    subject: ObjectRef,
    whole_at: Timestamp,
    last_used: Timestamp,
}

/// Keyed by hashes, since a collision would do no more than merge two events. A pair starts with the object's.
pub(super) struct History {
    hasher: RandomState,
    /// The distinct messages for each object and reason, and when the last came.
    messages: LruCache<(u64, u64), (Vec<u64>, Timestamp)>,
    series: LruCache<(u64, u64), Series>,
    allowances: LruCache<u64, Allowance>,
    swept: Timestamp,
}

impl History {
    pub(super) fn new() -> Self {
        Self {
            hasher: RandomState::new(),
            messages: LruCache::sparse(REMEMBERED),
            series: LruCache::sparse(REMEMBERED),
            allowances: LruCache::sparse(REMEMBERED),
            swept: Timestamp::UNIX_EPOCH,
        }
    }

    /// The Event to write, or `None` if the object is over its allowance. May reword the message.
    pub(super) fn admit(&mut self, occurrence: &mut Occurrence) -> Option<Series> {
        let Occurrence { subject, severity, reason, message, time } = occurrence;
        let object = self.hash((&subject.uid, &subject.name, *severity));
        let similar = self.hash((object, &*reason));
        let same = self.hash((similar, &*message));

        let (distinct, last) = self.messages.get_or_insert_mut((object, similar), || (Vec::new(), *time));
        if time.duration_since(std::mem::replace(last, *time)) > FOLD_WINDOW {
            distinct.clear();
        }
        let is_new = !distinct.contains(&same);
        let folded = is_new && distinct.len() + 1 >= FOLD_FROM;
        if folded {
            message.insert_str(0, "(combined from similar events): ");
        } else if is_new {
            distinct.push(same);
        }

        let key = (object, if folded { similar } else { same });
        let series = self.series.get_or_insert_mut(key, || Series { id: key.1, first: *time, count: 0 });
        series.count = series.count.saturating_add(1);

        let new = || Allowance { subject: subject.clone(), whole_at: *time, last_used: *time };
        let Allowance { whole_at, last_used, .. } = self.allowances.get_or_insert_mut(object, new);
        *last_used = *time;
        let debt = whole_at.duration_since(*time).max(SignedDuration::ZERO) + REFILL;
        (debt <= REFILL * BURST).then(|| {
            *whole_at = *time + debt;
            *series
        })
    }

    /// Keeps the tables to the size of the cluster, and not of its past. Cheap to call often.
    pub(super) fn forget_gone(&mut self, now: Timestamp, is_gone: impl Fn(&ObjectRef) -> bool) {
        // In either direction, since the clock may be set back.
        if now.duration_since(self.swept).abs() < SWEEP_PERIOD {
            return;
        }
        self.swept = now;
        self.allowances
            .retain(|_, it| now.duration_since(it.last_used) < SWEEP_PERIOD || !is_gone(&it.subject));
        self.messages.retain(|(object, _), _| self.allowances.contains(object));
        self.series.retain(|(object, _), _| self.allowances.contains(object));
    }

    fn hash(&self, value: impl Hash) -> u64 {
        self.hasher.hash_one(value)
    }
}
