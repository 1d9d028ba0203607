//! The program's writes that may still commit.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use regent_runtime::api::Error;
use regent_runtime::unstable::relay::Answer;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// Each write under way needs a connection, and a burst would open hundreds that are used once.
const TURNS: usize = 32;
/// A write that takes longer gives its turn to the next, so that a slow webhook does not hold up the others.
const TURN: Duration = Duration::from_millis(250);

pub(crate) struct Writes {
    turns: Arc<Semaphore>,
    under_way: TaskTracker,
    last_unanswered: Arc<Mutex<Option<Instant>>>,
}

pub(crate) struct Write {
    turn: Option<OwnedSemaphorePermit>,
    last_unanswered: Arc<Mutex<Option<Instant>>>,
    _counted: TaskTrackerToken,
}

impl Writes {
    pub(crate) fn new() -> Self {
        Self {
            turns: Semaphore::new(TURNS).into(),
            under_way: TaskTracker::new(),
            last_unanswered: Arc::default(),
        }
    }

    pub(crate) async fn begin(&self) -> Write {
        let turn = self.turns.clone().acquire_owned().await.ok();
        Write { turn, last_unanswered: self.last_unanswered.clone(), _counted: self.under_way.token() }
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
    pub(crate) async fn run(
        mut self,
        sending: impl Future<Output = Result<Answer, Error>>,
    ) -> Result<Answer, Error> {
        let mut sending = std::pin::pin!(sending);
        let early = timeout(TURN, &mut sending).await;
        self.turn.take();
        let outcome = match early {
            Ok(outcome) => outcome,
            Err(_) => sending.await,
        };
        let timed_out = |answer: &Answer| answer.status() == StatusCode::GATEWAY_TIMEOUT;
        if outcome.as_ref().map_or_else(Error::outcome_is_unknown, timed_out) {
            *self.last_unanswered.lock() = Some(Instant::now());
        }
        outcome
    }
}
