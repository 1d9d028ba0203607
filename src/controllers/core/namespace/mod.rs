//! Empties a Namespace that is being deleted, then lets it go.

mod ages;
mod report;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

use ages::Ages;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cache::{AnyCache, Cache, Key, Metadata, View};
use crate::client::{Api, Error, Path};
use crate::controllers::condition::Conditions;
use crate::controllers::confirm;
use crate::controllers::discovery::Discovery;
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

const FINALIZER: &str = "kubernetes";
/// Time for every API server to learn of the deletion and refuse new objects. One that slipped in after the
/// sweep would be left in a Namespace that no longer exists.
const GRACE: Duration = Duration::from_secs(5);
/// Looks at what remains grow rarer with the age of the deletion, between these bounds.
const LOOK_AGAIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let namespaces = setup.cache::<Namespace, _>();
    let settings = Settings {
        queue: "namespace".into(),
        caches: vec![namespaces.clone()],
        workers: setup.settings.namespace_workers,
        longest_backoff: Duration::from_secs(60),
        resync: Some(setup.settings.namespace_sync_period),
        // As in stock: a sweep is a request for every kind, so the usual rate would take minutes.
        rate_factors: (20, 100),
        ..named
    };
    let controller = Controller { namespaces, discovery: setup.discovery()?, ages: Mutex::default() };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

struct Controller {
    namespaces: Arc<Cache<Metadata>>,
    discovery: Arc<Discovery>,
    ages: Mutex<Ages>,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        for namespace in self.namespaces.list() {
            self.ages.lock().resume(&namespace.0, Timestamp::now(), Moment::now());
        }
        let queue = queue.clone();
        self.namespaces.subscribe(move |change| {
            change
                .both()
                .filter(|namespace| namespace.0.is_deleting())
                .for_each(|namespace| queue.add(namespace.0.key.clone()));
        });
    }

    fn restored(&self) {
        *self.ages.lock() = Ages::default();
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.namespaces)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.namespaces, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let Some(cached) = self.namespaces.get(key).filter(|namespace| namespace.0.is_deleting()) else {
            self.ages.lock().forget(key);
            return Ok(Action::await_change());
        };
        let age = self.ages.lock().of(&cached.0, Moment::now());
        if age < GRACE {
            return Ok(Action::requeue(GRACE - age));
        }
        // Asked before the Namespace is read, so that the sweep follows that reading as closely as it can.
        // The age is within the grace, so the catalog has every kind that could get an object in.
        let catalog = context.api.unless_stopping(self.discovery.recent(GRACE / 2)).await?;

        // The cache may be showing an earlier Namespace of this name, and the sweep goes by name alone.
        let path = self.namespaces.source().resource.object("", &key.name);
        let Some(live) = context.api.get(path.clone()).await? else { return Ok(Action::await_change()) };
        let mut namespace: Value = serde_json::from_slice(&live)?;
        let finalizers =
            Option::<Vec<String>>::deserialize(&namespace["spec"]["finalizers"])?.unwrap_or_default();
        let Metadata(live) = Metadata::decode(&live)?;
        if live.uid != cached.0.uid || finalizers.is_empty() {
            return Ok(Action::await_change());
        }
        confirm::require(live.is_deleting(), &self.namespaces.source().resource, key)?;

        let report = sweep::sweep(&context.api, &catalog, &key.name).await?;
        let stored =
            crate::json::from_str::<Option<Conditions>>(&namespace["status"]["conditions"].to_string())?
                .unwrap_or_default();
        let mut conditions = stored.clone();
        report.write_into(&mut conditions, Timestamp::now());
        if conditions != stored {
            namespace["status"]["conditions"] = json!(conditions);
            namespace =
                serde_json::from_slice(&context.api.update(path.clone().join("status"), &namespace).await?)?;
        }
        if !report.failures.is_empty() {
            return Err(format!("cannot delete all of its content: {}", report.failures.join("; ")).into());
        }
        if !report.is_clear() {
            return Ok(Action::requeue(((age - GRACE) / 4).clamp(LOOK_AGAIN.0, LOOK_AGAIN.1)));
        }
        finalize(&context.api, path, namespace, &finalizers).await?;
        Ok(Action::await_change())
    }
}

async fn finalize(api: &Api, path: Path, mut namespace: Value, finalizers: &[String]) -> Result<(), Error> {
    let others: Vec<_> = finalizers.iter().filter(|finalizer| *finalizer != FINALIZER).collect();
    if others.len() == finalizers.len() {
        return Ok(());
    }
    namespace["spec"]["finalizers"] = json!(others);
    match api.update(path.join("finalize"), &namespace).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
