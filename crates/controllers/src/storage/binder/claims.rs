//! The next step for a PersistentVolumeClaim.
//!
//! A binding is four writes: the volume's spec and status, then the claim's. Each is made only once the caches show
//! the one before, and against the version that was read, so two claims cannot both get one volume.

use std::collections::BTreeSet;
use std::sync::Arc;

use regent_runtime::view::Text;
use serde::Deserialize;

use super::migration;
use super::provisioning::HOST_PATH;
use crate::object::{Flat, Indexed};
use crate::storage::in_tree::{self, Plugin};
use crate::storage::volume::{self, Volume};
use crate::workload::claim::{CLASS_ANNOTATION, Phase, Status, VolumeClaim};

pub(super) const COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(super) const PROVISIONER: [&str; 2] =
    ["volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner"];

pub(in crate::storage) type Class = Flat<ClassBody, Defaults>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::storage) struct ClassBody {
    provisioner: Text,
    pub(super) mount_options: Vec<Text>,
    volume_binding_mode: Text,
}

impl Indexed for ClassBody {}

impl Class {
    /// The CSI driver, in place of an in-tree plug-in that has moved to one.
    pub(super) fn provisioner(&self) -> Text {
        let name = &self.body.provisioner;
        Plugin::named(name).map_or_else(|| name.clone(), |plugin| plugin.driver().into())
    }
}

#[derive(Debug, Default, Deserialize)]
pub(in crate::storage) struct Defaults {
    #[serde(rename = "storageclass.kubernetes.io/is-default-class")]
    current: Option<String>,
    #[serde(rename = "storageclass.beta.kubernetes.io/is-default-class")]
    beta: Option<String>,
}

