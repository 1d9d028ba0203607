//! Why a request failed, told apart by what the caller may assume about its effect.

use std::error::Error as StdError;
use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, Response, StatusCode};
use kube::core::Status;

use super::precondition::Doubt;
use super::protobuf::to_json;
use crate::json::DecodeError;

/// A server, or a proxy before it, must not be able to put work off for good.
const MAX_RETRY_AFTER_SECONDS: u32 = 30;

/// Why a request failed. The variants differ in what you may assume about its effect.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server answered, and said no.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The request never left.
    #[error("{0}")]
    NotSent(String),
    /// The request left and no whole answer came back. A write may still commit.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    /// The answer is not the JSON that was expected.
    #[error("cannot decode the API server's answer: {0}")]
    Undecodable(DecodeError),
    /// The answer is not valid protobuf.
    #[error(transparent)]
    Malformed(#[from] super::protobuf::Malformed),
    /// The write was not sent, because this replica does not hold the Lease.
    #[error("this replica does not hold the Lease, so the write was not sent")]
    GateClosed,
    /// The write was not sent, because the reconcile's caches are in doubt. Return the error; the reconcile runs again.
    #[error("the write was held back: {0}")]
    Held(Doubt),
    /// The manager is stopping.
    #[error("the manager is stopping, so the request was given up")]
    Stopping,
}

impl Error {
    pub(super) fn refused(response: &Response<Bytes>) -> Self {
        let code = response.status();
        // A caller that asks for protobuf gets its refusals in that too, the fence's among them.
        let mut status: Status = serde_json::from_slice(&to_json(response.body(), &[])).unwrap_or_default();
        status.code = code.as_u16();
        if let Some(seconds) = retry_after_seconds(response.headers()) {
            status.details = status.details.or_else(|| serde_json::from_str("{}").ok());
            status.details.iter_mut().for_each(|details| details.retry_after_seconds = seconds);
        }
        if status.message.is_empty() {
            status.message = format!("the API server answered {code}");
        }
        Self::Refused(Box::new(status))
    }

    pub(crate) fn unanswered(error: impl StdError) -> Self {
        Self::Unanswered(chain(&error))
    }

    /// The server's answer, if it refused.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    /// Whether the server refused with this code.
    pub fn has_code(&self, code: StatusCode) -> bool {
        self.status().is_some_and(|status| status.code == code.as_u16())
    }

    /// How long the server has asked to be left alone.
    pub(crate) fn retry_after(&self) -> Option<Duration> {
        retry_after(self.status()?)
    }

    /// Whether it is worth an event. A conflict, an object that has just gone, a held write or a stop mends itself.
    pub fn is_news(&self) -> bool {
        let is_race = self.is_conflict()
            || self.is_already_exists()
            || self.is_namespace_terminating()
            || self.is_missing_object();
        !is_race && !matches!(self, Self::Stopping | Self::GateClosed | Self::Held(_))
    }

    /// Whether the answer was 404.
    pub fn is_not_found(&self) -> bool {
        self.has_code(StatusCode::NOT_FOUND)
    }

    /// The server says that this very object does not exist. A bare 404 may also come from a proxy, a webhook,
    /// or a path that is not served.
    pub fn is_missing_object(&self) -> bool {
        self.is_not_found() && self.names_an_object()
    }

    /// The object of that name is not the one with `uid`.
    pub(super) fn is_other_object_than(&self, uid: &str) -> bool {
        self.is_conflict() && self.names_an_object() && self.to_string().contains(uid)
    }

    fn names_an_object(&self) -> bool {
        self.status()
            .and_then(|status| status.details.as_ref())
            .is_some_and(|details| !details.name.is_empty())
    }

    /// A create was refused because the name is taken.
    pub fn is_already_exists(&self) -> bool {
        self.status().is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// A precondition failed: the object has changed since we saw it.
    pub fn is_conflict(&self) -> bool {
        self.has_code(StatusCode::CONFLICT) && !self.is_already_exists()
    }

    /// A create was refused because its Namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        let details = self.status().and_then(|status| status.details.as_ref());
        details
            .is_some_and(|details| details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating"))
    }

    /// Whether a write that failed this way may have committed, or may yet.
    pub fn outcome_is_unknown(&self) -> bool {
        match self {
            Self::Refused(status) => status.code >= 500,
            Self::Unanswered(_) | Self::Undecodable(_) | Self::Malformed(_) => true,
            Self::NotSent(_) | Self::GateClosed | Self::Held(_) | Self::Stopping => false,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Undecodable(error.into())
    }
}

impl From<http::Error> for Error {
    fn from(error: http::Error) -> Self {
        Self::NotSent(format!("cannot build the request: {error}"))
    }
}

pub(crate) fn retry_after(status: &Status) -> Option<Duration> {
    let seconds = status.details.as_ref()?.retry_after_seconds.min(MAX_RETRY_AFTER_SECONDS);
    (seconds > 0).then(|| Duration::from_secs(seconds.into()))
}

pub(super) fn retry_after_seconds(headers: &HeaderMap) -> Option<u32> {
    let seconds: u32 = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(seconds.min(MAX_RETRY_AFTER_SECONDS))
}

/// An error with its sources, which is where I/O errors keep their cause.
pub(super) fn chain(error: &dyn StdError) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
