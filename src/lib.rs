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

#![deny(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[cfg(feature = "clap")]
pub use regent_runtime::Options;
pub use regent_runtime::{
    Action, Cache, CacheState, Change, Context, Controller, Election, Error, FenceManifest, Fencing, Index,
    Key, Leadership, LogWriter, Manager, ObjectRef, Queue, QueueKey, Recorder, Server, Task, Terminal, Watch,
    api, axum, kube, prometheus, testing, view,
};
#[cfg(all(feature = "sandbox", target_os = "linux"))]
#[doc(inline)]
pub use regent_sandbox as sandbox;
