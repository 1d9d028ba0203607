//! Runs a user's functions as a controller.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::{BoxStream, select_all};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{Context, Task};
use crate::cache::{AnyCache, Cache, Key, Meta, View, Whole};
use crate::client::Patch;
use crate::lifecycle::Moment;
use crate::reconcile::{self, Action, Failure, Queue, Reconciler, Subject, backlog_of};

type Step<K, T> = Box<dyn Fn(Arc<K>, Context) -> BoxFuture<'static, Result<T, Failure>> + Send + Sync>;
/// Subscribes a queue to a cache.
type Waker = Box<dyn FnOnce(Queue<Key>) + Send>;
type LookUp = Box<dyn Fn(&Meta) + Send + Sync>;

pub(super) struct Typed<K> {
    pub(super) objects: Arc<Cache<Whole<K>>>,
    pub(super) wakers: Mutex<Vec<Waker>>,
    /// Each looks up an object's dependents in one cache.
    pub(super) dependents: Vec<LookUp>,
    pub(super) triggers: Mutex<Vec<BoxStream<'static, super::Key>>>,
    pub(super) finalizer: Option<Finalizer<K>>,
    pub(super) timeout: Option<Duration>,
    pub(super) default_namespace: String,
    reconcile: Step<K, Action>,
    client: OnceLock<kube::Client>,
}

pub(super) struct Finalizer<K> {
    pub(super) name: String,
    pub(super) clean_up: Step<K, ()>,
}

impl<K: DeserializeOwned + Send + Sync + 'static> Typed<K> {
    pub(super) fn new(objects: Arc<Cache<Whole<K>>>, reconcile: Step<K, Action>) -> Self {
        Self {
            objects,
            wakers: Mutex::default(),
            dependents: Vec::new(),
            triggers: Mutex::default(),
            finalizer: None,
            timeout: None,
            default_namespace: String::new(),
            reconcile,
            client: OnceLock::new(),
        }
    }

    async fn step(&self, cached: &Whole<K>, shared: &reconcile::Context) -> Result<Action, Failure> {
        let (meta, object) = (cached.meta(), cached.object.clone());
        let client = self.client.get_or_init(|| shared.client.to_kube(&self.default_namespace)).clone();
        let context = Context {
            task: Task { client, stop: shared.draining.clone() },
            events: shared.events.clone(),
            subject: Subject::new(&self.objects.source().resource, meta),
        };
        let Some(Finalizer { name, clean_up }) = &self.finalizer else {
            return (self.reconcile)(object, context).await;
        };
        let (kind, patch) = match (meta.is_deleting(), meta.finalizers.iter().position(|it| **it == **name)) {
            (false, Some(_)) => return (self.reconcile)(object, context).await,
            (true, None) => return Ok(Action::await_change()),
            // The version keeps others' finalizers from being lost. The change wakes the object again.
            (false, None) => {
                let all: Vec<_> = meta.finalizers.iter().map(|it| &**it).chain([name.as_str()]).collect();
                let metadata =
                    json!({"uid": meta.uid, "resourceVersion": meta.version.to_string(), "finalizers": all});
                (Patch::Merge, json!({"metadata": metadata}))
            }
            // Without the version, since the clean-up may have written to the object.
            (true, Some(index)) => {
                clean_up(object, context).await?;
                let path = format!("/metadata/finalizers/{index}");
                let is_same = json!({"op": "test", "path": "/metadata/uid", "value": meta.uid});
                let is_ours = json!({"op": "test", "path": path, "value": name});
                (Patch::Json, json!([is_same, is_ours, {"op": "remove", "path": path}]))
            }
        };
        let path = self.objects.source().resource.object(&meta.key.namespace, &meta.key.name);
        match shared.api.patch(path, kind, &patch).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(Action::await_change()),
        }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Reconciler for Typed<K> {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        self.wakers.lock().drain(..).for_each(|subscribe| subscribe(queue.clone()));
        let queue = queue.clone();
        self.objects.subscribe(move |change| {
            change.new.into_iter().for_each(|new| queue.add(new.meta().key.clone()))
        });
    }

    async fn listen(&self, queue: &Queue<Key>) {
        let mut keys = select_all(std::mem::take(&mut *self.triggers.lock()));
        while let Some(super::Key(key)) = keys.next().await {
            // Only keys that exist, so that the queue stays bounded.
            self.objects.get(&key).into_iter().for_each(|_| queue.add(key.clone()));
            // A stream that is always ready would otherwise keep the workers from being handed anything.
            tokio::task::consume_budget().await;
        }
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.objects)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.objects, key)
    }

    async fn reconcile(&self, key: &Key, context: &reconcile::Context) -> Result<Action, Failure> {
        let Some(cached) = self.objects.get(key) else { return Ok(Action::await_change()) };
        // However the user's code finds them, it would take a dependent that cannot be decoded for missing.
        self.dependents.iter().for_each(|look_up| look_up(cached.meta()));
        let Some(limit) = self.timeout else { return self.step(&cached, context).await };
        let outcome = tokio::time::timeout(limit, self.step(&cached, context)).await;
        outcome.unwrap_or_else(|_| Err(format!("it did not finish within {limit:?}").into()))
    }
}
