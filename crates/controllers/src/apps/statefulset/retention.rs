//! Who must own a claim, so that the garbage collector carries out the retention policy.

use regent_runtime::view::{Meta, Owner};

use super::view::{RetentionPolicy, StatefulSet};

/// What a claim is to be owned by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Keeper {
    Nobody,
    Set,
    Pod,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Right,
    /// It is going with an earlier set or pod of the same name, and is left to do so.
    Stale,
    /// Drop our references, and add one to the keeper.
    Change(Keeper),
    /// Something else controls it, so the policy does not apply. Drop our references, if it has any.
    Foreign {
        has_ours: bool,
    },
}

pub(super) fn keeper(set: &StatefulSet, ordinal: i64) -> Keeper {
    let policy = set.spec.retention;
    match (policy.when_scaled, policy.when_deleted) {
        (RetentionPolicy::Delete, _) if !set.ordinals().contains(&ordinal) => Keeper::Pod,
        (_, RetentionPolicy::Delete) => Keeper::Set,
        (_, RetentionPolicy::Retain) => Keeper::Nobody,
    }
}

/// Which of the two a reference names, whatever its UID.
pub(super) fn named(owner: &Owner, set: &StatefulSet, ordinal: i64) -> Keeper {
    match (&*owner.api_version, &*owner.kind) {
        ("apps/v1", "StatefulSet") if owner.name == set.meta.key.name => Keeper::Set,
        ("v1", "Pod") if *owner.name == set.pod_name(ordinal) => Keeper::Pod,
        _ => Keeper::Nobody,
    }
}

/// Whether it has an owner that the policy no longer wants, and that would take it along.
pub(super) fn is_endangered(claim: &Meta, set: &StatefulSet, ordinal: i64) -> bool {
    let keeper = keeper(set, ordinal);
    keeper != Keeper::Pod
        && claim.owners.iter().any(|owner| ![Keeper::Nobody, keeper].contains(&named(owner, set, ordinal)))
}

/// `pod` is the one that has `ordinal` now, if any.
pub(super) fn judge(claim: &Meta, set: &StatefulSet, ordinal: i64, pod: Option<&Meta>) -> Verdict {
    let (ours, others): (Vec<_>, Vec<_>) = claim
        .owners
        .iter()
        .map(|owner| (named(owner, set, ordinal), owner))
        .partition(|(named, _)| *named != Keeper::Nobody);
    let is_stale = |(named, owner): &(Keeper, &Owner)| match named {
        Keeper::Pod => pod.is_none_or(|pod| pod.uid != owner.uid),
        _ => set.meta.uid != owner.uid,
    };
    if ours.iter().any(is_stale) {
        return Verdict::Stale;
    }
    if others.iter().any(|(_, owner)| owner.controller == Some(true)) {
        return Verdict::Foreign { has_ours: !ours.is_empty() };
    }
    match (keeper(set, ordinal), &ours[..]) {
        (Keeper::Nobody, []) => Verdict::Right,
        (keeper, [(named, owner)]) if keeper == *named && owner.controller == Some(true) => Verdict::Right,
        (keeper, _) => Verdict::Change(keeper),
    }
}
