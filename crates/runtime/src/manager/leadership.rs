//! Whether this replica leads.

use std::sync::{Arc, OnceLock};

use crate::client::Gate;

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
}
