//! Why a manager could not start, or had to stop.

use std::io;
use std::process::ExitCode;

use regent_base::lifecycle::{Cause, Exit};

use crate::client::ConfigError;
use crate::election::{StartError, TimingError};
use crate::serve;

/// A manager could not start, or stopped because a part of it failed.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] Problem);

#[derive(Debug, thiserror::Error)]
pub(super) enum Problem {
    #[error("cannot use the client configuration: {0}")]
    Client(ConfigError),
    #[error("cannot hold the election: {0}")]
    Timing(TimingError),
    #[error("two controllers are called {0:?}; give each a name of its own")]
    DuplicateName(String),
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Serve(serve::Error),
    #[error("cannot bind {0}: {1}; stop what uses the port, or serve on another")]
    Bind(std::net::SocketAddr, io::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(prometheus::Error),
    #[error("cannot start the manager's own threads: {0}")]
    Threads(io::Error),
    #[error(transparent)]
    Election(StartError),
    #[error(transparent)]
    Failed(Cause),
}

impl Problem {
    /// The server's own errors name kube-controller-manager's flags, which a library user does not have.
    pub(super) fn of_own_server(error: serve::Error) -> Self {
        match error {
            serve::Error::Bind { address, source } => Self::Bind(address, source),
            serve::Error::File { source, .. } => {
                Self::Usage(format!("{source}; give the server readable PEM files"))
            }
            other => Self::Serve(other),
        }
    }
}

impl Error {
    /// The code for the process to exit with: 2 for bad configuration, 1 for any other failure.
    pub fn exit_code(&self) -> ExitCode {
        self.exit().into()
    }

    pub(crate) fn usage(problem: impl Into<String>) -> Self {
        Self(Problem::Usage(problem.into()))
    }

    pub(crate) fn exit(&self) -> Exit {
        match &self.0 {
            Problem::Client(_) | Problem::Timing(_) | Problem::DuplicateName(_) | Problem::Usage(_) => {
                Exit::Usage
            }
            Problem::Serve(error) if error.is_usage() => Exit::Usage,
            Problem::Serve(_)
            | Problem::Bind(..)
            | Problem::Metrics(_)
            | Problem::Threads(_)
            | Problem::Election(_)
            | Problem::Failed(_) => Exit::Failure,
        }
    }
}
