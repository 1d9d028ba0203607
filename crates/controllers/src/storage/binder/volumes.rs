//! The next step for a PersistentVolume.

use regent_runtime::view::Text;

use super::migration::{self, FINALIZER, MIGRATED_TO, PROVISIONED_BY};
use super::provisioning::HOST_PATH;
use crate::storage::in_tree;
use crate::storage::volume::{Phase, Reclaim, Volume};
use crate::workload::claim::VolumeClaim;

pub(super) const BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// An earlier release told the user with these words to reclaim a volume by hand. They may have kept its data.
const LEFT_TO_THE_USER: &str = "Regent has no built-in volume plug-ins";

#[derive(Debug, PartialEq, Eq)]
pub(in crate::storage) enum Step {
    Rest,
    SetPhase(Phase),
    /// `None` removes the annotation.
    SetMigratedTo(Option<&'static str>),
    SetFinalizers(Vec<Text>),
    /// Its claim has taken another.
    Unbind,
    /// Remove this hostPath directory, and then the volume.
    Delete(Text),
    Recycle,
    /// No plug-in can do that to it.
    Fail(Reclamation),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Reclamation {
    Delete,
    Recycle,
}

impl Step {
    /// Whether it gets the data deleted, or the volume given to another claim.
    pub(super) fn gives_up_claim(&self) -> bool {
        matches!(self, Self::SetPhase(Phase::Released) | Self::Unbind | Self::Delete(_) | Self::Recycle)
    }
}

/// `claim` is the very one that it is bound to, if that still exists.
pub(in crate::storage) fn plan(volume: &Volume, claim: Option<&VolumeClaim>) -> Step {
    let (spec, phase) = (&volume.spec, &volume.status.phase);
    let be = |wanted| if *phase == wanted { Step::Rest } else { Step::SetPhase(wanted) };
    if matches!(phase, Phase::Other(_)) {
        return Step::Rest;
    }
    // First, so that a released volume is left to the driver that can delete it.
    if let Some(driver) = migration::correction(&volume.annotations, &[PROVISIONED_BY]) {
        return Step::SetMigratedTo(driver);
    }
    if let Some(finalizers) = migration::finalizers(volume) {
        return Step::SetFinalizers(finalizers);
    }
    let provisioner = volume.annotations.get(PROVISIONED_BY);
    match claim.map(|claim| &claim.spec.volume_name) {
        _ if spec.claim_ref.as_ref().is_none_or(|it| it.uid.is_empty()) => return be(Phase::Available),
        // The claim's own steps finish the binding.
        Some(name) if name.is_empty() => return Step::Rest,
        Some(name) if *name == volume.meta.key.name => return be(Phase::Bound),
        Some(_) if provisioner.is_none() || spec.reclaim != Reclaim::Delete => return Step::Unbind,
        // Its claim has gone, or did not need the volume that was made for it.
        _ => {}
    }
    match phase {
        Phase::Failed if volume.status.message.starts_with(LEFT_TO_THE_USER) => Step::Rest,
        Phase::Released | Phase::Failed => reclaim(volume),
        _ => Step::SetPhase(Phase::Released),
    }
}

fn reclaim(volume: &Volume) -> Step {
    let spec = &volume.spec;
    let annotation = |name| volume.annotations.get(name).filter(|it| !it.is_empty());
    let provisioner = annotation(PROVISIONED_BY);
    // Whoever made it sees that it is released, and deletes it.
    let is_external = spec.csi.is_some() || provisioner.is_some_and(|it| !it.starts_with(in_tree::PREFIX));
    let directory = spec.host_path.as_ref().filter(|_| provisioner.is_none_or(|it| it == HOST_PATH));
    let fail = |what| match volume.status.phase == Phase::Failed || volume.meta.is_deleting() {
        true => Step::Rest,
        false => Step::Fail(what),
    };
    match (spec.reclaim, directory) {
        _ if annotation(MIGRATED_TO).is_some() => Step::Rest,
        // Someone has deleted the object, and nothing keeps it until we are done.
        _ if volume.meta.is_deleting() && !volume.meta.has_finalizer(FINALIZER) => Step::Rest,
        (Reclaim::Retain, _) => Step::Rest,
        (Reclaim::Delete, _) if is_external => Step::Rest,
        (Reclaim::Delete, Some(directory)) => Step::Delete(directory.path.clone()),
        (Reclaim::Delete, None) => fail(Reclamation::Delete),
        (Reclaim::Recycle, _) if spec.host_path.is_some() || spec.nfs.is_some() => Step::Recycle,
        (Reclaim::Recycle, _) => fail(Reclamation::Recycle),
    }
}

#[test]
fn a_volume_that_an_earlier_release_left_to_the_user_is_not_emptied() {
    use serde_json::json;
    let step = |message: &str| {
        let spec =
            json!({"persistentVolumeReclaimPolicy": "Recycle", "nfs": {}, "claimRef": {"uid": "gone"}});
        plan(
            &crate::sample::decode(json!({"spec": spec, "status": {"phase": "Failed", "message": message}})),
            None,
        )
    };
    let earlier =
        "Regent has no built-in volume plug-ins; move the volume to a CSI driver, or reclaim it by hand";
    assert_eq!([step(earlier), step("The pod failed")], [Step::Rest, Step::Recycle]);
}
