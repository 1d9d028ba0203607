//! Which release of kube-controller-manager to behave as, and with which gates.
//!
//! That follows from the API server's release, which changes under a running manager. A reconcile takes one
//! [`Features`] and hands it to its plan, and every key runs again when they change.

mod flags;
mod gates;
mod release;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use parking_lot::Mutex;
use regent_runtime::api::{Api, Error};
use regent_runtime::{Queue, QueueKey};
use tokio::sync::watch;

pub use self::flags::FeatureFlags;
pub(crate) use self::gates::Gate;
use self::gates::Support;
pub use self::release::Release;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Features {
    release: Release,
    /// A bit for each [`Gate`].
    gates: u32,
}

impl Features {
    pub(crate) fn has(self, gate: Gate) -> bool {
        self.gates & (1 << gate as u32) != 0
    }

    /// For a change that came without a gate.
    pub(crate) fn is_since(self, minor: u32) -> bool {
        self.release >= Release(minor)
    }

    pub(crate) fn with(self, gate: Gate) -> Self {
        Self { gates: self.gates | (1 << gate as u32), ..self }
    }

    /// The defaults of release 1.`minor`.
    #[cfg(test)]
    pub(crate) fn of(minor: u32) -> Self {
        FeatureFlags::default().features(Release(minor))
    }
}

/// The features of the moment, shared by the controllers and by whoever asks the server for its release.
#[derive(Clone, Default)]
pub struct FeatureSource {
    flags: Arc<FeatureFlags>,
    /// `None` until the server has answered.
    current: watch::Sender<Option<Features>>,
    listeners: Arc<Mutex<Vec<Listener>>>,
}

type Listener = Box<dyn Fn(Option<Features>) + Send>;

impl FeatureSource {
    pub fn new(flags: FeatureFlags) -> Self {
        Self { flags: flags.into(), ..Self::default() }
    }

    /// Takes the release of the oldest API server, and returns the one that the controllers now behave as.
    pub fn follow(&self, server: Release) -> Release {
        let features = self.flags.features(server);
        self.listeners.lock().iter().for_each(|listener| listener(Some(features)));
        self.current.send_if_modified(|current| current.replace(features) != Some(features));
        features.release
    }

    /// What Regent does not do that stock would, under such a server. Each says what to do.
    pub fn shortfalls(&self, server: Release) -> Vec<String> {
        let (release, oldest, newest) = (self.flags.release(server), Release::OLDEST, Release::NEWEST);
        let unknown = (server < oldest || release > newest).then(|| {
            format!(
                "the API server is Kubernetes {server}, and Regent supports {oldest} to {newest}; \
                 use a Regent that supports it, or kube-controller-manager"
            )
        });
        let lacking = self.flags.wanted(release).filter_map(|row| match row.support {
            Support::Lacks(effect) => Some(format!(
                "Regent lacks the feature {name}, so {effect}; use kube-controller-manager if you need that, \
                 or else set --feature-gates={name}=false, and take that out again before a rollback",
                name = row.name
            )),
            Support::Follows(_) | Support::AlwaysOn => None,
        });
        unknown.into_iter().chain(lacking).collect()
    }

    /// Waits for the server's first answer. A guess would have a new leader undo what the last one wrote.
    pub(crate) async fn get(&self, api: &Api) -> Result<Features, Error> {
        let mut current = self.current.subscribe();
        let known = async {
            loop {
                if let Some(features) = *current.borrow_and_update() {
                    return Ok(features);
                }
                // We hold the sender, so the wait cannot fail.
                let _ = current.changed().await;
            }
        };
        match self.peek() {
            Some(features) => Ok(features),
            None => api.unless_stopping(known).await,
        }
    }

    /// Calls `listener` now, and on every replica with each answer of the server.
    pub(crate) fn on_change(&self, listener: impl Fn(Option<Features>) + Send + 'static) {
        listener(self.peek());
        self.listeners.lock().push(Box::new(listener));
    }

    /// For a metric or a filter, which cannot wait.
    pub(crate) fn has(&self, gate: Gate) -> bool {
        self.peek().is_some_and(|features| features.has(gate))
    }

    fn peek(&self) -> Option<Features> {
        *self.current.borrow()
    }

    /// For `Controller::alongside`. It wakes `keys` whenever the features change.
    pub(crate) fn wake<K: QueueKey>(
        &self,
        queue: Queue<K>,
        keys: impl Fn() -> Vec<K> + Send + 'static,
    ) -> impl Future<Output = ()> + Send + 'static {
        let mut current = self.current.subscribe();
        async move {
            while current.changed().await.is_ok() {
                queue.add_backlog(keys());
            }
        }
    }
}
