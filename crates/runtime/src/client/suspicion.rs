//! Gives up connections that have frozen: open at both ends, and passing nothing.
//!
//! A load balancer that loses its state freezes all of them at once. So when one has stayed silent while a new one
//! works, every other gets a moment to show life, and is closed if it does not.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// For a server that had only stalled, and is now answering all that it was asked.
const GRACE: Duration = Duration::from_secs(2);
/// A freeze takes longer than this to notice, so a connection that has worked since is not a part of it.
const RECENT: Duration = Duration::from_secs(3);
/// Every watch that one stall has silenced reports it. The first is enough.
const SAME_FREEZE: Duration = Duration::from_secs(10);

/// Shared by all connections to one server.
#[derive(Clone, Default)]
pub(super) struct Suspicion(Arc<Mutex<Round>>);

#[derive(Default)]
struct Round {
    token: CancellationToken,
    began: Option<Instant>,
}

/// One connection's part in it.
pub(super) struct Suspect {
    suspicion: Suspicion,
    token: CancellationToken,
    raised: Pin<Box<WaitForCancellationFutureOwned>>,
    grace: Option<Pin<Box<Sleep>>>,
    worked: Instant,
}

impl Suspicion {
    pub(super) fn raise(&self) {
        let mut round = self.0.lock();
        if round.began.is_none_or(|began| began.elapsed() >= SAME_FREEZE) {
            std::mem::take(&mut round.token).cancel();
            round.began = Some(Instant::now());
        }
    }

    pub(super) fn enrol(&self) -> Suspect {
        let token = self.0.lock().token.child_token();
        Suspect {
            suspicion: self.clone(),
            raised: Box::pin(token.clone().cancelled_owned()),
            token,
            grace: None,
            worked: Instant::now(),
        }
    }
}

impl Suspect {
    pub(super) fn is_suspected(&self) -> bool {
        self.token.is_cancelled()
    }

    pub(super) fn showed_life(&mut self) {
        if self.grace.is_some() {
            *self = self.suspicion.enrol();
        }
        self.worked = Instant::now();
    }

    pub(super) fn poll_given_up(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.grace.is_none() {
            ready!(self.raised.as_mut().poll(cx));
            if self.worked.elapsed() >= RECENT {
                break;
            }
            *self = Suspect { worked: self.worked, ..self.suspicion.enrol() };
        }
        self.grace.get_or_insert_with(|| Box::pin(sleep(GRACE))).as_mut().poll(cx)
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_connection_that_has_long_been_silent_is_given_up_and_once_for_each_freeze() {
    let is_given_up = async |suspect: &mut Suspect| {
        tokio::time::timeout(2 * GRACE, std::future::poll_fn(|cx| suspect.poll_given_up(cx))).await.is_ok()
    };
    let suspicion = Suspicion::default();
    let mut old = suspicion.enrol();
    sleep(RECENT).await;
    let mut new = suspicion.enrol();
    suspicion.raise();
    assert_eq!(tokio::join!(is_given_up(&mut old), is_given_up(&mut new)), (true, false));
    suspicion.raise();
    assert!(!is_given_up(&mut new).await);
    sleep(SAME_FREEZE).await;
    suspicion.raise();
    assert!(is_given_up(&mut new).await);
}
