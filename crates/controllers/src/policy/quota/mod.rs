//! Works out what each ResourceQuota has used.
//!
//! The API server's admission adds to that before an object exists. So a creation wakes nothing here: a count made
//! before the object reached our cache would hand its share out again.

pub(crate) mod explain;
mod extended;
mod usage;
mod view;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use extended::{CLASSES, DeviceClass};
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use k8s_openapi::api::resource::v1::ResourceClaim;
use parking_lot::Mutex;
use regent_runtime::api::Resource;
use regent_runtime::unstable::{LateCache, LateCaches};
use regent_runtime::view::{IndexKey, Text, decodable_only};
use regent_runtime::{Action, Cache, CacheState, Change, Context, Controller, Key, Queue};
use usage::Measure;
use view::Status;

use crate::devices::DeviceClaim;
use crate::discovery::{Discovery, Verb};
use crate::features::Features;
use crate::flags::Flag;
use crate::index::keys;
use crate::network::Service;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::workload::pod::{Bound, Pod};
use crate::workload::quantity::Sum;
use crate::{Failure, FeatureSource, undecodable};

pub(crate) use view::Quota;

/// For a kind whose cache is filling, and for one that cannot be counted yet.
const SOON: Duration = Duration::from_millis(250);
const LATER: Duration = Duration::from_secs(10);

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("resourcequota-controller", build)
    .alias("resourcequota")
    .account("resourcequota-controller")
    .flags(&[&WORKERS, &SYNC_PERIOD]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-resource-quota-syncs", "5", "ResourceQuotas reconciled at once");
const SYNC_PERIOD: Flag<Duration> =
    Flag::duration("resource-quota-sync-period", "5m0s", "the time between passes over all quotas");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        quotas: setup.cache::<v1::ResourceQuota, _>(),
        pods: setup.cache::<v1::Pod, _>(),
        services: setup.cache::<v1::Service, _>(),
        claims: setup.cache::<v1::PersistentVolumeClaim, _>(),
        // An older server lacks them.
        devices: setup.optional::<ResourceClaim, _>(),
        classes: setup.gated_optional(&CLASSES),
        features: setup.features(),
        caches: LateCaches::new(setup.manager),
        discovery: setup.discovery()?,
        counted: Mutex::default(),
        queue: OnceLock::new(),
    });
    let controller = Controller::new(SPEC.name, &this.quotas, async move |quota, context| {
        this.reconcile(&quota, &context).await
    })
    // A status that lacks the limits has been wiped, or is a new quota's.
    .when(|change| {
        change.differs(|quota| &quota.spec) || change.new.is_some_and(|new| new.status.hard != new.spec.hard)
    })
    .on_start(|queue| _ = this.queue.set(queue.clone()))
    .on(
        &this.pods,
        this.replenish(|old: &Pod, new| {
            let has_new_size = !Arc::ptr_eq(&old.shape.0, &new.shape.0) && old.phase == new.phase;
            old.has_ended() != new.has_ended()
                || old.meta.deleted != new.meta.deleted
                || old.meta.generation != new.meta.generation
                || has_new_size
        }),
    )
    .on(
        &this.services,
        this.replenish(|old: &Service, new| {
            old.spec.r#type != new.spec.r#type || old.spec.ports.len() != new.spec.ports.len()
        }),
    )
    .on(
        &this.claims,
        this.replenish(|old: &VolumeClaim, new| {
            (old.allocated(), old.requested(), old.attribute_classes())
                != (new.allocated(), new.requested(), new.attribute_classes())
        }),
    )
    .on(&this.devices, this.replenish(|_, _| false))
    .watches(&this.classes, |_| this.quotas.keys())
    .alongside(|queue| this.features.wake(queue, || this.quotas.keys()));
    setup.resync = Some(setup.flag(&SYNC_PERIOD)?);
    setup.add(controller.queue_name("resourcequota_primary").workers(setup.flag(&WORKERS)?))
}

struct Reconciler {
    quotas: Cache<Quota>,
    pods: Cache<Pod>,
    services: Cache<Service>,
    claims: Cache<VolumeClaim>,
    devices: Cache<DeviceClaim>,
    classes: Cache<DeviceClass>,
    features: FeatureSource,
    caches: LateCaches,
    discovery: Arc<Discovery>,
    /// A kind is watched only once a quota counts it.
    counted: Mutex<HashMap<Resource, LateCache>>,
    queue: OnceLock<Queue<Key>>,
}

impl Reconciler {
    /// Wakes a Namespace's quotas when an object goes, or changes so that it `may_use_less`.
    fn replenish<V>(
        &'static self,
        may_use_less: fn(&V, &V) -> bool,
    ) -> impl Fn(Change<'_, V>, &Queue<Key>) + use<V> {
        move |change, queue| {
            if change.old.is_some_and(|old| change.new.is_none_or(|new| may_use_less(old, new))) {
                let here = IndexKey::Labelled { namespace: &change.key().namespace, label: None };
                queue.add_all(keys(self.quotas.find([here])));
            }
        }
    }

