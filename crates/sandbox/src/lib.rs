//! A real etcd and kube-apiserver on loopback, with simulated nodes, for tests and demonstrations.
//!
//! ```no_run
//! use regent_sandbox::{ControlPlane, Nodes, User};
//!
//! # async fn test() -> Result<(), regent_sandbox::Error> {
//! let plane = ControlPlane::builder().start().await?;
//! let _nodes = Nodes::start(&plane, 3).await?;
//! let client = plane.client(&User::admin())?;
//! # Ok(())
//! # }
//! ```
//!
//! It needs Linux. No controller manager runs unless you start one, as a [`Replica`] for example.
//! [`Program::locate`] says where the servers come from.
//!
//! Nothing here belongs to the runtime that started it, so one control plane in a `static` can serve many
//! `#[tokio::test]` functions. Dropping a value ends its processes. They also end when this process
//! does, however it ends, and the next control plane removes the files that it left.
//!
//! etcd takes no credentials, so every user of the machine can read and write it: keep real secrets out.

#![cfg(target_os = "linux")]
#![deny(missing_docs)]

mod api_server;
mod control_plane;
mod definitions;
mod directory;
mod error;
mod etcd;
mod install;
mod nodes;
mod pki;
mod port;
mod process;
mod replica;
mod user;

// The hidden items serve this crate's own tests, and are no part of its API.
#[doc(hidden)]
pub use api_server::ApiServer;
pub use control_plane::{Builder, ControlPlane, File};
pub use error::Error;
#[doc(hidden)]
pub use etcd::Snapshot;
pub use install::Program;
pub use nodes::{Nodes, PodBehavior};
pub use port::Port;
#[doc(hidden)]
pub use process::{Process, Signal};
pub use replica::{Ending, Replica};
pub use user::{Credentials, User};
