//! What must still hold when a reconcile's write is about to leave.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::Method;

use super::{Error, Resource};
use crate::json::Misfit;

pub(crate) trait Precondition: Send + Sync {
    fn check(&self, method: Method) -> BoxFuture<'_, Result<(), Error>>;
}

/// Why what a reconcile has read is no ground for a write.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("it depends on {resource} {key}, which cannot be decoded: {misfit}")]
    Undecodable { resource: Box<Resource>, key: String, misfit: Box<Misfit> },
    #[error("etcd has been restored since it was decided")]
    Restored,
    #[error("the cache of {0} is being listed again")]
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
