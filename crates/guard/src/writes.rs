//! The program's writes that may still commit.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use regent_runtime::api::Error;
use regent_runtime::unstable::relay::Answer;
use tokio::time::{Instant, sleep};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

#[derive(Default)]
pub(crate) struct Writes {
    under_way: TaskTracker,
    last_unanswered: Arc<Mutex<Option<Instant>>>,
}

pub(crate) struct Write {
    last_unanswered: Arc<Mutex<Option<Instant>>>,
    _counted: TaskTrackerToken,
}

impl Writes {
    pub(crate) fn begin(&self) -> Write {
        Write { last_unanswered: self.last_unanswered.clone(), _counted: self.under_way.token() }
    }

    /// Call it when no more can begin. A write whose answer was lost gets as long as it would if the Lease expired.
    pub(crate) async fn settle(&self, expiry: Duration) {
        self.under_way.close();
        self.under_way.wait().await;
        let left = self.last_unanswered.lock().and_then(|at| expiry.checked_sub(at.elapsed()));
        if let Some(left) = left {
            tracing::warn!(
                "a write got no answer and may yet commit, so the Lease is kept for another {left:.1?}"
            );
            sleep(left).await;
        }
    }
}

impl Write {
    pub(crate) fn finish(self, outcome: &Result<Answer, Error>) {
        let timed_out = |answer: &Answer| answer.status() == StatusCode::GATEWAY_TIMEOUT;
        if outcome.as_ref().map_or_else(Error::outcome_is_unknown, timed_out) {
            *self.last_unanswered.lock() = Some(Instant::now());
        }
    }
}
