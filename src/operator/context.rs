//! What a reconcile acts through.

use std::fmt;

use super::Task;
use crate::reconcile::{Recorder, Subject};

/// What one reconcile of one object acts through.
#[derive(Clone)]
pub struct Context {
    pub(super) task: Task,
    pub(super) events: Recorder,
    pub(super) subject: Subject,
}

impl Context {
    /// A client that sends writes only while this replica holds the Lease.
    ///
    /// The object is not reconciled again until the controller's caches show what this reconcile wrote through
    /// it. Writes on tasks that you spawn are gated too, but not waited for.
    pub fn client(&self) -> kube::Client {
        self.task.client()
    }

    /// Resolves when the manager begins to stop. A long reconcile should then return between two writes.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        self.task.stopping()
    }

    /// Records a Normal event on the object. It never waits, and repeats are counted in one event.
    pub fn note(&self, reason: &'static str, message: impl Into<String>) {
        self.events.note(&self.subject, reason, message.into());
    }

    /// Like [`Context::note`], for a Warning.
    pub fn warn(&self, reason: &'static str, message: impl Into<String>) {
        self.events.warn(&self.subject, reason, message.into());
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("subject", &self.subject).finish_non_exhaustive()
    }
}
