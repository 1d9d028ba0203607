//! What is attached to a node, and the names by which a kubelet expects it.

use std::fmt;

use regent_runtime::view::{IndexKey, Text};
use serde::Deserialize;

use crate::index;

const CSI: &str = "kubernetes.io/csi";

/// It prints as its unique volume name, which a node's status has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Disk {
    Csi(Csi),
    /// A kubelet connects to it by itself once its node lists it. It has no VolumeAttachment.
    Lun(Transport, Text),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Csi {
    pub(super) driver: Text,
    pub(super) volume_handle: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Transport {
    Iscsi,
    Fc,
}

impl Transport {
    fn plugin_name(self) -> &'static str {
        match self {
            Self::Iscsi => "kubernetes.io/iscsi",
            Self::Fc => "kubernetes.io/fc",
        }
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csi(Csi { driver, volume_handle }) => write!(f, "{CSI}/{driver}^{volume_handle}"),
            Self::Lun(transport, address) => write!(f, "{}/{address}", transport.plugin_name()),
        }
    }
}

impl Disk {
    pub(super) fn parse(name: &str) -> Option<Self> {
        let after = |plugin| name.strip_prefix(plugin)?.strip_prefix('/');
        if let Some((driver, handle)) = after(CSI).and_then(|rest| rest.split_once('^')) {
            return Some(Self::Csi(Csi { driver: driver.into(), volume_handle: handle.into() }));
        }
        [Transport::Iscsi, Transport::Fc]
            .into_iter()
            .find_map(|transport| Some(Self::Lun(transport, after(transport.plugin_name())?.into())))
    }

    pub(super) fn csi(&self) -> Option<&Csi> {
        match self {
            Self::Csi(csi) => Some(csi),
            Self::Lun(..) => None,
        }
    }

    pub(crate) fn index_key(&self) -> IndexKey<'_> {
        match self {
            Self::Csi(csi) => csi.index_key(),
            Self::Lun(transport, address) => index::disk(transport.plugin_name(), address),
        }
    }

    /// As stock's metrics have it.
    pub(super) fn plugin_name(&self) -> String {
        match self {
            Self::Csi(csi) => csi_plugin_name(&csi.driver),
            Self::Lun(transport, _) => transport.plugin_name().into(),
        }
    }

    pub(super) fn attachment_name(&self, node: &str) -> Option<String> {
        let Csi { driver, volume_handle } = self.csi()?;
        let digest =
            ring::digest::digest(&ring::digest::SHA256, format!("{volume_handle}{driver}{node}").as_bytes());
        Some(digest.as_ref().iter().fold("csi-".into(), |name, byte| format!("{name}{byte:02x}")))
    }
}

impl Csi {
    pub(super) fn index_key(&self) -> IndexKey<'_> {
        index::disk(&self.driver, &self.volume_handle)
    }
}

pub(super) fn csi_plugin_name(driver: &str) -> String {
    format!("{CSI}:{driver}")
}

/// Whether [`Disk::attachment_name`] could have made it.
pub(super) fn is_attachment_name(name: &str) -> bool {
    name.strip_prefix("csi-").is_some_and(|it| it.len() == 64 && it.bytes().all(|it| it.is_ascii_hexdigit()))
}
