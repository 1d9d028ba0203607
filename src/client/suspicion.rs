//! Gives up connections that have frozen: open at both ends, and passing nothing.
//!
//! A load balancer that loses its state freezes all of them at once. So when one has stayed silent while a new one
//! works, every other gets a moment to show life, and is closed if it does not.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Sleep, sleep};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// For a server that had only stalled, and is now answering all that it was asked.
const GRACE: Duration = Duration::from_secs(1);

/// Shared by all connections to one server.
#[derive(Clone, Default)]
pub(super) struct Suspicion(Arc<Mutex<CancellationToken>>);

/// One connection's part in it.
pub(super) struct Suspect {
    suspicion: Suspicion,
    token: CancellationToken,
    raised: Pin<Box<WaitForCancellationFutureOwned>>,
    grace: Option<Pin<Box<Sleep>>>,
}

impl Suspicion {
    pub(super) fn raise(&self) {
        std::mem::take(&mut *self.0.lock()).cancel();
    }

    pub(super) fn enrol(&self) -> Suspect {
        let token = self.0.lock().child_token();
        Suspect {
            suspicion: self.clone(),
            raised: Box::pin(token.clone().cancelled_owned()),
            token,
            grace: None,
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
    }

    pub(super) fn poll_given_up(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.grace.is_none() {
            ready!(self.raised.as_mut().poll(cx));
        }
        self.grace.get_or_insert_with(|| Box::pin(sleep(GRACE))).as_mut().poll(cx)
    }
}
