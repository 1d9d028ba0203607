//! What a reconcile acts through.

use std::fmt;
use std::sync::{Arc, OnceLock};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{ObjectRef, Recorder};
use crate::client::{Api, Client};

/// What one reconcile acts through.
#[derive(Clone)]
pub struct Context {
    /// Like [`Context::client`], on raw JSON.
    pub api: Api,
    /// Records events on any object.
    pub events: Recorder,
    /// What [`Context::note`] and [`Context::warn`] are about.
    pub(crate) object: Option<ObjectRef>,
    controller: Arc<PerController>,
}

struct PerController {
    client: Client,
    default_namespace: String,
    runtime: Handle,
    /// Made on demand, since it has a task of its own.
    kube: OnceLock<kube::Client>,
    stop: CancellationToken,
}

impl Context {
    pub(crate) fn new(
        client: Client,
        events: Recorder,
        default_namespace: String,
        runtime: Handle,
        stop: CancellationToken,
    ) -> Self {
        let api = Api::new(client.clone(), stop.clone());
        let controller =
            Arc::new(PerController { client, default_namespace, runtime, kube: OnceLock::new(), stop });
        Self { api, events, object: None, controller }
    }

    /// A client that sends writes only while this replica holds the Lease. With kube's feature `ws`, the same goes
    /// for exec, attach and port-forward.
    ///
    /// The key is not reconciled again until the controller's caches show what this reconcile wrote through
    /// it. Writes on tasks that you spawn are gated too, but not waited for.
    pub fn client(&self) -> kube::Client {
        let PerController { client, default_namespace, runtime, kube, .. } = &*self.controller;
        let _on_the_workers_runtime = runtime.enter();
        kube.get_or_init(|| client.to_kube(default_namespace)).clone()
    }

    /// Resolves when the manager begins to stop. A long reconcile should then return between two writes.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        self.controller.stop.clone().cancelled_owned()
    }

    /// Records a Normal event on the object that is being reconciled. It never waits, and repeats are counted in
    /// one event.
    pub fn note(&self, reason: &'static str, message: impl Into<String>) {
        if let Some(object) = self.object(reason) {
            self.events.note(object, reason, message);
        }
    }

    /// Like [`Context::note`], for a Warning.
    pub fn warn(&self, reason: &'static str, message: impl Into<String>) {
        if let Some(object) = self.object(reason) {
            self.events.warn(object, reason, message);
        }
    }

    fn object(&self, reason: &str) -> Option<&ObjectRef> {
        if self.object.is_none() {
            tracing::warn!(
                reason,
                "an event has no object; name one with `Controller::about`, or use `events`"
            );
        }
        self.object.as_ref()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("object", &self.object).finish_non_exhaustive()
    }
}
