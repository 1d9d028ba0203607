//! Ends the process when the term is over.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::{Exit, Moment, Tree};

use super::Election;
use super::machine::Loss;
use crate::cache::Key;
use crate::client::{Gate, GateState};

/// Sleeps are timed by a clock that stands still during a suspend, so none is longer than this.
pub(super) const LONGEST_SLEEP: Duration = Duration::from_millis(200);

/// The one way out of a term that was not given up.
pub(super) struct LeaseLoss {
    pub(super) tree: Tree,
    pub(super) gate: Gate,
    pub(super) lease: Key,
    pub(super) history: Mutex<History>,
}

/// What the last log line tells.
#[derive(Clone, Default)]
pub(super) struct History {
    pub(super) acquired: Moment,
    pub(super) renewed: Moment,
    /// Why the latest request failed, if it did.
    pub(super) last_failure: Option<String>,
}

impl LeaseLoss {
    pub(super) fn new(tree: Tree, gate: Gate, election: &Election) -> Self {
        Self { tree, gate, lease: election.lease.clone(), history: Mutex::default() }
    }

    pub(super) fn lose(&self, loss: &Loss) -> ! {
        self.gate.close();
        let History { acquired, renewed, last_failure } = self.history.lock().clone();
        let [led, silent] = [acquired, renewed].map(|moment| Moment::now().since(moment));
        let failure = last_failure.filter(|_| *loss == Loss::Expired);
        let detail = failure.map(|failure| format!(" (last attempt: {failure})")).unwrap_or_default();
        let line = format!(
            "lost the Lease {}: {loss}{detail}; led for {led:.1?}, last renewed {silent:.1?} ago",
            self.lease
        );
        self.tree.abort(Exit::LeaseLost, line)
    }
}

/// A thread that does nothing but wait for the term's end. It never logs and runs no task, so neither a blocked
/// log nor a blocked runtime can hold it up. Dropping it shuts the gate.
pub(super) struct Watchdog {
    gate: Gate,
    thread: Option<JoinHandle<()>>,
}

impl Watchdog {
    pub(super) fn start(lease_loss: Arc<LeaseLoss>) -> io::Result<Self> {
        let gate = lease_loss.gate.clone();
        let watch = move || match lease_loss.gate.wait_for_end(LONGEST_SLEEP) {
            GateState::Term { .. } => lease_loss.lose(&Loss::Expired),
            GateState::Fenced => lease_loss.lose(&Loss::Fenced),
            GateState::NotBegun | GateState::Endless | GateState::Over => {}
        };
        Ok(Self { gate, thread: Some(thread::Builder::new().name("regent-watchdog".into()).spawn(watch)?) })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.gate.close();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
