//! Binds claims to volumes, asks provisioners for new ones, and reclaims those whose claim has gone.

pub(super) mod claims;
pub(crate) mod explain;
mod host_path;
mod metrics;
mod migration;
mod provisioning;
mod reclaiming;
mod recycler;
mod recycling;
pub(super) mod volumes;

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use claims::{COMPLETED, Class, Loss, Obstacle, PROVISIONER};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use parking_lot::Mutex;
use recycler::Recycler;
use regent_runtime::api::Error;
use regent_runtime::view::{IndexKey, Meta, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key, Leadership, ObjectRef};
use serde_json::{Value, json};
use volumes::BY_CONTROLLER;

use super::volume::{self, Volume};
use crate::flags::Flag;
use crate::index::{self, keys};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::{Phase, VolumeClaim};
use crate::{Failure, confirm, undecodable};

/// Finds the volumes that are free, and the claims that have none.
const UNBOUND: IndexKey<'static> = index::referring("", "");

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("persistentvolume-binder-controller", build)
    .alias("persistentvolume-binder")
    .account("persistent-volume-binder")
    .flags(&[
        &SYNC_PERIOD,
        &PROVISIONS,
        &provisioning::ENABLED,
        &recycler::HOST_PATH.template,
        &recycler::HOST_PATH.minimum,
        &recycler::HOST_PATH.increment,
        &recycler::NFS.template,
        &recycler::NFS.minimum,
        &recycler::NFS.increment,
    ]);
const SYNC_PERIOD: Flag<Duration> =
    Flag::period("pvclaimbinder-sync-period", "15s", "the time between two looks at a claim that is waiting");
const PROVISIONS: Flag<bool> = Flag::switch(
    "enable-dynamic-provisioning",
    "true",
    "ask a class's provisioner for a volume when none fits",
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        volumes: setup.cache::<PersistentVolume, _>(),
        classes: setup.cache::<StorageClass, _>(),
        period: setup.flag(&SYNC_PERIOD)?,
        provisions: setup.flag(&PROVISIONS)?,
        provisions_host_paths: setup.flag(&provisioning::ENABLED)?,
        host_path_recycler: Recycler::new(setup, &recycler::HOST_PATH)?,
        nfs_recycler: Recycler::new(setup, &recycler::NFS)?,
        recycling: Mutex::default(),
        leadership: setup.manager.leadership(),
        metrics: metrics::Metrics::new(setup.registry())?,
    });
    super::metrics::count(setup.registry(), &this.volumes, &this.claims)?;
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|task| match task {
        Task::Claim(key) => this.claims.object_ref(key),
        Task::Volume(key) => this.volumes.object_ref(key),
    })
    .on_start(|_| this.metrics.follow(&this.claims, &this.volumes, this.classes.clone()))
    .watches(&this.claims, |claim| {
        let Key { namespace, name } = &claim.meta.key;
        let volumes = keys(this.volumes.find([index::referring(namespace, name)]));
        volumes.into_iter().map(Task::Volume).chain([Task::Claim(claim.meta.key.clone())])
    })
    .watches(&this.volumes, |volume| {
        let reference = volume.spec.claim_ref.as_ref();
        let related = [index::referring("", &volume.meta.key.name)]
            .into_iter()
            .chain(reference.is_none().then_some(UNBOUND));
        let claims = keys(this.claims.find(related)).into_iter().chain(reference.map(|it| it.key()));
        claims.map(Task::Claim).chain([Task::Volume(volume.meta.key.clone())])
    })
    .watches(&this.classes, |_| keys(this.claims.find([UNBOUND])).into_iter().map(Task::Claim))
    .queue_name("claims")
    .event_source("persistentvolume-controller")
    .workers(NonZeroUsize::MIN.saturating_add(1))
    .max_backoff(this.period);
    setup.add(controller)
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Claim(Key),
    Volume(Key),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Claim(key) | Self::Volume(key)) = self;
        key.fmt(f)
    }
}

struct Reconciler {
    claims: Cache<VolumeClaim>,
    volumes: Cache<Volume>,
    classes: Cache<Class>,
    period: Duration,
    provisions: bool,
    provisions_host_paths: bool,
    host_path_recycler: Recycler,
    nfs_recycler: Recycler,
    /// The pod that is emptying each volume.
    recycling: Mutex<HashMap<Key, Key>>,
    leadership: Leadership,
    metrics: metrics::Metrics,
}

impl Reconciler {
    fn backlog(&self) -> Vec<Task> {
        let claims = self.claims.keys().into_iter().map(Task::Claim);
        claims.chain(self.volumes.keys().into_iter().map(Task::Volume)).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        Ok(match task {
            Task::Claim(key) => self.tend_claim(key, context).await?,
            Task::Volume(key) => self.tend_volume(key, context).await?,
        })
    }

