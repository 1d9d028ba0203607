//! A group of named tasks that is cancelled and joined as one.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use slab::Slab;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Cause, Tree};

/// Owns tasks. Cancellation is cooperative: a task watches [`Scope::token`] and ends by itself.
#[derive(Clone)]
pub struct Scope(Arc<Inner>);

struct Inner {
    tree: Tree,
    runtime: Handle,
    token: CancellationToken,
    tracker: TaskTracker,
    running: Mutex<Slab<String>>,
}

/// The tasks that were still running when a scope's time was up.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join(", "))]
pub struct Laggards(pub(super) Vec<String>);

impl Scope {
    pub(super) fn new(tree: Tree, runtime: Handle, token: CancellationToken) -> Self {
        Self(Arc::new(Inner { tree, runtime, token, tracker: TaskTracker::new(), running: Mutex::default() }))
    }

    /// Cancelled when this scope is to stop.
    pub fn token(&self) -> &CancellationToken {
        &self.0.token
    }

    pub fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// Runs `task` until it ends by itself. A panic in it is a component failure.
    pub fn spawn(&self, name: impl Into<String>, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(name.into(), Box::pin(task));
    }

    /// The wrappers would otherwise hold each task twice, and be compiled for each.
    fn spawn_boxed(&self, name: String, task: std::pin::Pin<Box<dyn Future<Output = ()> + Send>>) {
        let slot = self.0.running.lock().insert(name);
        let scope = self.clone();
        let owned = async move {
            let outcome = AssertUnwindSafe(task).catch_unwind().await;
            let name = scope.0.running.lock().remove(slot);
            if let Err(panic) = outcome {
                scope.fail(name, format!("panicked: {}", panic_message(&*panic)));
            }
        };
        self.0.tracker.spawn_on(owned, &self.0.runtime);
    }

    /// Runs `task`, and drops it when the scope stops. For work that has nothing to finish.
    pub fn spawn_until_stopped(
        &self,
        name: impl Into<String>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        self.spawn(name, self.0.token.clone().run_until_cancelled_owned(Box::pin(task)).map(drop));
    }

    /// Reports that a component cannot go on, which starts a graceful stop of the whole tree.
    pub fn fail(&self, component: impl Into<String>, reason: impl ToString) {
        self.0.tree.stop(Cause::Failed { component: component.into(), reason: reason.to_string() });
    }

    /// Cancels the scope and waits up to `limit` for its tasks.
    pub async fn stop(&self, limit: Duration) -> Result<(), Laggards> {
        self.0.token.cancel();
        self.0.tracker.close();
        tokio::time::timeout(limit, self.0.tracker.wait()).await.map_err(|_| self.laggards())
    }

    /// [`Scope::stop`], for tasks that can do no harm by running on: it only warns of them.
    pub async fn stop_or_warn(&self, limit: Duration) {
        if let Err(laggards) = self.stop(limit).await {
            tracing::warn!("not waiting any longer for: [{laggards}]");
        }
    }

    pub fn laggards(&self) -> Laggards {
        let mut names: Vec<_> = self.0.running.lock().iter().map(|(_, name)| name.clone()).collect();
        names.sort();
        Laggards(names)
    }
}

pub fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let owned = || panic.downcast_ref::<String>().map(String::as_str);
    panic.downcast_ref::<&str>().copied().or_else(owned).unwrap_or("no message")
}