#[derive(Debug)]
pub(in crate::storage) enum Step {
    Rest,
    /// Write the claim into the volume.
    Reserve(Arc<Volume>),
    /// Write the volume into the claim.
    Accept(Arc<Volume>),
    SetStatus(Status, Option<Loss>),
    SetClass(Text),
    /// `None` removes the annotation.
    SetMigratedTo(Option<&'static str>),
    AskProvisioner(Text),
    /// Make a hostPath volume.
    Provision(Arc<Class>),
    Wait(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Loss {
    VolumeGone,
    VolumeTaken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Obstacle {
    NoConsumer,
    NoVolume,
    NoClass,
    InTreeProvisioner,
    Provisioning(Text),
    Mismatch(&'static str),
    Taken,
}

/// `volumes` is the one that it names, if any; otherwise those that are free or reserved for it.
pub(in crate::storage) fn plan(
    claim: &VolumeClaim,
    volumes: &[Arc<Volume>],
    classes: &[Arc<Class>],
    provisions: bool,
) -> Step {
    if matches!(claim.status.phase, Phase::Other(_)) {
        return Step::Rest;
    }
    if let Some(driver) = migration::correction(&claim.annotations, &PROVISIONER) {
        return Step::SetMigratedTo(driver);
    }
    let is_bound = claim.annotations.contains_key(COMPLETED);
    // A status that came with a backup would otherwise say that it has a volume.
    let pending_or = |step| {
        let mut pending = status(claim, None);
        pending.phase = Phase::Pending;
        if pending == claim.status { step } else { Step::SetStatus(pending, None) }
    };
    if !is_bound && claim.spec.volume_name.is_empty() {
        return match seek(claim, volumes, classes, provisions) {
            idle @ Step::Wait(Obstacle::NoConsumer | Obstacle::NoVolume) => pending_or(idle),
            step => step,
        };
    }
    let lost = |loss| match claim.status.phase {
        Phase::Lost => Step::Rest,
        _ => Step::SetStatus(status(claim, None), Some(loss)),
    };
    match volumes.iter().find(|volume| volume.meta.key.name == claim.spec.volume_name) {
        None if is_bound => lost(Loss::VolumeGone),
        None => pending_or(Step::Rest),
        // Only a bound volume is protected, so this one is about to go, and the claim would be lost for good.
        Some(volume)
            if !is_bound && volume.meta.is_deleting() && volume.status.phase != volume::Phase::Bound =>
        {
            Step::Wait(Obstacle::Mismatch("it is being deleted"))
        }
        Some(volume) if volume.is_for(claim) => bind(claim, volume),
        // The UID shows whose it is, though the name was changed.
        Some(volume)
            if is_bound && volume.spec.claim_ref.as_ref().is_some_and(|it| it.uid == claim.meta.uid) =>
        {
            Step::Reserve(volume.clone())
        }
        Some(volume) if volume.spec.claim_ref.is_some() && is_bound => lost(Loss::VolumeTaken),
        Some(volume) if volume.spec.claim_ref.is_some() => pending_or(Step::Wait(Obstacle::Taken)),
        Some(volume) => match mismatch(claim, volume)
            .or((volume.class() != claim.class()).then_some("its class differs"))
            .filter(|_| !is_bound)
        {
            Some(why) => pending_or(Step::Wait(Obstacle::Mismatch(why))),
            None => bind(claim, volume),
        },
    }
}

fn seek(claim: &VolumeClaim, volumes: &[Arc<Volume>], classes: &[Arc<Class>], provisions: bool) -> Step {
    let class = classes.iter().find(|class| *class.meta.key.name == *claim.class());
    // The scheduler then chooses, knowing the node, and reserves the volume.
    let is_delayed = class.is_some_and(|class| &*class.body.volume_binding_mode == "WaitForFirstConsumer");
    let is_on_offer = |volume: &Volume| {
        let is_selected =
            claim.spec.selector.as_ref().is_none_or(|it| it.is_empty() || it.matches(&volume.meta.labels));
        !is_delayed
            && volume.spec.claim_ref.is_none()
            && volume.status.phase == volume::Phase::Available
            && volume.class() == claim.class()
            && is_selected
    };
    let fitting = volumes
        .iter()
        .filter(|volume| mismatch(claim, volume).is_none() && (volume.is_for(claim) || is_on_offer(volume)));
    // The least capable, so that others are left for claims that need them.
    let modes = |volume: &Volume| BTreeSet::from_iter(&volume.spec.access_modes).len();
    if let Some(best) = fitting
        .min_by_key(|it| (!it.is_for(claim), modes(it), it.spec.capacity.bytes().millis.0, &it.meta.key))
    {
        return bind(claim, best);
    }
    let defaults = classes.iter().filter(|it| {
        [&it.annotations.current, &it.annotations.beta].iter().any(|it| it.as_deref() == Some("true"))
    });
    let default = defaults.min_by_key(|it| (std::cmp::Reverse(it.meta.created), &it.meta.key));
    if let Some(default) = default.filter(|_| {
        claim.spec.storage_class_name.is_none() && !claim.annotations.contains_key(CLASS_ANNOTATION)
    }) {
        return Step::SetClass(default.meta.key.name.clone());
    }
    match class.map(|class| (class, class.provisioner())) {
        _ if is_delayed && !claim.annotations.contains_key("volume.kubernetes.io/selected-node") => {
            Step::Wait(Obstacle::NoConsumer)
        }
        _ if claim.class().is_empty() => Step::Wait(Obstacle::NoVolume),
        _ if !provisions => Step::Rest,
        None => Step::Wait(Obstacle::NoClass),
        Some((_, name)) if name.starts_with(in_tree::PREFIX) && &*name != HOST_PATH => {
            Step::Wait(Obstacle::InTreeProvisioner)
        }
        Some((_, name)) if claim.annotations.get(PROVISIONER[0]).is_none_or(|it| **it != *name) => {
            Step::AskProvisioner(name)
        }
        Some((class, name)) if &*name == HOST_PATH => Step::Provision(class.clone()),
        Some((_, name)) => Step::Wait(Obstacle::Provisioning(name)),
    }
}

fn mismatch(claim: &VolumeClaim, volume: &Volume) -> Option<&'static str> {
    let (wanted, offered) = (&claim.spec, &volume.spec);
    let checks = [
        (volume.meta.is_deleting(), "it is being deleted"),
        (offered.capacity.bytes().millis.0 < claim.requested().millis.0, "it is too small"),
        (offered.volume_mode != wanted.volume_mode, "its volumeMode differs"),
        (
            offered.volume_attributes_class_name != wanted.volume_attributes_class_name,
            "its volumeAttributesClassName differs",
        ),
        (
            wanted.access_modes.iter().any(|mode| !offered.access_modes.contains(mode)),
            "it lacks an access mode",
        ),
    ];
    checks.into_iter().find(|(fails, _)| *fails).map(|(_, why)| why)
}

fn bind(claim: &VolumeClaim, volume: &Arc<Volume>) -> Step {
    if matches!(volume.status.phase, volume::Phase::Other(_)) {
        return Step::Rest;
    }
    let status = status(claim, Some(volume));
    if volume.spec.claim_ref.as_ref().is_none_or(|it| it.uid != claim.meta.uid) {
        Step::Reserve(volume.clone())
    } else if claim.spec.volume_name.is_empty() || !claim.annotations.contains_key(COMPLETED) {
        Step::Accept(volume.clone())
    } else if status != claim.status {
        Step::SetStatus(status, None)
    } else {
        Step::Rest
    }
}

fn status(claim: &VolumeClaim, volume: Option<&Volume>) -> Status {
    let mut status = claim.status.clone();
    // Once it is bound, these two are a resizer's to change.
    if status.phase != Phase::Bound || volume.is_none() {
        status.capacity = volume.map(Volume::usable_capacity).unwrap_or_default();
    }
    if status.phase == Phase::Pending || volume.is_none() {
        status.current_volume_attributes_class_name =
            volume.map(|it| it.spec.volume_attributes_class_name.clone()).filter(|it| !it.is_empty());
    }
    status.access_modes = volume.map(|it| it.spec.access_modes.clone()).unwrap_or_default();
    status.phase = if volume.is_some() { Phase::Bound } else { Phase::Lost };
    status
}
