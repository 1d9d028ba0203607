//! A Kubernetes controller manager: one writer at a time, and no wait between writers.
//!
//! [`Manager`] runs [`Controller`]s and [`Task`]s on the replica that holds a Lease, keeps the other replicas'
//! [`Cache`]s warm, serves health and metrics, and stops in order. `docs/library.md` is the guide. The `regent`
//! binary is that manager with kube-controller-manager's flags and controllers.
//!
//! A library user turns the default features off, and chooses a version feature of `k8s-openapi`.
//!
//! | feature | adds |
//! |---|---|
//! | `clap` | `Options`, flags to flatten into your own |
//! | `sandbox` | a real etcd and kube-apiserver on loopback, for tests on Linux |
//! | `cli` (default) | both, and the `regent` binary with its controllers and host mode |

// Much of the core has no caller but the binary and its controllers.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod cache;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod client;
#[cfg(feature = "cli")]
mod controllers;
mod crypto;
#[cfg(feature = "clap")]
mod duration;
mod election;
#[cfg(test)]
mod fuzz;
#[cfg(feature = "cli")]
mod host;
mod json;
mod lifecycle;
mod manager;
mod operator;
#[cfg(any(feature = "cli", all(feature = "sandbox", target_os = "linux")))]
mod process;
mod reconcile;
mod reload;
#[cfg(all(feature = "sandbox", target_os = "linux"))]
pub mod sandbox;
mod serve;

pub use election::{Election, FenceManifest, Fencing};

pub use manager::{Error, Manager};
#[cfg(feature = "clap")]
pub use operator::Options;
pub use operator::{Cache, Context, Controller, Index, Key, Server, Task, Watch};
pub use reconcile::{Action, Terminal};
pub use {axum, kube, prometheus};
