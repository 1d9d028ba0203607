//! Questions to the API server, with bounds on how many are open and how many answers are remembered.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

const MAX_REMEMBERED: usize = 1024;
const MAX_IN_FLIGHT: usize = 16;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub(super) enum ReviewError {
    #[error("no answer in {REVIEW_TIMEOUT:?}")]
    Timeout,
    #[error(transparent)]
    Api(#[from] kube::Error),
}

pub(super) struct Reviews<A> {
    /// Keyed by a digest of the question, which may be a token.
    answers: Mutex<HashMap<Vec<u8>, Remembered<A>>>,
    in_flight: Semaphore,
}

struct Remembered<A> {
    answer: A,
    expires: Instant,
}

impl<A: Clone> Reviews<A> {
    pub(super) fn new() -> Self {
        Self { answers: Mutex::default(), in_flight: Semaphore::new(MAX_IN_FLIGHT) }
    }

    /// The remembered answer to `question`, or else that of `ask`, which also says how long to keep it.
    pub(super) async fn answer(
        &self,
        question: &[u8],
        ask: impl Future<Output = kube::Result<(A, Duration)>>,
    ) -> Result<A, ReviewError> {
        let key = digest(&SHA256, question);
        let key = key.as_ref();
        if let Some(answer) = self.recall(key) {
            return Ok(answer);
        }
        let in_turn = async {
            let _turn = self.in_flight.acquire().await;
            // Whoever was ahead in the line may have asked the same.
            if let Some(answer) = self.recall(key) {
                return Ok(answer);
            }
            let (answer, ttl) = ask.await?;
            self.remember(key, answer.clone(), ttl);
            Ok(answer)
        };
        timeout(REVIEW_TIMEOUT, in_turn).await.map_err(|_| ReviewError::Timeout)?
    }

    fn recall(&self, key: &[u8]) -> Option<A> {
        let answers = self.answers.lock();
        answers.get(key).filter(|known| known.expires > Instant::now()).map(|known| known.answer.clone())
    }

    fn remember(&self, key: &[u8], answer: A, ttl: Duration) {
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_REMEMBERED
            && let Some(soonest) = answers.values().map(|known| known.expires).min()
        {
            let cutoff = soonest.max(Instant::now());
            answers.retain(|_, known| known.expires > cutoff);
        }
        answers.insert(key.to_vec(), Remembered { answer, expires: Instant::now() + ttl });
    }
}

#[cfg(test)]
#[path = "reviews_tests.rs"]
mod tests;
