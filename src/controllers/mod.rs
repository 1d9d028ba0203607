//! The built-in controllers, which behave as kube-controller-manager's do.
//!
//! Each is a pure decision beside a thin shell that reads caches and carries the decision out. Adding one
//! takes a file or folder here and a row in [`registry`].

mod address;
mod apps;
mod auth;
mod autoscaling;
mod batch;
mod census;
mod condition;
mod confirm;
mod core;
mod devices;
mod discovery;
mod each;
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
mod selection;
mod setup;
mod storage;
mod undecodable;
mod workload;

pub(crate) use auth::certificates::Signer;
pub(crate) use node::ipam::Pool;
pub(crate) use registry::service_accounts;
pub(crate) use selection::Selection;
pub(crate) use setup::{Settings, SetupError, install};
