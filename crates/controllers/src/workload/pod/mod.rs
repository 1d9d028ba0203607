//! A pod, as much of it as controllers read.
//!
//! Pods are the bulk of the memory. What the pods of one template have in common is [`Interned`], and what few
//! pods have is in [`Rare`].

mod protobuf;
mod shape;
mod volumes;
mod wire;

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::Cache;
use regent_runtime::view::protobuf::Message;
use regent_runtime::view::{IndexKey, Interned, Meta, Text, View};
use serde::Deserialize;

use super::ownership;
use super::selector::Selector;
use crate::condition::ConditionStatus;
use crate::index;
use crate::storage::in_tree::InlineVolume;

pub(crate) use self::shape::{Bound, Shape};
pub(crate) use self::volumes::{DeviceClaim, Mount, Volume};

/// The condition that says that a pod is about to be deleted, through no fault of its own.
pub(crate) const DISRUPTION_TARGET: &str = "DisruptionTarget";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Succeeded,
    Failed,
    Running,
    #[serde(other)]
    Unknown,
}

#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) meta: Meta,
    /// Empty until it is scheduled.
    pub(crate) node: Interned<str>,
    pub(crate) phase: Phase,
    pub(crate) is_ready: bool,
    /// When `is_ready` last changed.
    pub(crate) ready_changed: Option<Timestamp>,
    pub(crate) started: Option<Timestamp>,
    pub(crate) addresses: [Option<IpAddr>; 2],
    pub(crate) shape: Interned<Shape>,
    pub(crate) restarts: Restarts,
    pub(crate) deletion_cost: i32,
    pub(crate) conditions: Interned<[PodCondition]>,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Restarts {
    most: i32,
    most_of_sidecars: i32,
    pub(crate) total: i32,
}

#[derive(Debug, PartialEq, Eq, Deserialize)]
pub(crate) struct PodCondition {
    #[serde(rename = "type")]
    pub(crate) kind: Text,
    pub(crate) status: ConditionStatus,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Rare {
    /// The node that its affinity names, until it is scheduled.
    pub(crate) pinned_to: Option<Text>,
    /// When its last container ended, if all say so.
    pub(crate) finished: Option<Timestamp>,
    /// When a scheduler bound it, until its kubelet starts it.
    pub(crate) scheduled: Option<Timestamp>,
    pub(crate) deletion_asked: Option<Timestamp>,
    /// The containers that ended with an error, init containers last.
    pub(crate) exits: Vec<Exit>,
    pub(crate) index: Option<Index>,
    pub(crate) hostname: Option<Text>,
    pub(crate) mounts: Box<[Mount]>,
    /// Those that may need attaching.
    pub(crate) inline_volumes: Box<[InlineVolume]>,
    /// Those in its spec, and the names that its status gives them.
    pub(crate) devices: Box<[DeviceClaim]>,
    pub(crate) device_statuses: Vec<DeviceClaim>,
    /// The one that the scheduler made for its extended resources.
    pub(crate) extended_claim: Option<Text>,
    /// Whether its affinity to other pods goes beyond its Namespace.
    pub(crate) looks_across_namespaces: bool,
    /// It is being deleted, and no container of it runs.
    pub(crate) has_stopped: bool,
    /// By its kubelet, for want of a resource.
    pub(crate) was_evicted: bool,
    /// When anyone but its kubelet set [`DISRUPTION_TARGET`].
    pub(crate) targeted: Option<Timestamp>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Exit {
    pub(crate) container: Text,
    pub(crate) code: i32,
}

/// A pod's place in an Indexed Job, and how the pods before it fared there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Index {
    pub(crate) number: u32,
    pub(crate) failures: u32,
    pub(crate) ignored_failures: u32,
}

impl Pod {
    /// Stands in for one that cannot be decoded. It exists, and is neither ready nor ended.
    pub(crate) fn blank(meta: Meta) -> serde_json::Result<Self> {
        Ok(Self { meta, ..wire::decode(b"{}")? })
    }

    pub(crate) fn rare(&self) -> &Rare {
        static NOTHING: LazyLock<Rare> = LazyLock::new(Rare::default);
        self.rare.as_deref().unwrap_or(&NOTHING)
    }

    /// Its ResourceClaims, each with whether it was made for this pod.
    pub(crate) fn claim_names(&self) -> impl Iterator<Item = (&Text, bool)> {
        let Rare { devices, device_statuses, extended_claim, .. } = self.rare();
        let named = devices.iter().filter_map(|it| it.resource_claim_name.as_ref());
        let made =
            device_statuses.iter().filter_map(|it| it.resource_claim_name.as_ref()).chain(extended_claim);
        named.map(|name| (name, false)).chain(made.map(|name| (name, true)))
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it has been deleted with no grace period.
    pub(crate) fn is_forced(&self) -> bool {
        self.meta.is_deleting() && self.rare().deletion_asked == self.meta.deleted
    }

    /// Whether it counts as a replica.
    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended() && !self.meta.is_deleting()
    }

    pub(crate) fn is_available(&self, min_ready: SignedDuration, now: Timestamp) -> bool {
        self.available_at(min_ready).is_some_and(|time| time <= now)
    }

    /// When it will have been ready for `min_ready`; `None` if it is not on the way there.
    pub(crate) fn available_at(&self, min_ready: SignedDuration) -> Option<Timestamp> {
        match self.is_ready {
            true if min_ready.is_zero() => Some(Timestamp::MIN),
            true => self.ready_changed?.checked_add(min_ready).ok(),
            false => None,
        }
    }
}

/// Whoever owns them.
pub(crate) fn selected(pods: &Cache<Pod>, namespace: &str, selector: &Selector) -> Vec<Arc<Pod>> {
    let mut found = pods.find([IndexKey::Labelled { namespace, label: selector.required_label() }]);
    found.retain(|pod| selector.matches(&pod.meta.labels));
    found
}

/// When time alone will make another of `pods` available.
pub(crate) fn until_next_available(
    pods: &[Arc<Pod>],
    min_ready: SignedDuration,
    now: Timestamp,
) -> Option<Duration> {
    let next = pods.iter().filter_map(|pod| pod.available_at(min_ready)).filter(|time| *time > now).min()?;
    Some(next.duration_since(now).unsigned_abs())
}

impl View for Pod {
    const PROTOBUF: Option<Message> = Some(protobuf::POD);

    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        wire::decode(json)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        let namespace = &self.meta.key.namespace;
        self.meta.labels.iter().for_each(|label| emit(IndexKey::Labelled { namespace, label: Some(label) }));
        self.rare().mounts.iter().for_each(|mount| emit(index::referring(namespace, &mount.claim)));
        self.rare().inline_volumes.iter().filter_map(InlineVolume::disk).for_each(|it| emit(it.index_key()));
        self.claim_names().for_each(|(name, _)| emit(index::referring(namespace, name)));
        if !self.node.is_empty() {
            emit(IndexKey::OnNode(&self.node));
        }
        if !self.rare().devices.is_empty() {
            emit(index::wanting_devices(namespace));
        }
        ownership::orphan_keys(&self.meta, emit);
    }
}
