//! A PersistentVolume.

use std::collections::BTreeMap;

use regent_runtime::Key;
use regent_runtime::api::Path;
use regent_runtime::view::{IndexKey, Meta, Text};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::index;
use crate::object::{Indexed, Object};
use crate::workload::claim::{CLASS_ANNOTATION, Size, VolumeClaim, VolumeMode};

/// A resizer leaves it on a volume whose file system is still to be grown.
pub(super) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

pub(super) type Volume = Object<Spec, Status, BTreeMap<String, String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) access_modes: Vec<Text>,
    pub(super) capacity: Size,
    pub(super) claim_ref: Option<ClaimReference>,
    pub(super) csi: Option<Csi>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub(super) reclaim: Reclaim,
    pub(super) volume_attributes_class_name: Text,
    pub(super) volume_mode: VolumeMode,
    storage_class_name: Text,
    #[serde(
        alias = "awsElasticBlockStore",
        alias = "azureDisk",
        alias = "cinder",
        alias = "fc",
        alias = "flexVolume"
    )]
    #[serde(alias = "gcePersistentDisk", alias = "portworxVolume", alias = "vsphereVolume")]
    iscsi: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaimReference {
    pub(super) namespace: Text,
    pub(super) name: Text,
    /// Empty while the volume is only reserved.
    pub(super) uid: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Csi {
    pub(super) driver: Text,
    pub(super) volume_handle: Text,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Reclaim {
    Delete,
    Recycle,
    /// Also any policy that we do not know.
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) phase: Phase,
    pub(super) message: String,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(super) enum Phase {
    Available,
    Bound,
    Released,
    Failed,
    #[default]
    Pending,
    /// The binder leaves it alone, and it stays protected.
    #[serde(untagged)]
    Other(Text),
}

impl Indexed for Spec {
    fn index_keys<'a>(&'a self, _: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        // Under the empty name while it is free.
        let (namespace, name) = self.claim_ref.as_ref().map_or(("", ""), |it| (&it.namespace, &it.name));
        emit(index::referring(namespace, name));
        self.csi.iter().for_each(|csi| emit(csi.index_key()));
    }
}

impl Csi {
    pub(super) fn index_key(&self) -> IndexKey<'_> {
        index::disk(&self.driver, &self.volume_handle)
    }
}

impl ClaimReference {
    /// The API server does not validate it, so it may name what no claim could be called.
    pub(super) fn is_addressable(&self) -> bool {
        [&self.namespace, &self.name].iter().all(|part| Path::is_segment(part))
    }

    pub(super) fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl Volume {
    pub(super) fn class(&self) -> &str {
        self.annotations.get(CLASS_ANNOTATION).map_or(&*self.spec.storage_class_name, |it| it)
    }

    /// What a claim gets. If the disk has grown and its file system has not, the kubelet must see the difference.
    pub(super) fn usable_capacity(&self) -> Size {
        let earlier = self.annotations.get(PRE_RESIZE_CAPACITY);
        earlier.and_then(|text| Size::parse(text)).unwrap_or_else(|| self.spec.capacity.clone())
    }

    /// Whether it is bound to the claim, or reserved for it.
    pub(super) fn is_for(&self, claim: &VolumeClaim) -> bool {
        self.spec
            .claim_ref
            .as_ref()
            .is_some_and(|it| it.key() == claim.meta.key && (it.uid.is_empty() || it.uid == claim.meta.uid))
    }

    /// Whether one of stock's built-in plug-ins would attach it.
    pub(super) fn is_in_tree(&self) -> bool {
        self.spec.iscsi.is_some()
    }
}

pub(super) fn key(name: &Text) -> Key {
    Key::cluster_scoped(name.clone())
}
