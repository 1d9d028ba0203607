//! Level-triggered reconciliation: a queue of keys, workers that take them, and events for people to read.
//!
//! A wake-up carries only a key, never what changed. A reconciler decides from what is stored, so recovery
//! after a crash is the same code as the normal path.

mod action;
#[doc(hidden)]
mod activity;
mod context;
mod controller_runtime;
mod creations;
mod dispatch;
mod events;
mod failure;
mod metrics;
mod own_writes;
mod queue;
mod reconciler;
mod retry_budget;
mod settings;
#[doc(hidden)]
pub(crate) mod shadow;
mod troubles;

pub use action::{Action, Terminal};
pub(crate) use action::{Failure, with_causes};
pub(crate) use activity::Activity;
pub use activity::{KeyState, StuckKey};
pub use context::Context;
pub(crate) use dispatch::{Dispatcher, LeaderContext};
pub use events::{ObjectRef, Recorder};
pub(crate) use metrics::Metrics;
pub use queue::{Queue, QueueKey};
pub(crate) use reconciler::{Backlog, Hooks, Readiness, Reconciler, Step};
pub(crate) use settings::Settings;
pub(crate) use troubles::MOST_LISTED;

/// The target of each reconcile's span.
#[doc(hidden)]
pub const SPAN_TARGET: &str = "regent::reconcile";

#[cfg(test)]
mod tests;
