//! A finalizer that is no built-in controller's: who set it, and what is lost without it.

use std::collections::BTreeMap;

use regent_runtime::api::Resource;
use regent_runtime::view::{Meta, View, from_slice};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Finding, Reader, Reason, Subject};
use crate::managed::ManagedFields;

/// By the start of a finalizer's name.
const LOSSES: [(&str, &str); 5] = [
    ("service.kubernetes.io/load-balancer-cleanup", "the cloud's load balancer stays, and is still paid for"),
    (
        "external-provisioner.volume.kubernetes.io/",
        "the disk stays in the storage system, and is still paid for",
    ),
    ("kubernetes.io/pv-controller", "the disk stays in the storage system, and is still paid for"),
    ("external-attacher/", "the disk may stay attached, and a second node may then write to it too"),
    (
        "snapshot.storage.kubernetes.io/",
        "a snapshot that is under way is spoilt, or its data stays in the storage system",
    ),
];
/// Those of built-in controllers that wait for the object's users.
const OF_USERS: [(&str, &str); 2] = [
    (
        "resource.kubernetes.io/delete-protection",
        "end the pods in its status.reservedFor; if you remove the finalizer instead, a device that is in use can be given out again",
    ),
    (
        "networking.k8s.io/service-cidr-finalizer",
        "delete the Services whose addresses `kubectl get ipaddresses` shows in its range; if you remove the finalizer instead, they keep addresses of no range",
    ),
];
const ANY_LOSS: &str =
    "its clean-up never runs, and whatever it would have removed, perhaps outside the cluster, stays";

struct Authors {
    meta: Meta,
    managed: ManagedFields<Fields>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataFields {
    #[serde(rename = "f:finalizers")]
    finalizers: BTreeMap<String, IgnoredAny>,
}

impl View for Authors {
    const METADATA_ONLY: bool = true;

    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire<T> {
            metadata: T,
        }
        Ok(Self {
            meta: from_slice::<Wire<_>>(json)?.metadata,
            managed: from_slice::<Wire<_>>(json)?.metadata,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

pub(super) async fn foreign(reader: &Reader, resource: &Resource, meta: &Meta, finalizer: &str) -> Finding {
    let authors = reader.get_of::<Authors>(resource, &meta.key).await.unwrap_or_default();
    let field = format!("v:{}", serde_json::json!(finalizer));
    let mut entries = authors.iter().flat_map(|it| &it.managed.entries);
    let author = entries
        .find(|it| it.fields.metadata.finalizers.contains_key(&field))
        .filter(|it| it.manager != "unknown")
        .map(|it| format!(", which {} set", it.manager));
    let message = format!("is held by the finalizer {finalizer}{}", author.unwrap_or_default());
    Subject::new(resource, &meta.key)
        .has(Reason::Finalizer, message)
        .since(meta.deleted)
        .advice(advice(finalizer))
}

/// A provisioner and an attacher let a volume go only once it is no longer bound.
pub(super) fn waits_for_protection(meta: &Meta, finalizer: &str) -> bool {
    let is_storages = ["external-provisioner.", "external-attacher/", "kubernetes.io/pv-controller"]
        .iter()
        .any(|it| finalizer.starts_with(it));
    is_storages && meta.has_finalizer("kubernetes.io/pv-protection")
}

pub(crate) fn advice(finalizer: &str) -> String {
    if let Some((_, advice)) = OF_USERS.iter().find(|(name, _)| *name == finalizer) {
        return (*advice).into();
    }
    let loss =
        LOSSES.iter().find(|(start, _)| finalizer.starts_with(start)).map_or(ANY_LOSS, |(_, loss)| loss);
    format!("start or mend the controller that owns it; if you remove the finalizer instead, {loss}")
}
