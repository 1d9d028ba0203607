//! The built-in controllers, which behave as kube-controller-manager's do.
//!
//! Each is a pure decision beside a thin shell that reads caches and carries the decision out. The shells are written
//! with the builder that operator authors use. `CONTRIBUTING.md` shows how to add one.
//!
//! This crate is internal, and any release may change it.

mod accept;
mod address;
mod apps;
mod auth;
mod autoscaling;
mod batch;
mod condition;
mod confirm;
mod core;
mod devices;
mod discovery;
mod expiry;
mod features;
mod flags;
mod gated;
mod index;
mod label;
mod managed;
mod network;
mod node;
mod object;
mod policy;
mod raw;
mod refusals;
mod registry;
#[cfg(test)]
mod sample;
mod scale;
mod scrape_gauge;
mod selection;
mod setup;
mod storage;
mod undecodable;
pub mod why;
mod workload;

pub use features::{FeatureFlags, FeatureSource, Release};
pub use flags::{AnyFlag, FlagError, FlagInfo, Settings};
pub use node::ipam::would_allocate;
pub use registry::{flags, service_accounts};
pub use selection::{Selection, UnknownController};
pub use setup::{SetupError, install};

/// A failed reconcile. Its key is tried again, with backoff.
type Failure = Box<dyn std::error::Error + Send + Sync>;
