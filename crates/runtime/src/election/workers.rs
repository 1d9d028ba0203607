//! Whether the runtime that does the leader's work still runs tasks.

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};

use super::options::Timing;

pub(super) struct Workers {
    runtime: Handle,
    /// For how long they may be blocked without holding up a renewal.
    grace: Duration,
    /// An empty task, and when it was spawned.
    trial: Option<(JoinHandle<()>, Instant)>,
}

impl Workers {
    pub(super) fn new(runtime: Handle, timing: Timing) -> Self {
        // Work that blocks one leader for two seconds would block the next too, and the Lease would go round for ever.
        let grace = timing.takeover().map_or(Duration::ZERO, |_| timing.renew_deadline / 2);
        Self { runtime, grace, trial: None }
    }

    /// Does not wait.
    pub(super) fn ran_lately(&mut self) -> bool {
        if self.grace.is_zero() {
            return false;
        }
        self.trial.take_if(|(task, _)| task.is_finished());
        let (_, spawned) = self.trial.get_or_insert_with(|| (self.runtime.spawn(async {}), Instant::now()));
        spawned.elapsed() < self.grace
    }

    pub(super) async fn run_by(&self, deadline: Instant) -> bool {
        matches!(timeout_at(deadline, self.runtime.spawn(async {})).await, Ok(Ok(())))
    }
}
