//! A Deployment's ReplicaSets, and the annotations by which stock and kubectl read them as revisions.

use std::sync::Arc;

use super::view::{Deployment, Spec, UNLIMITED};
use crate::apps::replicaset::{Annotations, ReplicaSet};
use crate::workload::template::{Digest, Template};

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
pub(super) const HISTORY: &str = "deployment.kubernetes.io/revision-history";
pub(super) const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";
pub(super) const MAX_REPLICAS: &str = "deployment.kubernetes.io/max-replicas";
pub(super) const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// On a ReplicaSet whose template was changed on admission: the digest of the template that was asked for.
pub(super) const REQUESTED_TEMPLATE: &str = "kube-regent/requested-template";

const LONGEST_HISTORY: usize = 2000;

/// Whether an annotation passes between a Deployment and its ReplicaSets.
pub(super) fn is_copied(key: &str) -> bool {
    ![REVISION, HISTORY, DESIRED_REPLICAS, MAX_REPLICAS, ROLLBACK_TO, LAST_APPLIED, REQUESTED_TEMPLATE]
        .contains(&key)
}

/// What a plan may change in a ReplicaSet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) replicas: i64,
    pub(super) min_ready_seconds: i64,
    pub(super) annotations: Annotations,
}

impl Shape {
    fn of(set: &ReplicaSet) -> Self {
        let (replicas, min_ready_seconds) = (set.spec.replicas, set.spec.min_ready_seconds);
        Self { replicas, min_ready_seconds, annotations: set.annotations.clone() }
    }

    /// A number that no `replicas` can have says nothing about the Deployment's size.
    pub(super) fn size(&self, annotation: &str) -> Option<i64> {
        self.annotations.get(annotation)?.parse().ok().filter(|size| (0..=UNLIMITED).contains(size))
    }

    pub(super) fn revision(&self) -> i64 {
        self.annotations.get(REVISION).and_then(|revision| revision.parse().ok()).unwrap_or(0)
    }

    /// Sets the size, and records which size of the Deployment it is meant for.
    pub(super) fn resize(&mut self, replicas: i64, deployment: &Spec) {
        self.replicas = replicas;
        self.annotations.insert(DESIRED_REPLICAS.into(), deployment.replicas.to_string());
        self.annotations.insert(MAX_REPLICAS.into(), deployment.max_replicas().to_string());
    }

    /// Like [`Self::resize`], but without a write if the size stays.
    pub(super) fn scale(&mut self, replicas: i64, deployment: &Spec) {
        if replicas != self.replicas {
            self.resize(replicas, deployment);
        }
    }

    /// Makes this the current revision, numbered `revision` at least.
    pub(super) fn make_current(&mut self, deployment: &Deployment, revision: i64) {
        self.min_ready_seconds = deployment.spec.min_ready_seconds;
        let copied = deployment.annotations.iter().filter(|(key, _)| is_copied(key));
        self.annotations.extend(copied.map(|(key, value)| (key.clone(), value.clone())));
        if self.revision() >= revision {
            return;
        }
        let former = self.annotations.insert(REVISION.into(), revision.to_string());
        if let Some(former) = former.filter(|former| former.parse::<i64>().is_ok()) {
            let history = self.annotations.entry(HISTORY.into()).or_default();
            *history = if history.is_empty() { former } else { format!("{history},{former}") };
            while history.len() > LONGEST_HISTORY {
                history.drain(..history.find(',').map_or(history.len(), |comma| comma + 1));
            }
        }
    }
}

/// A stored ReplicaSet, and the shape that the plan wants for it.
#[derive(Debug)]
pub(super) struct Revision {
    pub(super) set: Arc<ReplicaSet>,
    pub(super) shape: Shape,
}

impl Revision {
    pub(super) fn is_changed(&self) -> bool {
        self.shape != Shape::of(&self.set)
    }

    /// The status lags a scale-down, and pods that are about to go must not be counted on.
    pub(super) fn available(&self) -> i64 {
        self.set.status.available_replicas.min(self.shape.replicas)
    }

    /// Whether it has no pods and will make none.
    pub(super) fn is_empty(&self) -> bool {
        let ReplicaSet { meta, spec, status, .. } = &*self.set;
        spec.replicas == 0 && status.replicas == 0 && status.observed_generation >= meta.generation
    }
}

#[derive(Debug)]
pub(super) struct Revisions {
    /// The one with the Deployment's template.
    pub(super) current: Option<Revision>,
    /// The rest, oldest first.
    pub(super) old: Vec<Revision>,
}

impl Revisions {
    pub(super) fn sort(mut sets: Vec<Arc<ReplicaSet>>, template: Digest) -> serde_json::Result<Self> {
        // Times have whole seconds only, so the revision breaks ties.
        sets.sort_by_cached_key(|set| {
            (set.meta.created, Shape::of(set).revision(), set.meta.key.name.clone())
        });
        let mut revisions = Self { current: None, old: Vec::new() };
        for set in sets {
            let is_current = revisions.current.is_none()
                && (set.annotations.get(REQUESTED_TEMPLATE) == Some(&template.to_string())
                    || Template::of(&set.raw)?.digest() == template);
            let revision = Revision { shape: Shape::of(&set), set };
            if is_current { revisions.current = Some(revision) } else { revisions.old.push(revision) }
        }
        Ok(revisions)
    }

    /// The current one comes first, so that a kill between two updates never leaves too few pods.
    pub(super) fn all(&self) -> impl Iterator<Item = &Revision> {
        self.current.iter().chain(&self.old)
    }

    pub(super) fn sum(&self, count: impl Fn(&Revision) -> i64) -> i64 {
        self.all().map(count).sum()
    }

    pub(super) fn next_number(&self) -> i64 {
        self.old.iter().map(|old| old.shape.revision()).max().unwrap_or(0).saturating_add(1)
    }
}
