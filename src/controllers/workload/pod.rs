//! A pod, as much of it as controllers read.

use std::borrow::Cow;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::ownership;
use crate::cache::{Meta, Shared, Term, View, WireMeta};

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
    pub(crate) node: Shared<str>,
    pub(crate) phase: Phase,
    pub(crate) is_ready: bool,
    /// When `is_ready` last changed.
    pub(crate) ready_changed: Option<Timestamp>,
    /// The most restarts of any container, then of any sidecar.
    pub(crate) restarts: (i32, i32),
    pub(crate) deletion_cost: i32,
}

impl Pod {
    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it counts as a replica.
    pub(crate) fn is_active(&self) -> bool {
        !self.has_ended() && !self.meta.is_deleting()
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    metadata: WireMeta<Annotations>,
    #[serde(borrow)]
    spec: Spec<'a>,
    #[serde(borrow)]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
    deletion_cost: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    node_name: Shared<str>,
    #[serde(borrow)]
    init_containers: Vec<Container<'a>>,
}

/// A container's spec or status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    restart_policy: Cow<'a, str>,
    restart_count: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    phase: Phase,
    #[serde(borrow)]
    conditions: Vec<Condition<'a>>,
    #[serde(borrow)]
    container_statuses: Vec<Container<'a>>,
    #[serde(borrow)]
    init_container_statuses: Vec<Container<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition<'a> {
    #[serde(borrow)]
    r#type: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    last_transition_time: Option<&'a str>,
}

impl View for Pod {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = serde_json::from_slice(json)?;
        let (meta, annotations) = metadata.split();
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let is_sidecar = |status: &&Container<'_>| {
            spec.init_containers
                .iter()
                .any(|spec| spec.name == status.name && spec.restart_policy == "Always")
        };
        let restarts = status.container_statuses.iter().map(|status| status.restart_count).max();
        let sidecars = status.init_container_statuses.iter().filter(is_sidecar);
        let sidecar_restarts = sidecars.map(|status| status.restart_count).max();
        Ok(Self {
            meta,
            node: spec.node_name,
            phase: status.phase,
            is_ready: ready.is_some_and(|ready| ready.status == "True"),
            // A status is anyone's to write, and a pod left out of the cache would be created again.
            ready_changed: ready.and_then(|ready| ready.last_transition_time?.parse().ok()),
            restarts: (restarts.unwrap_or(0), sidecar_restarts.unwrap_or(0)),
            deletion_cost: annotations.deletion_cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn terms<'a>(&'a self, emit: &mut dyn FnMut(Term<'a>)) {
        ownership::orphan_terms(&self.meta, emit);
    }
}
