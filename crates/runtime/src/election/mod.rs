//! Leader election on a Lease, in the form that client-go uses, so that either can succeed the other.
//!
//! [`machine`] is the protocol, free of I/O and clocks. [`driver`] carries its requests out. [`watchdog`] ends
//! the process when the term runs out, whatever else is stuck.

mod campaign;
mod dead_caches;
mod driver;
mod fence;
mod handover;
mod lease;
mod machine;
mod options;
mod overlap;
mod takeover;
mod watchdog;
mod workers;

pub(crate) use campaign::{AcquireReason, Acquired, Campaign, Candidate, ObservedLease, StartError};
pub(crate) use dead_caches::DeadCaches;
pub(crate) use fence::FenceState;
pub use fence::{FenceManifest, Fencing};
pub(crate) use handover::Marks;
pub(crate) use machine::ReleaseOutcome;
pub use options::Election;
pub use options::TimingError;
pub(crate) use overlap::OverlapCheck;

#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;
