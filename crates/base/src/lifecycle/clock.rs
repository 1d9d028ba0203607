//! A monotonic clock that keeps counting while the machine is suspended.
//!
//! `std::time::Instant` stands still during a suspend on Linux, so a leader timed by it would wake up
//! believing that its term still runs.

use std::ops::Add;
use std::time::Duration;

/// A point on that clock. The default is its origin, which lies before every reading.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(Duration);

impl Moment {
    pub fn now() -> Self {
        Self(super::os::uptime())
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}