    /// A resource such as `deployments.apps`, if the server has it. Ends the caches of those that it no longer has.
    fn countable(&self, name: &str) -> Option<Resource> {
        let (catalog, mut counted) = (self.discovery.subscribe().borrow().clone()?, self.counted.lock());
        let gone =
            counted.extract_if(|resource, _| catalog.kinds.iter().all(|kind| kind.resource != *resource));
        gone.for_each(|(_, cache)| cache.stop());
        let kind = catalog.kinds.iter().find(|kind| {
            kind.resource.to_string() == name && kind.allows(&[Verb::List, Verb::Watch, Verb::Delete])
        })?;
        Some(kind.resource.clone())
    }

    fn cache_of(&'static self, resource: Resource) -> Option<LateCache> {
        let (queue, replenish) = (self.queue.get()?, self.replenish(|_, _| false));
        Some(match self.counted.lock().entry(resource) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => {
                let cache = self.caches.watch(place.key(), move |change| replenish(change, queue))?;
                place.insert(cache).clone()
            }
        })
    }

    /// The extended resource that it measures, if a DeviceClass could stand behind that. Their cache is not served while
    /// the feature is off.
    fn device_backed<'a>(&self, measure: Measure<'a>) -> Option<&'a str> {
        let Measure::Compute(Bound::Request, resource) = measure else { return None };
        (resource.contains('/') && self.classes.state() != CacheState::NotServed).then_some(resource)
    }

    /// How many objects [`Self::used`] leaves out.
    fn undecodable(&self, namespace: &Text, measure: Measure<'_>) -> usize {
        let are_synced = [self.devices.state(), self.classes.state()] == [CacheState::Synced; 2];
        let all = match measure {
            _ if are_synced && self.device_backed(measure).is_some() => {
                [self.pods.undecodable(), self.devices.undecodable(), self.classes.undecodable()].concat()
            }
            Measure::StoredPods | Measure::Pods | Measure::Compute(..) => self.pods.undecodable(),
            Measure::Claims(_) | Measure::Storage(_) => self.claims.undecodable(),
            Measure::Services | Measure::NodePorts | Measure::LoadBalancers => self.services.undecodable(),
            // A read of it before then would hold the whole status back.
            Measure::Devices(_) if self.devices.state() == CacheState::Synced => self.devices.undecodable(),
            Measure::Devices(_) | Measure::Objects(_) => return 0,
        };
        all.iter()
            .filter(|object| object.key.namespace == *namespace || object.key.namespace.is_empty())
            .count()
    }

    /// Fails with the time after which it may be known.
    fn used(
        &'static self,
        quota: &Quota,
        measure: Measure<'_>,
        features: Features,
        now: Timestamp,
    ) -> Result<Sum, Duration> {
        let (spec, here) =
            (&quota.spec, IndexKey::Labelled { namespace: &quota.meta.key.namespace, label: None });
        let fresh = |state| match state {
            CacheState::Synced => Ok(()),
            CacheState::Failing | CacheState::NotServed => Err(LATER),
            _ => Err(SOON),
        };
        Ok(match measure {
            _ if !spec.is_understood() => return Err(LATER),
            Measure::StoredPods | Measure::Pods | Measure::Compute(..) => {
                let pods = self.pods.find([here]);
                let covered = pods.iter().filter(|pod| spec.covers_pod(pod));
                let used = covered.map(|pod| measure.of_pod(pod, features, now)).sum();
                let Some(resource) = self.device_backed(measure).filter(|_| spec.is_unscoped()) else {
                    return Ok(used);
                };
                fresh(self.classes.state())?;
                let classes = Vec::from_iter(self.classes.list().into_iter().filter(|it| it.backs(resource)));
                if classes.is_empty() {
                    return Ok(used);
                }
                fresh(self.devices.state())?;
                used + extended::of_claims(
                    resource,
                    &classes,
                    &self.devices.find([here]),
                    &pods,
                    (features, now),
                )
            }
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
                fresh(cache.state())?;
                Sum::count(cache.find(here).len())
            }
            _ if !spec.is_unscoped() => Sum::default(),
            Measure::Services | Measure::NodePorts | Measure::LoadBalancers => {
                self.services.find([here]).iter().map(|it| measure.of_service(it)).sum()
            }
            Measure::Devices(_) => {
                fresh(self.devices.state())?;
                self.devices.find([here]).iter().map(|it| measure.of_devices(&it.spec.devices)).sum()
            }
        })
    }

    async fn reconcile(
        &'static self,
        quota: &Quota,
        Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        let (key, features) = (&quota.meta.key, self.features.get(api).await?);
        let (now, mut status) =
            (Timestamp::now(), Status { hard: quota.spec.hard.clone(), used: quota.status.used.clone() });
        status.used.retain(|name, _| status.hard.contains_key(name));
        let pods = decodable_only(|| {
            self.pods.find([IndexKey::Labelled { namespace: &key.namespace, label: None }])
        });
        let releases = pods.iter().filter_map(|pod| usage::release_time(pod)).filter(|time| *time >= now);
        let mut wake =
            releases.min().map(|time| time.duration_since(now).unsigned_abs() + Duration::from_secs(1));
        for (name, measure) in
            quota.spec.hard.keys().filter_map(|name| Some((name, Measure::of(name, features)?)))
        {
            // What cannot be counted keeps its last value. Without one, admission refuses what it limits.
            let undecodable = self.undecodable(&key.namespace, measure);
            match decodable_only(|| self.used(quota, measure, features, now)) {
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
        quota.write_status(api, self.quotas.resource(), &status).await?;
        Ok(action)
    }
}

#[cfg(test)]
mod tests;
