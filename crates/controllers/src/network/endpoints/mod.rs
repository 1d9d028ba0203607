//! Keeps the Endpoints of each Service that has a selector.

pub(super) mod plan;

use std::collections::{BTreeSet, HashSet};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1;
use plan::Subset;
use regent_runtime::api::Error;
use regent_runtime::view::Text;
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef};
use serde::Deserialize;
use serde_json::{Value, json};

use super::backend;
use super::view::{LOCK, Service, Strings, TRIGGER_TIME, labels_with};
use crate::flags::Flag;
use crate::object::{Flat, Indexed};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::pod::Pod;
use crate::{Failure, undecodable};

const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub(super) type Endpoints = Flat<Body, Strings>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Body {
    pub(super) subsets: BTreeSet<Subset>,
}

impl Indexed for Body {}

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("endpoints-controller", build)
    .alias("endpoint")
    .account("endpoint-controller")
    .flags(&[&WORKERS, &BATCH_PERIOD]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-endpoint-syncs", "5", "Endpoints reconciled at once");
const BATCH_PERIOD: Flag<Duration> = Flag::duration(
    "endpoint-updates-batch-period",
    "0s",
    "how long changes of pods are gathered for one write of Endpoints",
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let batch_period = setup.flag(&BATCH_PERIOD)?;
    let this = keep(Reconciler {
        services: setup.cache::<v1::Service, _>(),
        pods: setup.cache::<v1::Pod, _>(),
        endpoints: setup.cache::<v1::Endpoints, _>(),
        has_swept: false.into(),
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |key, context| this.reconcile(&key, &context).await,
    )
    .about(|key| this.services.object_ref(key))
    .on(&this.services.metadata(), |change, queue| queue.add(change.key().clone()))
    .on(&this.pods, move |change, queue| backend::wake_services(&this.services, change, queue, batch_period))
    // Not for a label, since that would be to fight whoever keeps it there. Nor without a Service, which a user may be
    // about to make. And after the batch's time, since most changes are our own.
    .on(&this.endpoints, move |change, queue| {
        let is_edited = change.differs(|it| (&it.body.subsets, it.annotations.contains_key(OVER_CAPACITY)));
        if is_edited && this.services.get(change.key()).is_some() {
            queue.add_after(change.key().clone(), batch_period);
        }
    })
    .queue_name("endpoint")
    .event_source("endpoint-controller")
    .workers(setup.flag(&WORKERS)?)
    .paced();
    setup.add(controller)
}

struct Reconciler {
    services: Cache<Service>,
    pods: Cache<Pod>,
    endpoints: Cache<Endpoints>,
    has_swept: AtomicBool,
}

impl Reconciler {
    /// Endpoints without a Service are swept once, for those whose Service went while nobody led.
    fn backlog(&self) -> Vec<Key> {
        let leftovers = (!self.has_swept.swap(true, Ordering::Relaxed)).then(|| self.endpoints.keys());
        [self.services.keys(), leftovers.unwrap_or_default()].concat()
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let (api, resource, current) = (&context.api, self.endpoints.resource(), self.endpoints.get(key));
        match (self.services.get(key), current) {
            (Some(service), current) if service.selects_pods() => {
                let undecodable = backend::undecodable_pods_of(&service, &self.pods);
                self.publish(&service, current.as_deref(), &undecodable, context).await?;
                return Ok(Action::requeue_if(undecodable.first().map(|_| undecodable::POLL)));
            }
            // The cache of Services may lag behind that of Endpoints.
            (None, Some(left))
                if !left.annotations.contains_key(LOCK)
                    && !left.meta.is_deleting()
                    && api.get(key.path(self.services.resource())).await?.is_none() =>
            {
                api.delete(key.path(resource), &left.meta.uid, Some(&left.meta.version.to_string()), None)
                    .await?;
            }
            _ => {}
        }
        Ok(Action::await_change())
    }

    async fn publish(
        &self,
        service: &Service,
        current: Option<&Endpoints>,
        undecodable: &[Text],
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let (key, resource, none) = (&service.meta.key, self.endpoints.resource(), BTreeSet::new());
        let (pods, stored) =
            (backend::pods_of(service, &self.pods), current.map_or(&none, |it| &it.body.subsets));
        let (mut subsets, is_truncated) = plan::subsets(service, &pods, stored);
        plan::carry_over(&mut subsets, stored, undecodable);
        let labels = service.labels_with(&[("endpoints.kubernetes.io/managed-by", "endpoint-controller")]);
        let is_right = |it: &Endpoints| {
            *stored == subsets
                && labels_with(&it.meta.labels, &[]) == labels
                && it.annotations.contains_key(OVER_CAPACITY) == is_truncated
        };
        if current.is_some_and(is_right) {
            return Ok(());
        }
        let ready: HashSet<_> = stored
            .iter()
            .flat_map(|it| &it.addresses)
            .filter_map(|it| Some(&it.target_ref.as_ref()?.uid))
            .collect();
        let trigger = current
            .map_or(Some(service.meta.created), |_| backend::trigger_time(&pods, |uid| ready.contains(uid)));
        let mut annotations = current.map(|it| it.annotations.clone()).unwrap_or_default();
        for (name, value) in [
            (TRIGGER_TIME, trigger.map(|it| it.to_string())),
            (OVER_CAPACITY, is_truncated.then(|| "truncated".into())),
        ] {
            annotations.remove(name);
            annotations.extend(value.map(|value| (name.into(), value)));
        }
        let mut object: Value =
            current.map_or(Ok(json!({"metadata": {"name": key.name}})), |it| it.raw.edit())?;
        (object["metadata"]["labels"], object["metadata"]["annotations"]) =
            (json!(labels), json!(annotations));
        object["subsets"] = json!(subsets);
        let api = api.brief();
        let (outcome, reason) = match current {
            Some(_) => (api.update(key.path(resource), &object).await, "FailedToUpdateEndpoint"),
            None => {
                (api.create(resource.collection(&key.namespace), &object).await, "FailedToCreateEndpoint")
            }
        };
        match outcome {
            Err(error) if error.is_namespace_terminating() => Ok(()),
            Err(error) if error.is_news() => {
                events.warn(
                    &ObjectRef::new(self.services.resource(), &service.meta),
                    reason,
                    error.to_string(),
                );
                Err(error)
            }
            other => other.map(drop),
        }
    }
}