    async fn tend_claim(&self, key: &Key, context: &Context) -> Result<Action, Error> {
        use claims::Step;
        let Context { api, events, .. } = context;
        let Some(claim) = self.claims.get(key) else { return Ok(Action::await_change()) };
        let candidates = match &claim.spec.volume_name {
            name if name.is_empty() => {
                // One that cannot be decoded is not on offer.
                decodable_only(|| self.volumes.find([UNBOUND, index::referring(&key.namespace, &key.name)]))
            }
            name => Vec::from_iter(self.volumes.get(&volume::key(name))),
        };
        let (claims, volumes) = (self.claims.resource(), self.volumes.resource());
        let (path, subject) = (key.path(claims), ObjectRef::new(claims, &claim.meta));
        let annotate = |object: &mut Value, name: &str, value: &str| {
            object["metadata"]["annotations"][name] = value.into()
        };
        let sign = |object: &mut Value| {
            if object["metadata"]["annotations"][BY_CONTROLLER].is_null() {
                annotate(object, BY_CONTROLLER, "yes");
            }
        };
        let is_needed = |class: &Meta| {
            claim.spec.volume_name.is_empty() && ["", &*class.key.name].contains(&claim.class())
        };
        let classes = undecodable::read_needing(&self.classes, is_needed, || self.classes.list());
        match claims::plan(&claim, &candidates, &classes, self.provisions) {
            Step::Rest if claim.status.phase != Phase::Bound && !claim.spec.volume_name.is_empty() => {
                return Ok(Action::await_change()
                    .waiting(format!("Volume {} is not there for it", claim.spec.volume_name)));
            }
            Step::Rest => {}
            Step::Reserve(volume) => {
                let reserve = |object: &mut Value| {
                    object["spec"]["claimRef"] = json!(subject);
                    (!volume.is_for(&claim)).then(|| sign(object));
                };
                volume.raw.change(api, volume.meta.key.path(volumes), reserve).await?;
            }
            Step::Accept(volume) => {
                let accept = |object: &mut Value| {
                    claim.spec.volume_name.is_empty().then(|| sign(object));
                    annotate(object, COMPLETED, "yes");
                    object["spec"]["volumeName"] = json!(volume.meta.key.name);
                };
                claim.raw.change(api, path, accept).await?;
            }
            Step::SetStatus(status, loss) => {
                if loss.is_some() && !claim.spec.volume_name.is_empty() {
                    let name = volume::key(&claim.spec.volume_name);
                    let live = confirm::listed::<Volume>(api, volumes, &name).await?;
                    confirm::require(!live.is_some_and(|it| it.is_for(&claim)), volumes, &name)?;
                }
                claim.write_status(api, claims, &status).await?;
                match loss {
                    Some(Loss::VolumeGone) => {
                        events.warn(&subject, "ClaimLost", "Its volume has gone; restore it")
                    }
                    Some(Loss::VolumeTaken) => {
                        events.warn(&subject, "ClaimMisbound", "Its volume is bound to another claim")
                    }
                    None => {}
                }
            }
            Step::SetClass(name) => {
                self.metrics.defaulted.inc();
                let set = |object: &mut Value| object["spec"]["storageClassName"] = json!(name);
                claim.raw.change(api, path, set).await.inspect_err(|_| self.metrics.not_defaulted.inc())?
            }
            Step::SetMigratedTo(driver) => {
                claim.raw.change(api, path, |object| migration::set_migrated_to(object, driver)).await?
            }
            Step::AskProvisioner(name) => {
                claim
                    .raw
                    .change(api, path, |object| PROVISIONER.iter().for_each(|it| annotate(object, it, &name)))
                    .await?
            }
            Step::Provision(class) => return self.provision(&claim, &class, context).await,
            Step::Wait(obstacle) => {
                let (class, volume) = (claim.class(), &claim.spec.volume_name);
                if obstacle == Obstacle::InTreeProvisioner {
                    self.metrics.note_error("provision", metrics::NO_PLUGIN);
                }
                let (reason, message) = match &obstacle {
                    Obstacle::NoConsumer => {
                        ("WaitForFirstConsumer", "Waiting for a pod that uses it to be scheduled".into())
                    }
                    Obstacle::NoVolume => {
                        ("FailedBinding", "No volume fits, and it has no class to make one by".into())
                    }
                    Obstacle::Provisioning(name) => {
                        ("ExternalProvisioning", format!("Waiting for {name} to make a volume"))
                    }
                    Obstacle::NoClass => {
                        ("ProvisioningFailed", format!("There is no StorageClass {class}; create it"))
                    }
                    Obstacle::InTreeProvisioner => (
                        "ProvisioningFailed",
                        format!(
                            "Class {class} names an in-tree provisioner that Kubernetes has removed; use a CSI driver"
                        ),
                    ),
                    Obstacle::Mismatch(why) => {
                        ("VolumeMismatch", format!("Cannot bind to volume {volume}: {why}"))
                    }
                    Obstacle::Taken => {
                        ("FailedBinding", format!("Volume {volume} is bound to another claim"))
                    }
                };
                // Events expire, so this one is repeated.
                let action = Action::requeue(self.period).waiting(&message);
                match obstacle {
                    Obstacle::NoConsumer | Obstacle::NoVolume | Obstacle::Provisioning(_) => {
                        events.note(&subject, reason, message)
                    }
                    _ => events.warn(&subject, reason, message),
                }
                return Ok(action);
            }
        }
        Ok(Action::await_change())
    }
}
