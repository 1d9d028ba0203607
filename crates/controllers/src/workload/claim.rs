//! A PersistentVolumeClaim.

use std::collections::BTreeMap;

use regent_runtime::view::{IndexKey, Meta, Text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::pod::{Mount, Pod};
use super::quantity::Sum;
use super::selector::Selector;
use crate::index;
use crate::object::{Indexed, Object};

/// From before a class had a field. It wins over that.
pub(crate) const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

pub(crate) type VolumeClaim = Object<Spec, Status, BTreeMap<String, String>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub(crate) access_modes: Vec<Text>,
    pub(crate) storage_class_name: Option<Text>,
    pub(crate) volume_attributes_class_name: Text,
    pub(crate) volume_mode: VolumeMode,
    pub(crate) volume_name: Text,
    pub(crate) selector: Option<Selector>,
    resources: Resources,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum VolumeMode {
    #[default]
    Filesystem,
    Block,
    #[serde(untagged)]
    Other(Text),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Size,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub(crate) struct Size {
    #[serde(skip_serializing_if = "Option::is_none")]
    storage: Option<Text>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) phase: Phase,
    pub(crate) access_modes: Vec<Text>,
    pub(crate) capacity: Size,
    pub(crate) current_volume_attributes_class_name: Option<Text>,
    #[serde(flatten)]
    other: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Phase {
    Bound,
    Lost,
    #[default]
    Pending,
    /// The binder leaves it alone, and its volume stays attached.
    #[serde(untagged)]
    Other(Text),
}

impl Indexed for Spec {
    fn index_keys<'a>(&'a self, _: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        // Under the empty name while it has no volume.
        emit(index::referring("", &self.volume_name));
    }
}

impl Size {
    /// `None` if it is no quantity.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let sum = Sum::parse(text)?;
        // As the server will spell it.
        let text = if sum.is_binary { sum.millis.in_binary_units() } else { sum.millis.to_string() };
        Some(Self { storage: Some(text.into()), ..Self::default() })
    }

    pub(crate) fn bytes(&self) -> Sum {
        self.storage.as_deref().and_then(Sum::parse).unwrap_or_default()
    }
}

impl VolumeClaim {
    pub(crate) fn class(&self) -> &str {
        self.annotations
            .get(CLASS_ANNOTATION)
            .map(|it| &**it)
            .or(self.spec.storage_class_name.as_deref())
            .unwrap_or_default()
    }

    pub(crate) fn requested(&self) -> Sum {
        self.spec.resources.requests.bytes()
    }

    fn reported(&self, field: &str, part: &str) -> Option<&str> {
        self.status.other.get(field)?[part].as_str()
    }

    pub(crate) fn allocated(&self) -> Sum {
        self.reported("allocatedResources", "storage").and_then(Sum::parse).unwrap_or_default()
    }

    /// The VolumeAttributesClasses that it has, asks for, or is changing to.
    pub(crate) fn attribute_classes(&self) -> Vec<&str> {
        let target = self.reported("modifyVolumeStatus", "targetVolumeAttributesClassName");
        let all = [
            Some(&*self.spec.volume_attributes_class_name),
            self.status.current_volume_attributes_class_name.as_deref(),
            target,
        ];
        all.into_iter().flatten().filter(|name| !name.is_empty()).collect()
    }

    /// The claim of an ephemeral volume has a predictable name, so anyone's may have taken it.
    pub(crate) fn is_mounted_by(&self, pod: &Pod) -> bool {
        let is_own = || self.meta.controller().is_some_and(|owner| owner.uid == pod.meta.uid);
        pod.rare()
            .mounts
            .iter()
            .any(|Mount { claim, is_ephemeral }| *claim == self.meta.key.name && (!is_ephemeral || is_own()))
    }
}
