//! A node, as much of it as controllers read.

use serde::{Deserialize, Serialize};

use crate::cache::{Meta, Shared, Text, View, WireMeta, interned};
use crate::controllers::condition::Truth;

#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) meta: Meta,
    pub(crate) taints: Shared<[Taint]>,
    pub(crate) is_ready: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Taint {
    pub(crate) key: Text,
    pub(crate) value: Text,
    pub(crate) effect: Option<TaintEffect>,
}

interned!([Taint]);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum TaintEffect {
    NoSchedule,
    NoExecute,
    /// `PreferNoSchedule`, which concerns only the scheduler.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Toleration {
    /// Empty for every key.
    key: Text,
    operator: Text,
    value: Text,
    effect: Option<TaintEffect>,
}

impl Toleration {
    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| Some(effect) == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && (&*self.operator == "Exists" || self.value == taint.value)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: WireMeta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Shared<[Taint]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: Truth,
}

impl View for Node {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        let Wire { metadata, spec, status } = serde_json::from_slice(json)?;
        let is_ready = status.conditions.iter().any(|it| it.r#type == "Ready" && it.status == Truth::True);
        Ok(Self { meta: metadata.split().0, taints: spec.taints, is_ready })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}
