//! What must still hold when a reconcile's write is about to leave.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::Method;

use super::{Error, Resource};
use crate::json::DecodeError;

pub(crate) trait Precondition: Send + Sync {
    fn check(&self, method: Method) -> BoxFuture<'_, Result<(), Error>>;
}

/// Why what a reconcile has read is no ground for a write.
#[doc(hidden)]
#[derive(Clone, Debug, thiserror::Error)]
pub enum Doubt {
    #[error("it depends on {resource} {key}, which cannot be decoded: {decode_error}")]
    Undecodable { resource: Box<Resource>, key: String, decode_error: Box<DecodeError> },
    #[error("etcd has been restored since it was decided")]
    Restored,
    #[error("the cache of {0} is not up to date yet")]
    Outdated(Resource),
    #[error("it deletes, and the watch of {0} does not work")]
    Unwatched(Resource),
}

tokio::task_local! {
    static CURRENT: Option<Arc<dyn Precondition>>;
}

/// Runs `work`, and holds the writes that it makes on this task to `precondition`.
pub(crate) async fn with<T>(precondition: Option<Arc<dyn Precondition>>, work: impl Future<Output = T>) -> T {
    CURRENT.scope(precondition, work).await
}

pub(super) async fn check(method: &Method) -> Result<(), Error> {
    match CURRENT.try_with(Clone::clone) {
        Ok(Some(precondition)) => precondition.check(method.clone()).await,
        _ => Ok(()),
    }
}
