//! A PersistentVolume.

use std::collections::BTreeMap;

use jiff::Timestamp;
use regent_runtime::Key;
use regent_runtime::api::Path;
use regent_runtime::view::{IndexKey, Meta, Text, parse_time};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::disk::{Csi, Disk};
use super::in_tree::{InTree, Origin, Plugin, Source, Unattachable};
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
    pub(super) host_path: Option<HostPath>,
    pub(super) nfs: Option<Nfs>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub(super) reclaim: Reclaim,
    pub(super) volume_attributes_class_name: Text,
    pub(super) volume_mode: VolumeMode,
    storage_class_name: Text,
    #[serde(flatten)]
    in_tree: InTree,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaimReference {
    pub(super) namespace: Text,
    pub(super) name: Text,
    /// Empty while the volume is only reserved.
    pub(super) uid: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct HostPath {
    pub(super) path: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Nfs {
    pub(super) server: Text,
    pub(super) path: Text,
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
    }
}

impl Status {
    pub(super) fn last_transition(&self) -> Option<Timestamp> {
        parse_time(self.other.get("lastPhaseTransitionTime")?.as_str()?)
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

    pub(super) fn in_tree(&self) -> Option<&Source> {
        self.spec.in_tree.0.as_deref()
    }

    /// If a CSI driver has taken its source over.
    pub(super) fn plugin(&self) -> Option<Plugin> {
        self.in_tree()?.plugin()
    }

    /// `None` if its source is never attached.
    pub(super) fn attachable(&self) -> Option<Result<Disk, Unattachable>> {
        let Some(source) = self.in_tree() else { return self.spec.csi.clone().map(Disk::Csi).map(Ok) };
        let zones = ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"];
        let mut zones = zones.into_iter().filter_map(|label| self.meta.labels.get(label));
        Some(source.disk(Origin {
            name: &self.meta.key.name,
            namespace: self.spec.claim_ref.as_ref().map_or("", |it| &it.namespace),
            zones: zones.find(|it| !it.is_empty()).unwrap_or_default(),
            resource_group:
                self.annotations.get("kubernetes.io/azure-file-resource-group").map_or("", |it| it),
        }))
    }

    pub(super) fn disk(&self) -> Option<Disk> {
        self.attachable()?.ok()
    }

    /// Whether several nodes may have it at once.
    pub(super) fn is_shareable(&self) -> bool {
        let mut modes = self.spec.access_modes.iter();
        match self.plugin() {
            // The in-tree plug-in accepted any mode, but a disk that can be written is on one node only.
            Some(Plugin::GcePd) => modes.all(|mode| &**mode == "ReadOnlyMany"),
            _ => modes.any(|mode| mode.ends_with("Many")),
        }
    }
}

pub(super) fn key(name: &Text) -> Key {
    Key::cluster_scoped(name.clone())
}
