//! Deletes the pods whose devices have a `NoExecute` taint that their claims do not tolerate.

mod plan;
mod rules;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use k8s_openapi::api::resource::v1::ResourceClaim;
use parking_lot::Mutex;
use plan::Origin;
use prometheus::{
    Histogram, IntCounter, register_histogram_with_registry, register_int_counter_with_registry,
};
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Meta, Text, View, decodable_only};
use regent_runtime::{Action, Cache, CacheState, Context, Controller, Key, Queue};
use serde_json::json;
pub(super) use view::Allocated;
use view::{Rule, Slice, in_pool};

use super::DeviceClaim;
use crate::features::{Features, Gate};
use crate::flags::Flag;
use crate::gated::GatedKind;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::ownership::is_controlled_by;
use crate::workload::pod::Pod;
use crate::workload::pod_status;
use crate::{Failure, FeatureSource, confirm};

const EVENT: &str = "DeviceTaintManagerEviction";
const SLICES: GatedKind = GatedKind {
    group: "resource.k8s.io",
    plural: "resourceslices",
    kind: "ResourceSlice",
    gates: &[Gate::DeviceTaints],
    versions: &[(33, "v1")],
};
pub(crate) const RULES: GatedKind = GatedKind {
    plural: "devicetaintrules",
    kind: "DeviceTaintRule",
    gates: &[Gate::DeviceTaints, Gate::DeviceTaintRules],
    versions: &[(33, "v1alpha3"), (36, "v1beta2"), (37, "v1")],
    ..SLICES
};

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("device-taint-eviction-controller", build)
    .gated()
    .account("device-taint-eviction-controller")
    .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> = Flag::workers(
    "concurrent-device-taint-eviction-syncs",
    "8",
    "pods and DeviceTaintRules reconciled at once",
);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Pod(Key),
    Rule(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(key) => key.fmt(f),
            Self::Rule(key) => write!(f, "rule {key}"),
        }
    }
}

struct Evictor {
    pods: Cache<Pod>,
    claims: Cache<DeviceClaim>,
    slices: Cache<Slice>,
    rules: Cache<Rule>,
    features: FeatureSource,
    queue: OnceLock<Queue<Task>>,
    /// The pods whose time is running.
    waiting: Mutex<HashSet<Key>>,
    /// How many pods each rule has cost in this term, by its UID.
    evicted: Mutex<HashMap<Text, usize>>,
    deletions: IntCounter,
    delay: Histogram,
}

/// One reason for a pod to go.
struct Threat {
    due: Timestamp,
    claim: Arc<DeviceClaim>,
    origin: Origin,
}

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Evictor {
        slices: setup.gated(&SLICES, SLICES.watch()),
        pods: setup.cache::<v1::Pod, _>(),
        claims: setup.cache::<ResourceClaim, _>(),
        rules: setup.gated_optional(&RULES),
        features: setup.features(),
        queue: OnceLock::new(),
        waiting: Mutex::default(),
        evicted: Mutex::default(),
        deletions: register_int_counter_with_registry!(
            "device_taint_eviction_controller_pod_deletions_total",
            "Pods deleted for a device's taint.",
            setup.registry()
        )?,
        delay: register_histogram_with_registry!(
            "device_taint_eviction_controller_pod_deletion_duration_seconds",
            "Time from the end of a claim's toleration to its pod's deletion.",
            crate::node::eviction::DELAYS.into(),
            setup.registry()
        )?,
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context: Context| {
            let features = this.features.get(&context.api).await?;
            match task {
                Task::Pod(key) => this.evict(&key, features, &context).await,
                Task::Rule(key) => this.report(&key, features, &context).await,
            }
        },
    )
    .about(|task| match task {
        Task::Pod(key) => this.pods.object_ref(key),
        Task::Rule(key) => this.rules.object_ref(key),
    })
    .on_start(|queue| _ = this.queue.set(queue.clone()))
    .on(&this.pods, |change, queue| {
        let has_claims = change.both().any(|pod| pod.claim_names().next().is_some());
        let is_news =
            change.differs(|pod| (pod.node.is_empty(), pod.meta.is_deleting(), pod.claim_names().count()));
        queue.add_all((has_claims && is_news).then(|| Task::Pod(change.key().clone())));
    })
    .watches(&this.claims, |claim| Vec::from_iter(consumers(claim).map(Task::Pod)))
    .on(&this.slices, |change, queue| {
        for slice in change.both().filter(|_| change.differs(|slice| &slice.spec)) {
            queue.add_all(this.users_if_tainted(slice));
        }
    })
    .on(&this.rules, |change, queue| {
        change.gone().map(|rule| this.evicted.lock().remove(&rule.meta.uid));
        if change.generation_changed() {
            queue.add(Task::Rule(change.key().clone()));
            queue.add_all(this.users(|device| change.both().any(|rule| plan::selects(rule, device))));
        }
    });
    setup.add(controller.workers(setup.flag(&WORKERS)?))
}

fn consumers(claim: &DeviceClaim) -> impl Iterator<Item = Key> {
    let pods = claim.status.reserved_for.iter().filter(|it| it.is_pod());
    pods.map(|pod| claim.meta.key.sibling(pod.name.clone()))
}

impl Evictor {
    fn backlog(&self) -> Vec<Task> {
        self.rules.keys().into_iter().map(Task::Rule).chain(self.users(|_| true)).collect()
    }

