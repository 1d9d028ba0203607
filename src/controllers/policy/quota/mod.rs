//! Works out what each ResourceQuota has used.
//!
//! The API server's admission adds to that before an object exists. So a creation wakes nothing here: a count made
//! before the object reached our cache would hand its share out again.

mod usage;
mod view;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use k8s_openapi::api::resource::v1::ResourceClaim;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use usage::Measure;
pub(in crate::controllers) use view::Quota;
use view::Status;

use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Caches, Change, Health, Key, Metadata, Term, Text, View};
use crate::client::Resource;
use crate::controllers::devices::DeviceClaim;
use crate::controllers::discovery::{Discovery, Verb};
use crate::controllers::network::Service;
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::claim::Claim;
use crate::controllers::workload::pod::Pod;
use crate::controllers::workload::quantity::Sum;
use crate::lifecycle::{Moment, Scope};
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

/// For a kind whose cache is filling, and for one that cannot be counted yet.
const SOON: Duration = Duration::from_millis(250);
const LATER: Duration = Duration::from_secs(10);

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Arc::new(Controller {
        quotas: setup.cache::<v1::ResourceQuota, _>(),
        pods: setup.cache::<v1::Pod, _>(),
        services: setup.cache::<v1::Service, _>(),
        claims: setup.cache::<v1::PersistentVolumeClaim, _>(),
        devices: setup.cache::<ResourceClaim, _>(),
        caches: setup.manager.caches().clone(),
        discovery: setup.discovery()?,
        counted: Mutex::default(),
        scope: OnceLock::new(),
        queue: OnceLock::new(),
    });
    let this = controller.clone();
    setup.manager.beside_informers(move |scope| drop(this.scope.set(scope.clone())));
    let Controller { quotas, pods, services, claims, .. } = &*controller;
    let settings = Settings {
        queue: "resourcequota_primary".into(),
        // Not that of devices, which an older server lacks.
        caches: vec![quotas.clone(), pods.clone(), services.clone(), claims.clone()],
        workers: setup.settings.quota_workers,
        resync: Some(setup.settings.quota_sync_period),
        ..named
    };
    setup.add(settings, controller);
    Ok(())
}

/// The token ends a watch that is ours alone.
type Counted = (Arc<dyn AnyCache>, Option<CancellationToken>);

struct Controller {
    quotas: Arc<Cache<Quota>>,
    pods: Arc<Cache<Pod>>,
    services: Arc<Cache<Service>>,
    claims: Arc<Cache<Claim>>,
    devices: Arc<Cache<DeviceClaim>>,
    caches: Caches,
    discovery: Arc<Discovery>,
    /// A kind is watched only once a quota counts it.
    counted: Mutex<HashMap<Resource, Counted>>,
    scope: OnceLock<Scope>,
    queue: OnceLock<Queue<Key>>,
}

fn wake_namespace(quotas: &Cache<Quota>, queue: &Queue<Key>, namespace: &Text) {
    quotas
        .find([Term::Labelled { namespace, label: None }])
        .iter()
        .for_each(|quota| queue.add(quota.meta.key.clone()));
}

impl Controller {
    /// Wakes a Namespace's quotas when an object goes, or changes so that it `may_use_less`.
    fn replenish<V: View>(&self, cache: &Cache<V>, queue: &Queue<Key>, may_use_less: fn(&V, &V) -> bool) {
        let (quotas, queue) = (self.quotas.clone(), queue.clone());
        cache.subscribe(move |Change { old, new }| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| may_use_less(old, new))) {
                wake_namespace(&quotas, &queue, &old.meta().key.namespace);
            }
        });
    }

    /// A resource such as `deployments.apps`, if the server has it. Ends the caches of those that it no longer has.
    fn countable(&self, name: &str) -> Option<Resource> {
        let (catalog, mut counted) = (self.discovery.subscribe().borrow().clone()?, self.counted.lock());
        let gone =
            counted.extract_if(|resource, _| catalog.kinds.iter().all(|kind| kind.resource != *resource));
        gone.filter_map(|(_, (_, stop))| stop).for_each(|stop| stop.cancel());
        let kind = catalog.kinds.iter().find(|kind| {
            kind.resource.to_string() == name && kind.allows(&[Verb::List, Verb::Watch, Verb::Delete])
        })?;
        Some(kind.resource.clone())
    }

    fn cache_of(&self, resource: Resource) -> Option<Arc<dyn AnyCache>> {
        let (scope, queue, quotas) = (self.scope.get()?, self.queue.get()?.clone(), self.quotas.clone());
        let mut counted = self.counted.lock();
        let (cache, _) = counted.entry(resource).or_insert_with_key(|resource| {
            let shared = self.caches.covering(resource);
            let cache = shared.clone().unwrap_or_else(|| Cache::<Metadata>::new(resource.clone().into()));
            cache.subscribe_meta(Box::new(move |change| {
                change
                    .old
                    .filter(|_| change.new.is_none())
                    .into_iter()
                    .for_each(|gone| wake_namespace(&quotas, &queue, &gone.key.namespace));
            }));
            (cache.clone(), shared.is_none().then(|| self.caches.inform(cache, scope)))
        });
        Some(cache.clone())
    }

    /// How many objects [`Self::used`] leaves out.
    fn undecodable(&self, namespace: &Text, measure: Measure<'_>) -> usize {
        let cache: &dyn AnyCache = match measure {
            Measure::StoredPods | Measure::Pods | Measure::Compute(..) => &*self.pods,
            Measure::Claims(_) | Measure::Storage(_) => &*self.claims,
            Measure::Services | Measure::NodePorts | Measure::LoadBalancers => &*self.services,
            Measure::Devices(_) => &*self.devices,
            Measure::Objects(_) => return 0,
        };
        undecodable::matching(cache, |object| object.key.namespace == *namespace).len()
    }

    /// Fails with the time after which it may be known.
    fn used(&self, quota: &Quota, measure: Measure<'_>, now: Timestamp) -> Result<Sum, Duration> {
        let (spec, here) =
            (&quota.spec, Term::Labelled { namespace: &quota.meta.key.namespace, label: None });
        let fresh = |cache: &dyn AnyCache| match &*cache.status().borrow() {
            status if status.is_fresh() => Ok(()),
            status => Err(if matches!(status.health, Health::Failing(_) | Health::NotServed) {
                LATER
            } else {
                SOON
            }),
        };
        Ok(match measure {
            _ if !spec.is_understood() => return Err(LATER),
            Measure::StoredPods | Measure::Pods | Measure::Compute(..) => self
                .pods
                .find([here])
                .iter()
                .filter(|pod| spec.covers_pod(pod))
                .map(|pod| measure.of_pod(pod, now))
                .sum(),
            Measure::Claims(_) | Measure::Storage(_) => self
                .claims
                .find([here])
                .iter()
                .filter(|it| spec.covers_claim(&it.attribute_classes()))
                .map(|it| measure.of_claim(it))
                .sum(),
            Measure::Objects(name) => {
                let resource = self.countable(name).ok_or(LATER)?;
                if !spec.is_unscoped() {
                    return Ok(Sum::default());
                }
                let cache = self.cache_of(resource).ok_or(LATER)?;
                fresh(&*cache)?;
                Sum::count(cache.find_meta(here).len())
            }
            _ if !spec.is_unscoped() => Sum::default(),
            Measure::Services | Measure::NodePorts | Measure::LoadBalancers => {
                self.services.find([here]).iter().map(|it| measure.of_service(it)).sum()
            }
            Measure::Devices(_) => {
                fresh(&*self.devices)?;
                self.devices.find([here]).iter().map(|it| measure.of_devices(&it.spec.devices)).sum()
            }
        })
    }
}

