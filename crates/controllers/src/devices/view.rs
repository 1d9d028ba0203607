//! A ResourceClaim.

use regent_runtime::view::{IndexKey, Meta, Text, View};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::taints::Allocated;
use crate::index;
use crate::object::{Indexed, Object};

/// The most devices that one claim can be allocated.
const MOST_DEVICES: usize = 32;

pub(crate) struct DeviceClaim(Object<Spec, Status, Annotations>);

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Annotations {
    /// On one that was made for a pod: the name that the pod knows it by.
    #[serde(rename = "resource.kubernetes.io/pod-claim-name")]
    pub(super) alias: Option<Text>,
    /// `true` on one that the scheduler made for an extended resource.
    #[serde(rename = "resource.kubernetes.io/extended-resource-claim")]
    pub(super) extended: Option<Text>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    pub(crate) devices: DeviceRequests,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DeviceRequests {
    requests: Vec<Request>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Devices>,
    first_available: Vec<Devices>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Devices {
    device_class_name: Text,
    allocation_mode: Text,
    count: usize,
    admin_access: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(super) allocation: Option<Value>,
    pub(super) reserved_for: Vec<Consumer>,
    #[serde(flatten)]
    pub(super) other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Consumer {
    pub(super) api_group: Text,
    pub(super) resource: Text,
    pub(super) name: Text,
    pub(super) uid: Text,
}

impl Indexed for Spec {}

impl Consumer {
    pub(super) fn is_pod(&self) -> bool {
        self.api_group.is_empty() && &*self.resource == "pods"
    }
}

impl DeviceRequests {
    fn alternatives(&self) -> impl Iterator<Item = impl Iterator<Item = &Devices>> {
        self.requests.iter().map(|request| request.exactly.iter().chain(&request.first_available))
    }

    /// How many devices of a class it may come to hold.
    pub(crate) fn most_of(&self, class: &str) -> usize {
        let count = |it: &Devices| if &*it.allocation_mode == "All" { MOST_DEVICES } else { it.count };
        self.alternatives()
            .filter_map(|each| each.filter(|it| *it.device_class_name == *class).map(count).max())
            .fold(0, usize::saturating_add)
    }

    pub(super) fn has_admin_access(&self) -> bool {
        self.alternatives().flatten().any(|it| it.admin_access)
    }
}

impl DeviceClaim {
    pub(crate) fn is_for_extended_resources(&self) -> bool {
        self.annotations.extended.as_deref() == Some("true")
    }

    /// None if they cannot be read, which leads to no eviction.
    pub(super) fn allocated(&self) -> Vec<Allocated> {
        let results = self.status.allocation.as_ref().map(|it| &it["devices"]["results"]);
        results.and_then(|it| Vec::deserialize(it).ok()).unwrap_or_default()
    }
}

impl std::ops::Deref for DeviceClaim {
    type Target = Object<Spec, Status, Annotations>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl View for DeviceClaim {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        Object::decode(json).map(Self)
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        self.status
            .reserved_for
            .iter()
            .for_each(|it| emit(index::referring(&self.meta.key.namespace, &it.name)));
    }
}
