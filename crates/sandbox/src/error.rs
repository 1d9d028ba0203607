//! What can go wrong in the sandbox.

use std::path::{Path, PathBuf};

use super::Program;

type Source = Box<dyn std::error::Error + Send + Sync>;

/// A failure of the sandbox. The message includes the cause.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is not on this machine, and installing it failed.
    #[error(
        "cannot find {program} in KUBEBUILDER_ASSETS or on PATH, and cannot install it: {reason}; \
         put it on PATH, or set KUBEBUILDER_ASSETS to a directory that holds it"
    )]
    #[non_exhaustive]
    Missing {
        /// What was looked for.
        program: Program,
        /// Why it could not be installed.
        reason: Source,
    },

    /// A server exited, or did not become ready in time.
    #[error("cannot start {program}: {reason}; its log ends with:\n{log_tail}")]
    #[non_exhaustive]
    Start {
        /// The server.
        program: Program,
        /// What was seen of it.
        reason: String,
        /// The last lines that it logged.
        log_tail: String,
    },

    /// Every port that was tried is taken.
    #[error("cannot reserve a port on 127.0.0.1: {0}; check that the loopback interface is up")]
    NoPort(std::io::Error),

    /// An operation on a file or a program failed.
    #[error("cannot {action} {}: {reason}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// On what.
        path: PathBuf,
        /// Why it failed.
        reason: std::io::Error,
    },

    /// A key or a certificate could not be made.
    #[error("cannot issue a certificate: {0}")]
    Certificate(Source),

    /// The API server could not be reached, or refused a request.
    #[error("cannot {action}: {reason}")]
    #[non_exhaustive]
    Api {
        /// What was tried.
        action: &'static str,
        /// Why it failed.
        reason: Source,
    },
}

/// Tests meet these errors through `unwrap`, which should show the remedy and the log, unescaped.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Error {
    pub(super) fn io(action: &'static str, path: &Path) -> impl FnOnce(std::io::Error) -> Self {
        move |reason| Self::Io { action, path: path.to_owned(), reason }
    }

    pub(super) fn api<E: Into<Source>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |reason| Self::Api { action, reason: reason.into() }
    }

    pub(super) fn certificate(reason: rcgen::Error) -> Self {
        Self::Certificate(reason.into())
    }
}