impl Reconciler for Controller {
    type Key = Key;

    fn watch(self: &Arc<Self>, queue: &Queue<Key>, _: Moment) {
        let quotas = self.queue.get_or_init(|| queue.clone()).clone();
        self.quotas.subscribe(move |Change { old, new }| {
            // A status that lacks the limits has been wiped, or is a new quota's.
            let news = new
                .filter(|new| old.is_none_or(|old| old.spec != new.spec) || new.status.hard != new.spec.hard);
            news.into_iter().for_each(|quota| quotas.add(quota.meta.key.clone()));
        });
        self.replenish(&self.pods, queue, |old, new| {
            let has_new_size = !Arc::ptr_eq(&old.shape.0, &new.shape.0) && old.phase == new.phase;
            old.has_ended() != new.has_ended()
                || old.meta.deleted != new.meta.deleted
                || old.meta.generation != new.meta.generation
                || has_new_size
        });
        self.replenish(&self.services, queue, |old, new| {
            old.spec.r#type != new.spec.r#type || old.spec.ports.len() != new.spec.ports.len()
        });
        self.replenish(&self.claims, queue, |old, new| {
            (old.allocated(), old.requested(), old.attribute_classes())
                != (new.allocated(), new.requested(), new.attribute_classes())
        });
        self.replenish(&self.devices, queue, |_, _| false);
    }

    fn backlog(&self) -> Vec<Key> {
        backlog_of(&*self.quotas)
    }

    fn subject(&self, key: &Key) -> Option<Subject> {
        Subject::cached(&*self.quotas, key)
    }

    async fn reconcile(&self, key: &Key, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let Some(quota) = self.quotas.get(key) else { return Ok(Action::await_change()) };
        let (now, mut status) =
            (Timestamp::now(), Status { hard: quota.spec.hard.clone(), used: quota.status.used.clone() });
        status.used.retain(|name, _| status.hard.contains_key(name));
        let pods =
            decodable_only(|| self.pods.find([Term::Labelled { namespace: &key.namespace, label: None }]));
        let releases = pods.iter().filter_map(|pod| usage::release_time(pod)).filter(|time| *time >= now);
        let mut wake =
            releases.min().map(|time| time.duration_since(now).unsigned_abs() + Duration::from_secs(1));
        for (name, measure) in quota.spec.hard.keys().filter_map(|name| Some((name, Measure::of(name)?))) {
            // What cannot be counted keeps its last value. Without one, admission refuses what it limits.
            let undecodable = self.undecodable(&key.namespace, measure);
            match decodable_only(|| self.used(&quota, measure, now)) {
                Ok(used) if undecodable > 0 => {
                    let stored = status.used.get(name).copied().unwrap_or_default();
                    let is_count = measure.is_count() && quota.spec.is_unscoped();
                    // What they use is not known, but admission has charged it. So the usage must not fall.
                    let used = if is_count { used + Sum::count(undecodable) } else { used.max(stored) };
                    status.used.insert(name.clone(), used);
                    wake = wake.into_iter().chain([undecodable::POLL]).min();
                }
                Ok(used) => drop(status.used.insert(name.clone(), used)),
                Err(delay) => wake = wake.into_iter().chain([delay]).min(),
            }
        }
        let action = Action::requeue_if(wake).even_on_failure();
        quota.write_status(api, &self.quotas.source().resource, &status).await?;
        Ok(action)
    }
}

#[cfg(test)]
mod tests;
