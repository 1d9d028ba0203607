//! What one client may spend: a bound on requests in flight and, if asked for, a rate.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::Error;

/// Requests that one client has under way at most. Open watches do not count.
pub(crate) const MAX_IN_FLIGHT: usize = 32;

/// A token bucket's size and speed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rate {
    pub(crate) per_second: f64,
    pub(crate) burst: NonZeroU32,
}

impl Rate {
    fn quota(self) -> Quota {
        // The limiter counts nanoseconds in 64 bits, so a whole burst must refill within centuries.
        let longest = 1e9 / f64::from(self.burst.get());
        let period = Duration::try_from_secs_f64(self.per_second.recip().min(longest)).unwrap_or_default();
        Quota::with_period(period).unwrap_or(Quota::per_second(NonZeroU32::MAX)).allow_burst(self.burst)
    }
}

pub(super) struct RequestLimiter {
    in_flight: Semaphore,
    /// Behind a fair lock, so that requests leave in the order in which they came.
    bucket: Option<Mutex<DefaultDirectRateLimiter>>,
    draining: CancellationToken,
}

impl RequestLimiter {
    pub(super) fn new(rate: Option<Rate>, draining: CancellationToken) -> Self {
        let bucket = rate.map(|rate| Mutex::new(RateLimiter::direct(rate.quota())));
        Self { in_flight: Semaphore::new(MAX_IN_FLIGHT), bucket, draining }
    }

    /// For a program that paces itself.
    pub(super) fn unbounded(draining: CancellationToken) -> Self {
        Self { in_flight: Semaphore::new(Semaphore::MAX_PERMITS), bucket: None, draining }
    }

    pub(super) async fn admit(&self) -> Result<SemaphorePermit<'_>, Error> {
        if let Some(bucket) = &self.bucket {
            let bucket = bucket.lock().await;
            while let Err(empty) = bucket.check() {
                self.pause(empty.wait_time_from(bucket.clock().now())).await?;
            }
        }
        self.in_flight.acquire().await.map_err(|_| Error::Stopping)
    }

    pub(super) async fn pause(&self, duration: Duration) -> Result<(), Error> {
        self.unless_draining(tokio::time::sleep(duration)).await
    }

    /// A drain does not sit out a wait: the next leader does that work sooner.
    pub(super) async fn unless_draining<T>(&self, wait: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            biased;
            outcome = wait => Ok(outcome),
            () = self.draining.cancelled() => Err(Error::Stopping),
        }
    }
}
