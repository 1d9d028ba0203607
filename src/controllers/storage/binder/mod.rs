//! Binds claims to volumes, asks provisioners for new ones, and releases those whose claim has gone.

pub(super) mod claims;
mod metrics;
pub(super) mod volumes;

use std::fmt;
use std::sync::Arc;

use claims::{COMPLETED, Class, Loss, Obstacle, PROVISIONER};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use serde_json::{Value, json};
use volumes::BY_CONTROLLER;

use super::volume::{self, Phase, Volume};
use super::{IN_TREE, Tuning};
use crate::cache::decodable_only;
use crate::cache::{AnyCache, Cache, Key, Meta, Term};
use crate::client::Error;
use crate::controllers::confirm;
use crate::controllers::each::{keys, wake};
use crate::controllers::setup::{Setup, SetupError};
use crate::controllers::undecodable;
use crate::controllers::workload::claim::Claim;
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};

/// Finds the volumes that are free, and the claims that have none.
const UNBOUND: Term<'static> = Term::Referring { namespace: "", name: "" };

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let controller = Controller {
        claims: setup.cache::<PersistentVolumeClaim, _>(),
        volumes: setup.cache::<PersistentVolume, _>(),
        classes: setup.cache::<StorageClass, _>(),
        tuning: setup.settings.storage.clone(),
        metrics: metrics::Metrics::new(setup.manager.registry())?,
    };
    super::metrics::count(setup.manager.registry(), &controller.volumes, &controller.claims)?;
    let settings = Settings {
        queue: "claims".into(),
        component: "persistentvolume-controller".into(),
        caches: vec![controller.claims.clone(), controller.volumes.clone(), controller.classes.clone()],
        workers: 2,
        longest_backoff: controller.tuning.binder_period,
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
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

struct Controller {
    claims: Arc<Cache<Claim>>,
    volumes: Arc<Cache<Volume>>,
    classes: Arc<Cache<Class>>,
    tuning: Tuning,
    metrics: metrics::Metrics,
}

impl Reconciler for Controller {
    type Key = Task;

    fn watch(self: &Arc<Self>, queue: &Queue<Task>, _: Moment) {
        self.metrics.follow(&self.claims, &self.volumes, self.classes.clone());
        let volumes = self.volumes.clone();
        wake(&self.claims, queue, move |claim| {
            let Key { namespace, name } = &claim.meta.key;
            keys(volumes.find([Term::Referring { namespace, name }]))
                .into_iter()
                .map(Task::Volume)
                .chain([Task::Claim(claim.meta.key.clone())])
        });
        let claims = self.claims.clone();
        wake(&self.volumes, queue, move |volume| {
            let terms = [Term::Referring { namespace: "", name: &volume.meta.key.name }]
                .into_iter()
                .chain(volume.spec.claim_ref.is_none().then_some(UNBOUND));
            let concerned =
                keys(claims.find(terms)).into_iter().chain(volume.spec.claim_ref.as_ref().map(|it| it.key()));
            concerned.map(Task::Claim).chain([Task::Volume(volume.meta.key.clone())])
        });
        let claims = self.claims.clone();
        wake(&self.classes, queue, move |_| keys(claims.find([UNBOUND])).into_iter().map(Task::Claim));
    }

    fn backlog(&self) -> Vec<Task> {
        let claims = backlog_of(&*self.claims).into_iter().map(Task::Claim);
        claims.chain(backlog_of(&*self.volumes).into_iter().map(Task::Volume)).collect()
    }

    fn subject(&self, task: &Task) -> Option<Subject> {
        match task {
            Task::Claim(key) => Subject::cached(&*self.claims, key),
            Task::Volume(key) => Subject::cached(&*self.volumes, key),
        }
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        Ok(match task {
            Task::Claim(key) => self.tend_claim(key, context).await?,
            Task::Volume(key) => self.tend_volume(key, context).await?,
        })
    }
}

impl Controller {
    async fn tend_claim(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Error> {
        use claims::Step;
        let Some(claim) = self.claims.get(key) else { return Ok(Action::await_change()) };
        let candidates = match &claim.spec.volume_name {
            name if name.is_empty() => {
                // One that cannot be decoded is not on offer.
                decodable_only(|| {
                    self.volumes
                        .find([UNBOUND, Term::Referring { namespace: &key.namespace, name: &key.name }])
                })
            }
            name => Vec::from_iter(self.volumes.get(&volume::key(name))),
        };
        let (claims, volumes) = (&self.claims.source().resource, &self.volumes.source().resource);
        let (path, subject) = (key.path(claims), Subject::new(claims, &claim.meta));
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
        match claims::plan(&claim, &candidates, &classes, self.tuning.provisions) {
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
                        events.warn(&subject, "ClaimLost", "Its volume has gone; restore it".into())
                    }
                    Some(Loss::VolumeTaken) => {
                        events.warn(&subject, "ClaimMisbound", "Its volume is bound to another claim".into())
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
                        "Waiting for a pod that uses it to be scheduled".into(),
                    ),
                    Obstacle::NoVolume => events.note(
                        &subject,
                        "FailedBinding",
                        "No volume fits, and it has no class to make one by".into(),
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
                return Ok(Action::requeue(self.tuning.binder_period));
            }
        }
        Ok(Action::await_change())
    }

    async fn tend_volume(&self, key: &Key, Context { api, events, .. }: &Context) -> Result<Action, Error> {
        use volumes::Step;
        let Some(volume) = self.volumes.get(key) else { return Ok(Action::await_change()) };
        let (resource, mut claim) = (&self.volumes.source().resource, None);
        if let Some(reference) = volume.spec.claim_ref.as_ref().filter(|it| !it.uid.is_empty()) {
            // Nobody can be asked whether such a claim exists.
            if !reference.is_addressable() {
                return Ok(Action::await_change());
            }
            // Its claim lives under another name than the reference has, and will correct that.
            let users = self.claims.find([Term::Referring { namespace: "", name: &key.name }]);
            let is_misnamed =
                |it: &Arc<Claim>| it.meta.uid == reference.uid && it.meta.key != reference.key();
            if users.iter().any(is_misnamed) {
                return Ok(Action::await_change());
            }
            claim = self.claims.get(&reference.key()).filter(|claim| claim.meta.uid == reference.uid);
            // A release gets the data deleted, and an unbound volume goes to another claim. Neither may rest on a cache.
            let step = volumes::plan(&volume, claim.as_deref());
            if matches!(step, Step::SetPhase(Phase::Released) | Step::Unbind { .. }) {
                let live =
                    confirm::live::<Claim>(api, &self.claims.source().resource, &reference.key()).await?;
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
                events.warn(&Subject::new(resource, &volume.meta), reason, status.message.clone());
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
