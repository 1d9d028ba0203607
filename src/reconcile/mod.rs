//! Level-triggered reconciliation: a queue of keys, workers that take them, and events for people to read.
//!
//! A wake-up carries only a key, never what changed. A reconciler decides from what is stored, so recovery
//! after a crash is the same code as the normal path.

mod activity;
mod controller;
mod creations;
mod dispatch;
mod events;
mod metrics;
mod own_writes;
mod queue;
mod retry_budget;
pub(crate) mod shadow;

pub(crate) use activity::Activity;
pub use controller::{Action, Terminal};
pub(crate) use controller::{Context, Failure, Reconciler, Settings, backlog_of, with_causes};
pub(crate) use dispatch::{Dispatcher, Duty};
pub(crate) use events::{Recorder, Subject};
pub(crate) use metrics::Metrics;
pub(crate) use queue::Queue;

#[cfg(test)]
mod tests;
