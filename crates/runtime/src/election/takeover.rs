//! The timing of a quick takeover: a Lease that is much shorter than the term.
//!
//! When such a Lease lapses the term does not end. Its writes *pause*, until a renewal shows that nobody has led in
//! between. So the Lease can be short without every stall of the server ending the process.

use std::time::Duration;

use regent_base::lifecycle::Moment;

use super::machine::{LeaseSpec, Record};

/// What a read of the Lease may take on a server that is well.
const QUICK_READ: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Takeover {
    after: Duration,
    /// The lease duration without a quick takeover.
    longest: Duration,
    /// How long a Lease each of our last two writes called for.
    called_for: [Duration; 2],
    last_read: Moment,
    /// When a standby stops making allowance for reads that failed.
    patience_ends: Moment,
}

impl Takeover {
    pub(super) fn new(after: Duration, longest: Duration) -> Self {
        let (last_read, patience_ends) = Default::default();
        Self { after, longest, called_for: [after; 2], last_read, patience_ends }
    }

    pub(super) fn renewal_period(&self) -> Duration {
        self.after / 4
    }

    /// Longer than a leader's period, so that a standby reads once for each renewal that its watch shows.
    pub(super) fn read_period(rival: &LeaseSpec) -> Duration {
        rival.duration.max(Duration::from_secs(1)) / 3
    }

    /// Longer while the server stays slow, or each renewal would have lapsed before its answer came. One stall
    /// leaves it as it is.
    pub(super) fn lease_duration(&self) -> Duration {
        self.called_for[0].min(self.called_for[1])
    }

    pub(super) fn wrote(&mut self, took: Duration) {
        let seconds = Duration::from_secs((4. * took.as_secs_f64()).ceil() as u64);
        self.called_for = [self.called_for[1], seconds.clamp(self.after, self.longest)];
    }

    /// For how long after sending a Lease of this duration we may write. The rest allows for clocks that differ in rate.
    pub(super) fn open_for(duration: Duration) -> Duration {
        duration / 10 * 9
    }

    /// Whether every kind of standby takes `new` for a renewal. client-go compares the times in whole seconds, so it
    /// counts from the first renewal of each second.
    pub(super) fn is_seen_by_all(old: Option<&Record>, new: &Record) -> bool {
        fn seen(record: &Record) -> (Option<&str>, Option<&str>) {
            (record.claim.holder.as_deref(), record.claim.renewed.split('.').next())
        }
        old.is_none_or(|old| seen(old) != seen(new))
    }

    pub(super) fn saw_change(&mut self, now: Moment) {
        (self.last_read, self.patience_ends) = (now, now + self.longest);
    }

    /// Returns `rival_until`, put off by the time since the last read in which we could not have seen a renewal. A
    /// stall that keeps us from reading has most likely kept the leader from writing.
    pub(super) fn saw_no_change(&mut self, rival_until: Moment, period: Duration, now: Moment) -> Moment {
        let last_read = std::mem::replace(&mut self.last_read, now);
        if rival_until <= last_read {
            return rival_until;
        }
        let blind = now.since(last_read).saturating_sub(period + QUICK_READ);
        (rival_until + blind).min(self.patience_ends).max(rival_until)
    }
}
