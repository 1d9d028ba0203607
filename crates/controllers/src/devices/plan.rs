//! The next step for a ResourceClaim.

use regent_runtime::view::Text;

use super::view::{DeviceClaim, Status};
use crate::workload::pod::Pod;

/// The scheduler adds it before it allocates.
pub(super) const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Rest,
    /// With whether that gives its devices up, so that the finalizer may follow.
    SetStatus(Status, bool),
    Unprotect,
    Delete,
}

/// Whether it will never run again.
pub(super) fn is_done(pod: &Pod) -> bool {
    pod.has_ended() || (pod.meta.is_deleting() && pod.node.is_empty())
}

/// `departed` are the UIDs of its pods that are done or gone.
pub(super) fn plan(claim: &DeviceClaim, departed: &[Text], is_owner_done: bool) -> Step {
    let (meta, mut status) = (&claim.meta, claim.status.clone());
    status.reserved_for.retain(|it| !it.is_pod() || !departed.contains(&it.uid));
    let is_idle = status.reserved_for.is_empty();
    // One that was never reserved may have just been allocated, for a pod that is still to be bound.
    let is_freed = is_idle && meta.has_finalizer(FINALIZER) && (status != claim.status || meta.is_deleting());
    if is_freed {
        status.allocation = None;
        status.other.remove("devices");
    }
    if status != claim.status {
        Step::SetStatus(status, is_freed)
    } else if is_freed {
        Step::Unprotect
    } else if is_idle && is_owner_done && !meta.is_deleting() {
        Step::Delete
    } else {
        Step::Rest
    }
}
