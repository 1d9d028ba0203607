//! Whether this replica leads.

use std::sync::{Arc, OnceLock};

use crate::client::{Gate, Passage};

/// Tells whether this replica leads. Get it from [`Manager::leadership`](crate::Manager::leadership).
#[derive(Clone, Debug)]
pub struct Leadership(Arc<OnceLock<Gate>>);

impl Leadership {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// Only when the manager runs, since a call of `election` replaces the gate.
    pub(super) fn follow(&self, gate: &Gate) {
        self.0.get_or_init(|| gate.clone());
    }

    /// Whether its writes are sent now. Without an election that is so while the manager runs, and in shadow mode never.
    ///
    /// It may end at any moment, so it is for showing and routing. The gate is what keeps a write safe.
    pub fn is_leading(&self) -> bool {
        self.0.get().is_some_and(Gate::is_open)
    }

    /// Like [`Self::is_leading`], but waits while its writes are [paused](crate::Election::takeover_after). Ask this
    /// before you skip work that a write will report as done, since a paused write may yet be sent.
    pub async fn confirm(&self) -> bool {
        let Some(gate) = self.0.get() else { return false };
        gate.unpaused().await == Passage::Open
    }
}

#[test]
fn a_pause_is_no_answer() {
    use futures::FutureExt;
    use regent_base::lifecycle::Moment;

    let (leadership, gate, later) =
        (Leadership::new(), Gate::default(), Moment::now() + std::time::Duration::from_secs(3600));
    leadership.follow(&gate);
    let ask = || leadership.confirm().now_or_never();
    assert_eq!(ask(), Some(false));
    gate.renew(Moment::now(), later);
    assert_eq!(ask(), None);
    gate.renew(later, later);
    assert_eq!(ask(), Some(true));
}
