//! Empties a Namespace that is being deleted, then lets it go.

mod ages;
pub(crate) mod explain;
mod report;
mod sweep;

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::Arc;
use std::time::Duration;

use ages::Ages;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::{Metadata, View, from_slice};
use regent_runtime::{Action, Cache, Context, Controller};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::condition::Conditions;
use crate::discovery::Discovery;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::{Failure, confirm};

const FINALIZER: &str = "kubernetes";
/// Time for every API server to learn of the deletion and refuse new objects. One that slipped in after the
/// sweep would be left in a Namespace that no longer exists.
const GRACE: Duration = Duration::from_secs(5);
/// Looks at what remains grow rarer with the age of the deletion, between these bounds.
const LOOK_AGAIN: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("namespace-controller", build)
    .alias("namespace")
    .account("namespace-controller")
    .flags(&[&WORKERS, &SYNC_PERIOD]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-namespace-syncs", "10", "Namespaces emptied at once")
        .in_configz("NamespaceController", "ConcurrentNamespaceSyncs");
const SYNC_PERIOD: Flag<Duration> =
    Flag::duration("namespace-sync-period", "5m0s", "the time between passes over terminating Namespaces")
        .in_configz("NamespaceController", "NamespaceSyncPeriod");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        namespaces: setup.cache::<Namespace, _>(),
        discovery: setup.discovery()?,
        ages: Mutex::default(),
    });
    let controller = Controller::new(SPEC.name, &this.namespaces, async move |namespace, context| {
        this.reconcile(&namespace, &context).await
    })
    .only(|namespace| namespace.0.is_deleting())
    .when_gone(|key| this.ages.lock().forget(key))
    .on_start(|_| {
        for namespace in this.namespaces.list() {
            this.ages.lock().resume(&namespace.0, Timestamp::now(), Moment::now());
        }
    })
    .on_restore(|| *this.ages.lock() = Ages::default())
    // As in stock: a sweep is a request for every kind, so the usual rate would take minutes.
    .rate_factors(NonZeroU32::MIN.saturating_add(19), NonZeroU32::MIN.saturating_add(99))
    .queue_name("namespace")
    .workers(setup.flag(&WORKERS)?)
    .max_backoff(Duration::from_secs(60));
    setup.resync = Some(setup.flag(&SYNC_PERIOD)?);
    setup.add(controller)
}

struct Reconciler {
    namespaces: Cache<Metadata>,
    discovery: Arc<Discovery>,
    ages: Mutex<Ages>,
}

impl Reconciler {
    async fn reconcile(&self, cached: &Metadata, context: &Context) -> Result<Action, Failure> {
        let key = &cached.0.key;
        let age = self.ages.lock().of(&cached.0, Moment::now());
        if age < GRACE {
            return Ok(Action::requeue(GRACE - age));
        }
        // Asked before the Namespace is read, so that the sweep follows that reading as closely as it can.
        // The age is within the grace, so the catalog has every kind that could get an object in.
        let catalog = context.api.unless_stopping(self.discovery.recent(GRACE / 2)).await?;

        // The cache may be showing an earlier Namespace of this name, and the sweep goes by name alone.
        let path = self.namespaces.resource().object("", &key.name);
        let Some(live) = context.api.get(path.clone()).await? else { return Ok(Action::await_change()) };
        let mut namespace: Value = serde_json::from_slice(&live)?;
        let finalizers =
            Option::<Vec<String>>::deserialize(&namespace["spec"]["finalizers"])?.unwrap_or_default();
        let Metadata(live) = Metadata::decode(&live)?;
        if live.uid != cached.0.uid || finalizers.is_empty() {
            return Ok(Action::await_change());
        }
        confirm::require(live.is_deleting(), self.namespaces.resource(), key)?;

        let report = sweep::sweep(&context.api, &catalog, &key.name).await?;
        let stored =
            from_slice::<Option<Conditions>>(namespace["status"]["conditions"].to_string().as_bytes())?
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
            return Ok(Action::requeue(((age - GRACE) / 4).clamp(LOOK_AGAIN.0, LOOK_AGAIN.1))
                .waiting(report.obstacles()));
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
