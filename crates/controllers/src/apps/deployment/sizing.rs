//! How large each of a Deployment's ReplicaSets should be.

use std::cmp::Reverse;

use super::revision::{DESIRED_REPLICAS, MAX_REPLICAS, Revision, Revisions};
use super::view::{Deployment, Spec};

/// The size for the current ReplicaSet, which has `size` now: as large as the surge allows.
pub(super) fn grown(spec: &Spec, revisions: &Revisions, size: i64) -> i64 {
    if !spec.is_rolling() {
        return spec.replicas;
    }
    let room = spec.max_replicas() - revisions.sum(|revision| revision.shape.replicas);
    (size + room.max(0)).min(spec.replicas)
}

/// One step of a rolling update: grow the current ReplicaSet if there is room, or else shrink the old ones.
pub(super) fn roll(spec: &Spec, revisions: &mut Revisions) {
    let Some(size) = revisions.current.as_ref().map(|current| current.shape.replicas) else { return };
    let wanted = grown(spec, revisions, size);
    let spare_available = revisions.sum(Revision::available) - spec.min_available();
    let Revisions { current: Some(current), old } = revisions else { return };
    if wanted != size {
        return current.shape.resize(wanted, spec);
    }
    // New pods that are not yet available use up the allowance too. Otherwise a template that never gets
    // ready would replace every old pod that is merely slow to.
    let old_size: i64 = old.iter().map(|old| old.shape.replicas).sum();
    let mut allowance = old_size + current.available() - spec.min_available();
    if allowance <= 0 {
        return;
    }
    // Unavailable pods go first: that costs nothing, and they would block the rollout for good.
    shrink(spec, old, &mut allowance, |old| old.shape.replicas - old.available());
    shrink(spec, old, &mut allowance.min(spare_available), |old| old.shape.replicas);
}

fn shrink(spec: &Spec, old: &mut [Revision], allowance: &mut i64, removable: impl Fn(&Revision) -> i64) {
    for old in old {
        let removed = removable(old).min(*allowance).max(0);
        old.shape.scale(old.shape.replicas - removed, spec);
        *allowance -= removed;
    }
}

/// Whether `replicas` has changed since the ReplicaSets that have pods were last sized.
pub(super) fn was_scaled(spec: &Spec, revisions: &Revisions) -> bool {
    revisions.all().any(|revision| is_sized_for_other(spec, revision))
}

fn is_sized_for_other(spec: &Spec, Revision { shape, .. }: &Revision) -> bool {
    shape.replicas > 0 && shape.size(DESIRED_REPLICAS).is_some_and(|desired| desired != spec.replicas)
}

/// Follows a change of `replicas` without moving a rollout on.
pub(super) fn rescale(deployment: &Deployment, revisions: &mut Revisions) {
    let spec = &deployment.spec;
    let Revisions { current, old } = revisions;
    let is_saturated = current.as_ref().is_some_and(|Revision { set, shape }| {
        [shape.size(DESIRED_REPLICAS), Some(shape.replicas), Some(set.status.available_replicas)]
            == [Some(spec.replicas); 3]
    });
    let (mut active, mut idle): (Vec<_>, Vec<_>) =
        old.iter_mut().chain(current.as_mut()).partition(|revision| revision.shape.replicas > 0);
    match active.as_mut_slice() {
        // The current one, or else the newest.
        [] => idle.pop().into_iter().for_each(|latest| latest.shape.scale(spec.replicas, spec)),
        [only] if is_sized_for_other(spec, only) => only.shape.resize(spec.replicas, spec),
        [only] => only.shape.scale(spec.replicas, spec),
        [old @ .., _current] if is_saturated && spec.replicas > 0 => {
            old.iter_mut().for_each(|old| old.shape.scale(0, spec))
        }
        _ if spec.is_rolling() || spec.replicas == 0 => spread(deployment, active),
        // Recreate is about to empty all but one of them.
        _ => {}
    }
}

/// Shares the change out in proportion to size, so that scaling neither hastens nor sets back a rollout.
fn spread(deployment: &Deployment, mut active: Vec<&mut Revision>) {
    let spec = &deployment.spec;
    let total = if spec.replicas > 0 { spec.max_replicas() } else { 0 };
    let change = total - active.iter().map(|revision| revision.shape.replicas).sum::<i64>();
    // Largest first. Among equals, the newer gains first and the older loses first.
    active.sort_by_key(|revision| (revision.set.meta.created, revision.shape.revision()));
    if change > 0 {
        active.reverse();
    }
    active.sort_by_key(|revision| Reverse(revision.shape.replicas));

    let mut left = change;
    let mut share = |Revision { shape, .. }: &Revision| {
        let before = shape.size(MAX_REPLICAS).filter(|max| *max > 0).unwrap_or(deployment.status.replicas);
        let scaled = match before {
            _ if total == 0 => 0,
            0 => shape.replicas,
            _ => (shape.replicas as f64 * total as f64 / before as f64).round() as i64,
        };
        let share = match left {
            0 => 0,
            _ if change > 0 => (scaled - shape.replicas).min(left),
            _ => (scaled - shape.replicas).max(left),
        };
        left -= share;
        share
    };
    let shares: Vec<i64> = active.iter().map(|revision| share(revision)).collect();
    for (revision, share) in active.into_iter().zip(shares) {
        // What rounding left over goes to the largest.
        let size = revision.shape.replicas + share + std::mem::take(&mut left);
        revision.shape.resize(size.max(0), spec);
    }
}
