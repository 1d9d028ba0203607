//! A VolumeAttachment and a CSIDriver, and the names that a kubelet expects.

use regent_runtime::view::{IndexKey, Meta, Text};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::index;
use crate::object::{Indexed, Object};
use crate::storage::volume::Csi;

const PREFIX: &str = "kubernetes.io/csi/";

pub(super) type Attachment = Object<Spec, Status>;
pub(super) type Driver = Object<DriverSpec, IgnoredAny>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) attacher: Text,
    pub(super) node_name: Text,
    pub(super) source: Source,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Source {
    pub(super) persistent_volume_name: Text,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) attached: bool,
    pub(super) attach_error: Option<Complaint>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Complaint {
    pub(super) message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DriverSpec {
    pub(super) attach_required: Option<bool>,
}

impl Indexed for DriverSpec {}

impl Indexed for Spec {
    fn index_keys<'a>(&'a self, _: &'a Meta, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(index::referring("", &self.source.persistent_volume_name));
        emit(IndexKey::OnNode(&self.node_name));
    }
}

/// As in a node's status.
impl std::fmt::Display for Csi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{PREFIX}{}^{}", self.driver, self.volume_handle)
    }
}

impl Csi {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let (driver, handle) = name.strip_prefix(PREFIX)?.split_once('^')?;
        Some(Self { driver: driver.into(), volume_handle: handle.into() })
    }

    pub(super) fn attachment_name(&self, node: &str) -> String {
        let digest = ring::digest::digest(
            &ring::digest::SHA256,
            format!("{}{}{node}", self.volume_handle, self.driver).as_bytes(),
        );
        digest.as_ref().iter().fold("csi-".into(), |name, byte| format!("{name}{byte:02x}"))
    }
}
