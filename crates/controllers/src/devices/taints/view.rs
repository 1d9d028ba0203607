//! Where a device's taints come from, and what a claim tolerates.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_runtime::view::{IndexKey, Meta, Text, View, WireMeta, from_slice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::condition::Conditions;
use crate::object::{Indexed, Object};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Effect {
    None,
    NoExecute,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Taint {
    key: Text,
    value: Text,
    pub(super) effect: Effect,
    pub(super) time_added: Option<Time>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::devices) struct Toleration {
    key: Text,
    operator: Operator,
    value: Text,
    effect: Effect,
    pub(super) toleration_seconds: Option<i64>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
enum Operator {
    #[default]
    Equal,
    Exists,
    #[serde(other)]
    Unknown,
}

impl Toleration {
    /// As in stock, one without an effect does not protect. An operator that we do not know does.
    pub(super) fn covers(&self, taint: &Taint) -> bool {
        self.effect == Effect::NoExecute
            && (self.key.is_empty() || self.key == taint.key)
            && (self.operator != Operator::Equal || self.value == taint.value)
    }
}

/// One device of a claim's allocation.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(in crate::devices) struct Allocated {
    pub(super) driver: Text,
    pub(super) pool: Text,
    pub(super) device: Text,
    pub(super) tolerations: Vec<Toleration>,
}

/// A ResourceSlice. It is never written, so its devices' attributes are not kept.
#[derive(Deserialize)]
pub(super) struct Slice {
    #[serde(rename = "metadata", deserialize_with = "meta")]
    pub(super) meta: Meta,
    #[serde(default)]
    pub(super) spec: SliceSpec,
}

fn meta<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Meta, D::Error> {
    Ok(<WireMeta>::deserialize(from)?.split().0)
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct SliceSpec {
    pub(super) driver: Text,
    pub(super) pool: Pool,
    pub(super) devices: Vec<Device>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Pool {
    pub(super) name: Text,
    pub(super) generation: i64,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Device {
    pub(super) name: Text,
    pub(super) taints: Vec<Taint>,
}

pub(super) fn in_pool<'a>(driver: &'a str, pool: &'a str) -> IndexKey<'a> {
    IndexKey::Custom { index: "pool", namespace: "", value: [driver, pool] }
}

impl View for Slice {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        from_slice(json)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(in_pool(&self.spec.driver, &self.spec.pool.name));
    }
}

/// A DeviceTaintRule.
pub(super) type Rule = Object<RuleSpec, RuleStatus>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RuleSpec {
    device_selector: Option<DeviceSelector>,
    pub(super) taint: Taint,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceSelector {
    driver: Option<Text>,
    pool: Option<Text>,
    device: Option<Text>,
    /// The next two existed only up to 1.34.
    device_class_name: Option<Text>,
    selectors: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RuleStatus {
    pub(super) conditions: Conditions,
}

impl Indexed for RuleSpec {}

impl RuleSpec {
    /// Such a rule selects nothing here.
    pub(super) fn needs_cel(&self) -> bool {
        self.device_selector
            .as_ref()
            .is_some_and(|it| it.device_class_name.is_some() || !it.selectors.is_empty())
    }

    pub(super) fn selects(&self, driver: &Text, pool: &Text, device: &Text) -> bool {
        self.device_selector.as_ref().filter(|_| !self.needs_cel()).is_some_and(|it| {
            let parts = [(&it.driver, driver), (&it.pool, pool), (&it.device, device)];
            parts.iter().all(|(wanted, actual)| wanted.as_ref().is_none_or(|wanted| wanted == *actual))
        })
    }
}
