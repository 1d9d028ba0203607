//! The next step for a PersistentVolume.

use crate::storage::volume::{Phase, Reclaim, Volume};
use crate::workload::claim::VolumeClaim;

pub(super) const BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

#[derive(Debug, PartialEq, Eq)]
pub(in crate::storage) enum Step {
    Rest,
    SetPhase(Phase),
    /// Its claim has taken another. A reservation that a user made stays.
    Unbind {
        keeps_reservation: bool,
    },
    /// It cannot be reclaimed. With the reason of the event.
    Fail(&'static str),
}

/// `claim` is the very one that it is bound to, if that still exists.
pub(in crate::storage) fn plan(volume: &Volume, claim: Option<&VolumeClaim>) -> Step {
    let (spec, phase) = (&volume.spec, &volume.status.phase);
    let be = |wanted| if *phase == wanted { Step::Rest } else { Step::SetPhase(wanted) };
    let provisioner = volume.annotations.get("pv.kubernetes.io/provisioned-by");
    match claim.map(|claim| &claim.spec.volume_name) {
        _ if matches!(phase, Phase::Other(_)) => return Step::Rest,
        _ if spec.claim_ref.as_ref().is_none_or(|it| it.uid.is_empty()) => return be(Phase::Available),
        // The claim's own steps finish the binding.
        Some(name) if name.is_empty() => return Step::Rest,
        Some(name) if *name == volume.meta.key.name => return be(Phase::Bound),
        Some(_) if provisioner.is_none() || spec.reclaim != Reclaim::Delete => {
            return Step::Unbind { keeps_reservation: !volume.annotations.contains_key(BY_CONTROLLER) };
        }
        // Its claim has gone, or did not need the volume that was made for it.
        _ => {}
    }
    // Whoever made it sees that it is released, and deletes it.
    let is_seen_to = spec.csi.is_some()
        || volume.annotations.contains_key("pv.kubernetes.io/migrated-to")
        || provisioner.is_some_and(|name| !name.starts_with("kubernetes.io/"));
    match (phase, spec.reclaim) {
        (Phase::Failed, _) | (Phase::Released, Reclaim::Retain) => Step::Rest,
        (Phase::Released, Reclaim::Delete) if is_seen_to || volume.meta.is_deleting() => Step::Rest,
        (Phase::Released, Reclaim::Delete) => Step::Fail("VolumeFailedDelete"),
        (Phase::Released, Reclaim::Recycle) => Step::Fail("VolumeFailedRecycle"),
        _ => Step::SetPhase(Phase::Released),
    }
}