    fn users(&self, test: impl Fn(&Allocated) -> bool) -> Vec<Task> {
        let mut claims = self.claims.list();
        claims.retain(|claim| claim.allocated().iter().any(&test));
        claims.iter().flat_map(|claim| consumers(claim)).map(Task::Pod).collect()
    }

    /// A slice's generation decides whether the taints of its whole pool count.
    fn users_if_tainted(&self, changed: &Slice) -> Vec<Task> {
        let (driver, pool) = (&changed.spec.driver, &changed.spec.pool.name);
        let is_tainted = |slice: &Slice| slice.spec.devices.iter().any(|it| !it.taints.is_empty());
        match is_tainted(changed) || self.slices.find([in_pool(driver, pool)]).iter().any(|it| is_tainted(it))
        {
            true => self.users(|device| (&device.driver, &device.pool) == (driver, pool)),
            false => Vec::new(),
        }
    }

    /// Those whose devices the pod holds. None if there is no point in evicting it.
    fn claims_of(&self, pod: &Pod) -> Vec<Arc<DeviceClaim>> {
        let names = pod.claim_names().filter(|_| !pod.node.is_empty() && pod.is_active());
        let held = names.filter_map(|(name, is_made_for_it)| {
            let claim = self.claims.get(&pod.meta.key.sibling(name.clone()))?;
            let is_reserved = claim.status.reserved_for.iter().any(|it| it.uid == pod.meta.uid);
            (is_reserved && (!is_made_for_it || is_controlled_by(&claim.meta, &pod.meta))).then_some(claim)
        });
        held.collect()
    }

    fn threats(&self, pod: &Pod, features: Features) -> Vec<Threat> {
        // A rule can only add to the reasons, so the others need not wait for one.
        let is_known = self.rules.state() == CacheState::Synced;
        let (rules, mut threats) =
            (if is_known { decodable_only(|| self.rules.list()) } else { Vec::new() }, Vec::new());
        for claim in self.claims_of(pod) {
            for device in claim.allocated() {
                let pool = plan::current(self.slices.find([in_pool(&device.driver, &device.pool)]));
                let deadlines = plan::deadlines(&device, &pool, &rules, features).into_iter();
                threats.extend(deadlines.map(|(due, origin)| Threat { due, origin, claim: claim.clone() }));
            }
        }
        threats
    }

    async fn evict(&self, key: &Key, features: Features, context: &Context) -> Result<Action, Failure> {
        let (api, pod) = (&context.api, self.pods.get(key));
        // Rules that are listed again and have not changed wake nothing.
        let again = match self.rules.state() {
            CacheState::Synced | CacheState::NotServed => None,
            _ => Some(rules::SOON),
        };
        let threats = pod.as_ref().map(|pod| self.threats(pod, features)).unwrap_or_default();
        let rules = Vec::from_iter(threats.iter().filter_map(|it| match &it.origin {
            Origin::Rule(rule) => Some(&rule.meta),
            Origin::Slice(_) => None,
        }));
        let Some((pod, first)) = pod.as_ref().zip(threats.iter().min_by_key(|it| it.due)) else {
            let is_active = pod.is_some_and(|pod| pod.is_active());
            let stops_waiting = (again.is_none() || !is_active) && self.waiting.lock().remove(key);
            if stops_waiting && is_active {
                context.note(EVENT, "Cancelling deletion");
            }
            return Ok(Action::requeue_if(again.filter(|_| is_active)));
        };
        self.report_later(&rules);
        if Timestamp::now() < first.due {
            self.waiting.lock().insert(key.clone());
            return Ok(again.map_or(Action::requeue_at(Some(first.due)), Action::requeue));
        }
        unchanged(api, &self.claims, &first.claim, |claim| &claim.status).await?;
        match (&first.origin, RULES.resource(features)) {
            (Origin::Slice(slice), _) => unchanged(api, &self.slices, slice, |slice| &slice.spec).await?,
            (Origin::Rule(rule), Some(resource)) => rule.confirm_spec(api, &resource).await?,
            (Origin::Rule(_), None) => return Ok(Action::await_change()),
        }
        context.note(EVENT, "Marking for deletion");
        let why = "Device Taint manager: deleting due to NoExecute taint";
        let mut mark = pod_status::disruption(pod, "DeletionByDeviceTaintManager", why);
        mark.as_object_mut().map(|fields| fields.remove("observedGeneration"));
        pod_status::patch(api, pod, json!({"conditions": [mark]})).await?;
        if api.delete(key.path(self.pods.resource()), &pod.meta.uid, None, None).await? {
            self.deletions.inc();
            self.delay.observe(Timestamp::now().duration_since(first.due).as_secs_f64());
            let blamed = HashSet::<_>::from_iter(rules.iter().map(|rule| rule.uid.clone()));
            blamed.into_iter().for_each(|uid| *self.evicted.lock().entry(uid).or_default() += 1);
        }
        self.waiting.lock().remove(key);
        Ok(Action::await_change())
    }
}

/// Fails unless the server's object has the same `part`.
async fn unchanged<V: View, P: PartialEq>(
    api: &Api,
    cache: &Cache<V>,
    cached: &V,
    part: fn(&V) -> &P,
) -> Result<(), Error> {
    let Meta { key, uid, .. } = cached.meta();
    let live = confirm::live::<V>(api, cache.resource(), key).await?;
    confirm::require(
        live.is_some_and(|live| live.meta().uid == *uid && part(&live) == part(cached)),
        cache.resource(),
        key,
    )
}
