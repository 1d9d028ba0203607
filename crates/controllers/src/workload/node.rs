//! A node, as much of it as controllers read.

use std::cmp::Ordering;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::protobuf::Message;
use regent_runtime::view::{
    IndexKey, Interned, Meta, Text, View, WireMeta, decodable_only, from_slice, parse_time,
};
use regent_runtime::{Cache, Key};
use serde::{Deserialize, Serialize};

use super::pod::PodCondition;
use super::quantity::Millis;
use crate::address::parse_cidr;
use crate::condition::ConditionStatus;
use crate::index;

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) meta: Meta,
    pub(crate) taints: Interned<[Taint]>,
    conditions: Interned<[PodCondition]>,
    /// Those of its `Ready` condition, by its own clock.
    pub(crate) heartbeat: Option<Timestamp>,
    pub(crate) ready_changed: Option<Timestamp>,
    pub(crate) is_unschedulable: bool,
    pub(crate) has_pod_ranges: bool,
    pub(crate) pod_ranges: Vec<IpNet>,
    /// Allocatable.
    pub(crate) cpu: Millis,
    pub(crate) cache_ttl: Option<u32>,
    /// Whether its kubelet leaves attaching volumes to us.
    pub(crate) delegates_attachment: bool,
    pub(crate) volumes_in_use: Vec<Text>,
    pub(crate) volumes_attached: Vec<AttachedVolume>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AttachedVolume {
    pub(crate) name: Text,
    pub(crate) device_path: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Taint {
    pub(crate) key: Text,
    pub(crate) value: Text,
    pub(crate) effect: Option<TaintEffect>,
    pub(crate) time_added: Option<Time>,
}

impl Taint {
    pub(crate) fn has(&self, effect: &TaintEffect) -> bool {
        self.effect.as_ref() == Some(effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum TaintEffect {
    NoSchedule,
    NoExecute,
    PreferNoSchedule,
    #[serde(untagged)]
    Other(Text),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Toleration {
    /// Empty for every key.
    key: Text,
    operator: Text,
    value: Text,
    effect: Option<TaintEffect>,
    pub(crate) toleration_seconds: Option<i64>,
}

impl Toleration {
    /// `None` if that hangs on an operator that we do not know.
    pub(crate) fn tolerates(&self, taint: &Taint) -> Option<bool> {
        let is_about = self.effect.as_ref().is_none_or(|effect| taint.has(effect))
            && (self.key.is_empty() || self.key == taint.key);
        match &*self.operator {
            _ if !is_about => Some(false),
            "Exists" => Some(true),
            "Equal" | "" => Some(self.value == taint.value),
            "Gt" => Some(self.compared(taint) == Some(Ordering::Greater)),
            "Lt" => Some(self.compared(taint) == Some(Ordering::Less)),
            _ => None,
        }
    }

    /// The taint's value against ours. As for the scheduler, `+1` and `007` are no numbers.
    fn compared(&self, taint: &Taint) -> Option<Ordering> {
        let number = |text: &str| text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        Some(number(&taint.value)?.cmp(&number(&self.value)?))
    }
}

pub(crate) fn named(nodes: &Cache<Node>, name: &Text) -> Option<Arc<Node>> {
    nodes.get(&Key::cluster_scoped(name.clone()))
}

/// For a reader of its metadata alone. One that cannot be decoded has nothing else.
pub(crate) fn present(nodes: &Cache<Node>, name: &Text) -> Option<Arc<Node>> {
    decodable_only(|| named(nodes, name)).or_else(|| {
        let meta = Arc::unwrap_or_clone(nodes.metadata().get(&Key::cluster_scoped(name.clone()))?);
        Some(Arc::new(Node { meta, ..Node::decode(b"{}").ok()? }))
    })
}

impl Node {
    pub(crate) fn condition(&self, kind: &str) -> Option<ConditionStatus> {
        self.conditions.iter().find(|it| *it.kind == *kind).map(|it| it.status.clone())
    }

    /// The API lets a node list a condition twice. [`Self::condition`] goes by the first.
    pub(crate) fn lists(&self, kind: &str, status: &ConditionStatus) -> bool {
        self.conditions.iter().any(|it| *it.kind == *kind && it.status == *status)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.condition("Ready") == Some(ConditionStatus::True)
    }

    /// An administrator has vouched that it is powered off.
    pub(crate) fn is_out_of_service(&self) -> bool {
        let mut known =
            self.taints.iter().filter(|taint| !matches!(taint.effect, Some(TaintEffect::Other(_))));
        known.any(|taint| &*taint.key == "node.kubernetes.io/out-of-service")
    }

    pub(crate) fn zone(&self) -> Option<&str> {
        self.meta.labels.get("topology.kubernetes.io/zone").filter(|zone| !zone.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMeta<Annotations>,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "node.alpha.kubernetes.io/ttl")]
    ttl: Option<String>,
    #[serde(rename = "volumes.kubernetes.io/controller-managed-attach-detach")]
    attachment: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Interned<[Taint]>,
    unschedulable: bool,
    #[serde(rename = "podCIDRs")]
    ranges: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    allocatable: Allocatable,
    volumes_in_use: Vec<Text>,
    volumes_attached: Vec<AttachedVolume>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    cpu: String,
}

/// Its times are the node's to write, and are read leniently.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    #[serde(skip_serializing)]
    last_heartbeat_time: Option<String>,
    #[serde(skip_serializing)]
    last_transition_time: Option<String>,
}

/// Where those fields are in protobuf. One that is missing here reads as absent.
mod protobuf {
    use regent_runtime::view::protobuf::METADATA;
    use regent_runtime::view::protobuf::Type::{Flag, List, Map, Object, Quantity, Text, Time};
    use regent_runtime::view::protobuf::{Field, Message};

    pub(super) const NODE: Message =
        &[METADATA, Field(2, "spec", Object(SPEC)), Field(3, "status", Object(STATUS))];

    const SPEC: Message = &[
        Field(4, "unschedulable", Flag),
        Field(5, "taints", List(&Object(TAINT))),
        Field(7, "podCIDRs", List(&Text)),
    ];

    const TAINT: Message = &[
        Field(1, "key", Text),
        Field(2, "value", Text),
        Field(3, "effect", Text),
        Field(4, "timeAdded", Time),
    ];

    const STATUS: Message = &[
        Field(2, "allocatable", Map(&Quantity)),
        Field(4, "conditions", List(&Object(CONDITION))),
        Field(9, "volumesInUse", List(&Text)),
        Field(10, "volumesAttached", List(&Object(&[Field(1, "name", Text), Field(2, "devicePath", Text)]))),
    ];

    const CONDITION: Message = &[
        Field(1, "type", Text),
        Field(2, "status", Text),
        Field(3, "lastHeartbeatTime", Time),
        Field(4, "lastTransitionTime", Time),
    ];
}

impl View for Node {
    const PROTOBUF: Option<Message> = Some(protobuf::NODE);

    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = from_slice(json)?;
        let ((meta, annotations), ready) =
            (metadata.split(), status.conditions.iter().find(|it| it.r#type == "Ready"));
        Ok(Self {
            meta,
            taints: spec.taints,
            conditions: Interned::of(&status.conditions)?,
            heartbeat: ready.and_then(|it| parse_time(it.last_heartbeat_time.as_ref()?)),
            ready_changed: ready.and_then(|it| parse_time(it.last_transition_time.as_ref()?)),
            is_unschedulable: spec.unschedulable,
            has_pod_ranges: !spec.ranges.is_empty(),
            pod_ranges: spec.ranges.iter().filter_map(|it| parse_cidr(it)).collect(),
            cpu: Millis::parse(&status.allocatable.cpu).unwrap_or_default(),
            cache_ttl: annotations.ttl.and_then(|it| it.parse().ok()),
            delegates_attachment: annotations.attachment.is_some(),
            volumes_in_use: status.volumes_in_use,
            volumes_attached: status.volumes_attached,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        self.volumes_attached.iter().for_each(|volume| emit(index::referring("", &volume.name)));
    }
}
