//! Many writes at once.

use futures::{StreamExt, stream};
use regent_runtime::api::{Api, Error};

/// Pods created or deleted in one reconcile at most, so that a change of mind is soon noticed.
pub(crate) const BURST: usize = 500;

#[must_use]
pub(crate) struct Tally {
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
    /// The first failure.
    pub(crate) outcome: Result<(), Error>,
}

/// Runs every write to its end, since one that is dropped half way has an unknown outcome.
pub(crate) async fn all(writes: Vec<impl Future<Output = Result<(), Error>>>) -> Tally {
    let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(Api::MAX_IN_FLIGHT / 2).collect().await;
    let failed = outcomes.iter().filter(|outcome| outcome.is_err()).count();
    Tally { succeeded: outcomes.len() - failed, failed, outcome: outcomes.into_iter().collect() }
}

/// Writes in batches that double from one, and stops at the first with a failure: a quota or a bad template then
/// costs one refused request and not all of them.
pub(crate) async fn slow_start(writes: Vec<impl Future<Output = Result<(), Error>>>) -> Tally {
    let (mut left, mut size, mut succeeded) = (writes.into_iter(), 1, 0);
    loop {
        let batch = all(left.by_ref().take(size).collect()).await;
        (size, succeeded) = (size * 2, succeeded + batch.succeeded);
        if batch.failed > 0 || left.len() == 0 {
            return Tally { succeeded, ..batch };
        }
    }
}

/// Like [`slow_start`], for writes that differ, so that one may be refused while the others would pass. After a
/// failure it tries one of the rest, by lot, and goes on if that succeeds.
pub(crate) async fn slow_start_distinct(mut left: Vec<impl Future<Output = Result<(), Error>>>) -> Tally {
    let (mut total, mut size) = (Tally::NOTHING, 1);
    while !left.is_empty() {
        let batch = all(left.drain(..size.min(left.len())).collect()).await;
        let has_failed = total.add(batch);
        if has_failed
            && !left.is_empty()
            && total.add(all(vec![left.remove(fastrand::usize(..left.len()))]).await)
        {
            break;
        }
        size = if has_failed { 1 } else { size * 2 };
    }
    total
}

impl Tally {
    pub(crate) const NOTHING: Self = Self { succeeded: 0, failed: 0, outcome: Ok(()) };

    /// Returns whether `batch` has a failure.
    fn add(&mut self, batch: Self) -> bool {
        (self.succeeded, self.failed) = (self.succeeded + batch.succeeded, self.failed + batch.failed);
        if self.outcome.is_ok() {
            self.outcome = batch.outcome;
        }
        batch.failed > 0
    }
}
