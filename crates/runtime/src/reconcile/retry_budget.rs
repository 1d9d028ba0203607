//! Bounds how often a controller tries failed keys again, however many there are.

use std::time::Duration;

use tokio::time::Instant;

const BURST: f64 = 50.;
const PER_SECOND: f64 = 4.;
/// More than a retry costs, so that when an outage ends the retries speed up at once.
const REWARD: f64 = 2.;

pub(super) struct RetryBudget {
    tokens: f64,
    counted: Instant,
}

impl RetryBudget {
    pub(super) fn new() -> Self {
        Self { tokens: BURST, counted: Instant::now() }
    }

    pub(super) fn try_spend(&mut self, now: Instant) -> bool {
        let can = now >= self.available_at();
        if can {
            let earned = now.duration_since(self.counted).as_secs_f64() * PER_SECOND;
            (self.tokens, self.counted) = (BURST.min(self.tokens + earned) - 1., now);
        }
        can
    }

    /// A key that had failed has succeeded.
    pub(super) fn reward(&mut self) {
        self.tokens = BURST.min(self.tokens + REWARD);
    }

    pub(super) fn available_at(&self) -> Instant {
        self.counted + Duration::from_secs_f64((1. - self.tokens).max(0.) / PER_SECOND)
    }
}
