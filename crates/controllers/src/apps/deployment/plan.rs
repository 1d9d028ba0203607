//! What to do next about a Deployment, given its ReplicaSets.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::revision::{HISTORY, REVISION, ROLLBACK_TO, Revision, Revisions, Shape};
use super::sizing;
use super::status::Progress;
use super::view::{Deployment, Status};
use crate::apps::replicaset::ReplicaSet;
use crate::features::Features;
use crate::workload::template::Digest;

const LONGEST_NAME: usize = 253;

#[derive(Debug)]
pub(super) struct Plan {
    /// Those that are changed are to be updated.
    pub(super) revisions: Revisions,
    pub(super) step: Step,
    /// The Deployment's revision annotation, and its status, once the rest is done.
    pub(super) revision: Option<String>,
    pub(super) status: Status,
    pub(super) wake: Option<Duration>,
}

/// What follows the updates of the ReplicaSets.
#[derive(Debug)]
pub(super) enum Step {
    Rest,
    Create(NewSet),
    /// Delete these, which are beyond the history limit.
    Prune(Vec<Arc<ReplicaSet>>),
    /// The legacy rollback annotation asks for this revision; 0 is the one before the current.
    RollBack(i64),
}

#[derive(Debug)]
pub(super) struct NewSet {
    pub(super) name: String,
    pub(super) hash: String,
    pub(super) shape: Shape,
}

/// `has_pods` tells whether any pod of a ReplicaSet is still running, terminating ones included.
pub(super) fn plan(
    deployment: &Deployment,
    template: Digest,
    mut revisions: Revisions,
    has_pods: impl Fn(&ReplicaSet) -> bool,
    features: Features,
    now: Timestamp,
) -> Plan {
    let spec = &deployment.spec;
    let mut status = deployment.status.clone();
    let is_live = !deployment.meta.is_deleting();
    if is_live {
        status.note_pause(spec, now);
    }
    let number = revisions.next_number();
    if let Some(current) = &mut revisions.current {
        current.shape.make_current(deployment, number);
        note_current(deployment, current, &mut status, now);
    }

    let rollback = deployment.annotations.get(ROLLBACK_TO).and_then(|revision| revision.parse().ok());
    let active = revisions.all().filter(|revision| revision.shape.replicas > 0).count();
    let was_scaled = sizing::was_scaled(spec, &revisions) && (spec.is_rolling() || active == 1);
    let is_rolling_out = is_live && !spec.paused && !was_scaled && spec.has_known_strategy();
    let mut step = Step::Rest;
    if !is_rolling_out {
        // Only the strategy says which of several ReplicaSets may shrink.
        if is_live && (spec.has_known_strategy() || active <= 1) {
            sizing::rescale(deployment, &mut revisions);
        }
    } else if let (Some(revision), Some(_)) = (rollback, &revisions.current) {
        step = Step::RollBack(revision);
    } else if !spec.is_rolling() && revisions.old.iter().any(|old| !old.is_empty() || has_pods(&old.set)) {
        revisions.old.iter_mut().for_each(|old| old.shape.scale(0, spec));
        let is_new = status.observed_generation < deployment.meta.generation && revisions.current.is_none();
        if is_new && spec.replicas > 0 && status.is(Progress::Complete) {
            // What has finished is the rollout before this one.
            let message = format!("Deployment {:?} is progressing.", deployment.meta.key.name);
            status.report(spec, Progress::Advanced, message, now);
        }
    } else if revisions.current.is_none() {
        let new = new_set(deployment, template, &revisions);
        status.report(spec, Progress::Created, created(&new.name), now);
        step = Step::Create(new);
    } else if spec.is_rolling() {
        sizing::roll(spec, &mut revisions);
    } else if let Some(current) = &mut revisions.current {
        current.shape.scale(spec.replicas, spec);
    }

    // Counting a set that is about to be made saves a second write when it shows.
    let planned = if let Step::Create(new) = &step { new.shape.replicas } else { 0 };
    status.count(deployment, &revisions, planned, features, now);
    let current = match &step {
        Step::Create(new) => Some((new.name.as_str(), &new.shape)),
        _ => revisions.current.as_ref().map(|current| (&*current.set.meta.key.name, &current.shape)),
    };
    let revision = current.and_then(|(_, shape)| shape.annotations.get(REVISION).cloned());
    let mut wake = None;
    if is_rolling_out {
        wake = status.judge(deployment, current.map(|(name, _)| name), now);
        status.relay_failure(&revisions);
    }
    let may_prune =
        if spec.paused { is_live && rollback.is_none() } else { is_rolling_out && status.is_complete(spec) };
    if may_prune && matches!(step, Step::Rest) {
        step = prune(deployment, &revisions);
    }
    Plan { revisions, step, revision, status, wake }
}

fn created(name: &str) -> String {
    format!("Created new replica set {name:?}")
}

/// Starts the progress deadline for a current ReplicaSet that the status has not heard of.
fn note_current(
    deployment: &Deployment,
    Revision { set, shape }: &Revision,
    status: &mut Status,
    now: Timestamp,
) {
    let name = &set.meta.key.name;
    // Users edit the annotation too, as when they replace the Deployment from a file.
    let is_unrecorded =
        deployment.annotations.get(REVISION) != shape.annotations.get(REVISION) && !status.has_finished(name);
    if !status.has_progress() {
        status.report(&deployment.spec, Progress::Found, format!("Found new replica set {name:?}"), now);
    } else if is_unrecorded
        && set.meta.generation == 1
        && !shape.annotations.contains_key(HISTORY)
        && !deployment.spec.paused
    {
        // Whoever created it stopped before writing the status.
        status.report(&deployment.spec, Progress::Created, created(name), now);
    } else if is_unrecorded && deployment.annotations.contains_key(REVISION) && status.is(Progress::Complete)
    {
        // A rollback. What has finished is the rollout before it.
        status.report(&deployment.spec, Progress::Found, format!("Found new replica set {name:?}"), now);
    }
}

fn new_set(deployment: &Deployment, template: Digest, revisions: &Revisions) -> NewSet {
    let hash = template.label(deployment.status.collision_count.unwrap_or(0));
    let name = &deployment.meta.key.name;
    let stem = name[..name.floor_char_boundary(LONGEST_NAME - 1 - hash.len())].trim_end_matches('.');
    let mut shape = Shape::default();
    shape.make_current(deployment, revisions.next_number());
    shape.resize(sizing::grown(&deployment.spec, revisions, 0), &deployment.spec);
    NewSet { name: format!("{stem}-{hash}"), hash, shape }
}

fn prune(deployment: &Deployment, revisions: &Revisions) -> Step {
    let mut old: Vec<_> = revisions.old.iter().filter(|old| !old.set.meta.is_deleting()).collect();
    old.sort_by_key(|old| old.shape.revision());
    old.truncate(deployment.spec.history_limit().map_or(0, |limit| old.len().saturating_sub(limit)));
    old.retain(|old| old.is_empty() && !old.is_changed());
    if old.is_empty() { Step::Rest } else { Step::Prune(old.iter().map(|old| old.set.clone()).collect()) }
}
