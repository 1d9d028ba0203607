//! Host mode: supervises child processes, and repairs units that the system's service manager owns.
//!
//! All that it knows is in one `state`. After each change to it, `plan` decides what to start and stop, without I/O,
//! and `supervisor` carries that out. One task follows each `run` of a process and each `monitor`, and
//! reports back to the state. It all shares the main thread; whatever may block is done aside.
//!
//! This crate is internal, and any release may change it.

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
pub mod os;
mod output;
mod plan;
mod probe;
mod reload;
mod run;
mod state;
pub mod status;
mod supervisor;
mod text;

pub use self::config::{Checked, Config, ConfigError, Name, ProcessSpec, Slip};
pub use self::control::{Reply, Request, ask};
pub use self::holds::Hold;
pub use self::launch::preview_arguments;

pub use self::status::{EntryReport, Report};
pub use self::supervisor::{StartError, Supervisor};
