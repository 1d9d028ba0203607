//! What to do about an object, given the state of its owners.

use regent_runtime::api::Propagation;
use regent_runtime::view::{Meta, Owner};

pub(crate) const ORPHAN: &str = "orphan";
pub(crate) const FOREGROUND: &str = "foregroundDeletion";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum OwnerState {
    Present,
    /// It is being deleted in the foreground, and waits for its dependents to go first.
    Waiting,
    Gone,
}

impl OwnerState {
    pub(super) fn of(owner: &Meta) -> Self {
        if is_waiting(owner) { Self::Waiting } else { Self::Present }
    }
}

pub(crate) fn is_waiting(meta: &Meta) -> bool {
    meta.is_deleting() && meta.has_finalizer(FOREGROUND) && !is_orphaning(meta)
}

pub(super) fn is_orphaning(meta: &Meta) -> bool {
    meta.is_deleting() && meta.has_finalizer(ORPHAN)
}

pub(crate) fn blocks(dependent: &Meta, owner: &Meta) -> bool {
    dependent
        .owners
        .iter()
        .any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Keep,
    SetOwners(Vec<Owner>),
    Delete(Propagation),
}

/// `states` are those of `object`'s owners, in order. `dependents` is asked only if it matters.
pub(super) fn verdict(
    object: &Meta,
    states: &[OwnerState],
    dependents: impl FnOnce() -> Vec<Meta>,
) -> Verdict {
    let with_state = || object.owners.iter().zip(states);
    let present: Vec<Owner> = with_state()
        .filter(|(_, state)| **state == OwnerState::Present)
        .map(|(owner, _)| owner.clone())
        .collect();
    if present.len() == object.owners.len() {
        return Verdict::Keep;
    }
    if !present.is_empty() {
        // A waiting owner would wait for ever for an object that another keeps alive.
        return Verdict::SetOwners(present);
    }
    let dependents = if states.contains(&OwnerState::Waiting) { dependents() } else { Vec::new() };
    let is_blocking = object.owners.iter().any(|owner| owner.block_owner_deletion == Some(true));
    if is_blocking && dependents.iter().any(is_waiting) {
        // This may be a cycle, in which each would wait for the other.
        let unblock = |owner: &Owner| Owner {
            block_owner_deletion: owner.block_owner_deletion.map(|_| false),
            ..owner.clone()
        };
        return Verdict::SetOwners(object.owners.iter().map(unblock).collect());
    }
    Verdict::Delete(match () {
        () if !dependents.is_empty() => Propagation::Foreground,
        () if object.has_finalizer(ORPHAN) => Propagation::Orphan,
        () if object.has_finalizer(FOREGROUND) => Propagation::Foreground,
        () => Propagation::Background,
    })
}
