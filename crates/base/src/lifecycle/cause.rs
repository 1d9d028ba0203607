//! Why the process stops, and the exit code that says so.

use std::process::ExitCode;

/// The process's exit codes. Supervisors and alerts depend on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Exit {
    Clean = 0,
    Failure = 1,
    Usage = 2,
    LeaseLost = 3,
    DrainIncomplete = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// What started a graceful stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("received {0}")]
    Signal(&'static str),
    #[error("the program asked to stop")]
    Requested,
    #[error("{component} failed: {reason}")]
    Failed { component: String, reason: String },
}

/// What a service manager is told. A process only moves forward through these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Starting,
    Ready,
    Stopping,
}
