//! Leader election on a Lease, in the form that client-go uses, so that either can succeed the other.
//!
//! [`machine`] is the protocol, free of I/O and clocks. [`driver`] carries its requests out. [`watchdog`] ends
//! the process when the term runs out, whatever else is stuck.

mod bequest;
mod campaign;
mod claim;
mod driver;
mod fence;
mod lease;
mod machine;
mod options;
mod relief;
mod watchdog;

pub(crate) use bequest::Marks;
pub(crate) use campaign::{Campaign, Candidate, Sighting, StartError, Victory};
pub(crate) use claim::Survey;
pub(crate) use fence::FenceState;
pub use fence::{FenceManifest, Fencing};
pub(crate) use machine::Farewell;
pub use options::Election;
pub(crate) use options::TimingError;
pub(crate) use relief::DeadCaches;

#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;
