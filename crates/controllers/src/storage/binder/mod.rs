//! Binds claims to volumes, asks provisioners for new ones, and releases those whose claim has gone.

pub(super) mod claims;
mod metrics;
pub(super) mod volumes;

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use claims::{COMPLETED, Class, Loss, Obstacle, PROVISIONER};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use regent_runtime::api::Error;
use regent_runtime::view::{IndexKey, Meta, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef};
use serde_json::{Value, json};
use volumes::BY_CONTROLLER;

use super::IN_TREE;
use super::volume::{self, Phase, Volume};
use crate::flags::Flag;
use crate::index::{self, keys};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::{Failure, confirm, undecodable};

/// Finds the volumes that are free, and the claims that have none.
const UNBOUND: IndexKey<'static> = index::referring("", "");

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("persistentvolume-binder-controller", build)
    .alias("persistentvolume-binder")
    .account("persistent-volume-binder")
    .flags(&[&SYNC_PERIOD, &PROVISIONS]);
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

    async fn tend_claim(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Error> {
        use claims::Step;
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
            Step::AskProvisioner(name) => {
                claim
                    .raw
                    .change(api, path, |object| PROVISIONER.iter().for_each(|it| annotate(object, it, &name)))
                    .await?
            }
            Step::Wait(obstacle) => {
                let (class, volume) = (claim.class(), &claim.spec.volume_name);
                if obstacle == Obstacle::InTreeProvisioner {
                    self.metrics.lacks_plugin_for("provision");
                }
                match obstacle {
                    Obstacle::NoConsumer => events.note(
                        &subject,
                        "WaitForFirstConsumer",
                        "Waiting for a pod that uses it to be scheduled",
                    ),
                    Obstacle::NoVolume => events.note(
                        &subject,
                        "FailedBinding",
                        "No volume fits, and it has no class to make one by",
                    ),
                    Obstacle::Provisioning(name) => events.note(
                        &subject,
                        "ExternalProvisioning",
                        format!("Waiting for {name} to make a volume"),
                    ),
                    Obstacle::NoClass => events.warn(
                        &subject,
                        "ProvisioningFailed",
                        format!("There is no StorageClass {class}; create it"),
                    ),
                    Obstacle::InTreeProvisioner => events.warn(
                        &subject,
                        "ProvisioningFailed",
                        format!("Class {class} has no external provisioner. {IN_TREE}"),
                    ),
                    Obstacle::Mismatch(why) => events.warn(
                        &subject,
                        "VolumeMismatch",
                        format!("Cannot bind to volume {volume}: {why}"),
                    ),
                    Obstacle::Taken => events.warn(
                        &subject,
                        "FailedBinding",
                        format!("Volume {volume} is bound to another claim"),
                    ),
                }
                // Events expire, and this is the user's only explanation.
                return Ok(Action::requeue(self.period));
            }
        }
        Ok(Action::await_change())
    }

    async fn tend_volume(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Error> {
        use volumes::Step;
        let Some(volume) = self.volumes.get(key) else { return Ok(Action::await_change()) };
        let (resource, mut claim) = (self.volumes.resource(), None);
        if let Some(reference) = volume.spec.claim_ref.as_ref().filter(|it| !it.uid.is_empty()) {
            // Nobody can be asked whether such a claim exists.
            if !reference.is_addressable() {
                return Ok(Action::await_change());
            }
            // Its claim lives under another name than the reference has, and will correct that.
            let users = self.claims.find([index::referring("", &key.name)]);
            let is_misnamed =
                |it: &Arc<VolumeClaim>| it.meta.uid == reference.uid && it.meta.key != reference.key();
            if users.iter().any(is_misnamed) {
                return Ok(Action::await_change());
            }
            claim = self.claims.get(&reference.key()).filter(|claim| claim.meta.uid == reference.uid);
            // A release gets the data deleted, and an unbound volume goes to another claim. Neither may rest on a cache.
            let step = volumes::plan(&volume, claim.as_deref());
            if matches!(step, Step::SetPhase(Phase::Released) | Step::Unbind { .. }) {
                let live =
                    confirm::live::<VolumeClaim>(api, self.claims.resource(), &reference.key()).await?;
                claim = live.filter(|claim| claim.meta.uid == reference.uid).map(Arc::new);
            }
        }
        let mut status = volume.status.clone();
        match volumes::plan(&volume, claim.as_deref()) {
            Step::Rest => {}
            Step::SetPhase(phase) => (status.phase, status.message) = (phase, String::new()),
            Step::Fail(reason) => {
                self.metrics.lacks_plugin_for("delete");
                (status.phase, status.message) = (Phase::Failed, format!("{IN_TREE}, or reclaim it by hand"));
                events.warn(&ObjectRef::new(resource, &volume.meta), reason, status.message.clone());
            }
            Step::Unbind { keeps_reservation } => {
                let unbind = |object: &mut Value| {
                    object["metadata"]["annotations"].as_object_mut().map(|it| it.remove(BY_CONTROLLER));
                    let reference = &mut object["spec"]["claimRef"];
                    *(if keeps_reservation { &mut reference["uid"] } else { reference }) = Value::Null;
                };
                volume.raw.change(api, key.path(resource), unbind).await?;
            }
        }
        volume.write_status(api, resource, &status).await?;
        Ok(Action::await_change())
    }
}
