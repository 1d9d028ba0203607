//! Host mode: supervises child processes, and repairs units that the system's service manager owns.
//!
//! All state is on one [`board`]. After each change to it, [`plan`] decides what to start and stop, without I/O,
//! and [`supervisor`] carries that out. One task follows each [`run`] of a process and each [`monitor`], and
//! reports back to the board. It all shares the main thread; whatever may block is done aside.

mod board;
mod config;
mod control;
mod environment;
mod holds;
mod launch;
mod lock;
mod metrics;
mod monitor;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub(crate) mod os;
mod output;
mod plan;
mod probe;
mod run;
pub(crate) mod status;
mod supervisor;
mod text;

pub(crate) use self::config::{Config, ConfigError, Name, ProcessSpec};
pub(crate) use self::control::{Reply, Request, ask};
pub(crate) use self::holds::Hold;
pub(crate) use self::launch::preview_arguments;

pub(crate) use self::status::{EntryReport, Report};
pub(crate) use self::supervisor::{StartError, Supervisor};
