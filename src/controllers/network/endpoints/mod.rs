//! Keeps the Endpoints of each Service that has a selector.

pub(super) mod plan;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1;
use plan::Subset;
use serde::Deserialize;
use serde_json::{Value, json};

use super::backend;
use super::view::{LOCK, Service, Strings, TRIGGER_TIME, labels_with};
use crate::cache::{AnyCache, Cache, Key, Text};
use crate::client::Error;
use crate::controllers::object::{Flat, Indexed};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::ownership::wake_on_change;
use crate::controllers::workload::pod::Pod;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

const OVER_CAPACITY: &str = "endpoints.kubernetes.io/over-capacity";

pub(super) type Endpoints = Flat<Body, Strings>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Body {
    pub(super) subsets: BTreeSet<Subset>,
}

impl Indexed for Body {}

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let pace = setup.settings.network.endpoints;
    let (services, pods, endpoints) =
        (setup.cache::<v1::Service, _>(), setup.cache::<v1::Pod, _>(), setup.cache::<v1::Endpoints, _>());
    let settings = Settings {
        queue: "endpoint".into(),
        component: "endpoint-controller".into(),
        caches: vec![services.clone(), pods.clone(), endpoints.clone()],
        workers: pace.workers,
        is_paced: true,
        ..named
    };
    setup.add(
        settings,
        Arc::new(Controller {
            services,
            pods,
            endpoints,
            batch_period: pace.batch_period,
            has_swept: false.into(),
        }),
    );
    Ok(())
}

struct Controller {
    services: Arc<Cache<Service>>,
    pods: Arc<Cache<Pod>>,
    endpoints: Arc<Cache<Endpoints>>,
    batch_period: Duration,
    has_swept: AtomicBool,
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        wake_on_change(&*self.services, queue);
        backend::wake_services(&self.services, &self.pods, queue, self.batch_period);
        // Not for a label, since that would be to fight whoever keeps it there. Nor without a Service, which a user may be
        // about to make. And after the batch's time, since most changes are our own.
        let (this, queue) = (self.clone(), queue.clone());
        self.endpoints.subscribe(move |change| {
            let [old, new] = [change.old, change.new]
                .map(|it| it.map(|it| (&it.body.subsets, it.annotations.contains_key(OVER_CAPACITY))));
            for key in change.both().take(1).map(|it| &it.meta.key) {
                if old != new && this.services.get(key).is_some() {
                    queue.add_after(key.clone(), this.batch_period);
                }
            }
        });
    }

    /// Endpoints without a Service are swept once, for those whose Service went while nobody led.
    fn backlog(&self) -> Vec<Key> {
        let leftovers = (!self.has_swept.swap(true, Ordering::Relaxed)).then(|| backlog_of(&*self.endpoints));
        [backlog_of(&*self.services), leftovers.unwrap_or_default()].concat()
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.services, key)
    }

    async fn reconcile(&self, key: &Key, context: &Context) -> Result<Action, Failure> {
        let (api, resource, current) =
            (&context.api, &self.endpoints.source().resource, self.endpoints.get(key));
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
                    && api.get(key.path(&self.services.source().resource)).await?.is_none() =>
            {
                api.delete(key.path(resource), &left.meta.uid, Some(&left.meta.version.to_string()), None)
                    .await?;
            }
            _ => {}
        }
        Ok(Action::await_change())
    }
}

impl Controller {
    async fn publish(
        &self,
        service: &Service,
        current: Option<&Endpoints>,
        undecodable: &[Text],
        Context { api, events, .. }: &Context,
    ) -> Result<(), Error> {
        let (key, resource, none) = (&service.meta.key, &self.endpoints.source().resource, BTreeSet::new());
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
                    &Subject::new(&self.services.source().resource, &service.meta),
                    reason,
                    error.to_string(),
                );
                Err(error)
            }
            other => other.map(drop),
        }
    }
}
