//! The in-tree sources that may need attaching. A pod and a PersistentVolume spell them alike.

use regent_runtime::view::Text;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Plugin;

/// To be flattened into a pod's volume or a PersistentVolume's spec.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct InTree(pub(in crate::storage) Option<Box<Source>>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Source {
    AwsEbs(BlockDevice),
    AzureDisk(AzureDisk),
    AzureFile(AzureFile),
    Cinder(BlockDevice),
    GcePd(BlockDevice),
    Portworx(BlockDevice),
    Vsphere(BlockDevice),
    Iscsi(Iscsi),
    Fc(Fc),
    FlexVolume,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::storage) struct BlockDevice {
    #[serde(rename = "volumeID", alias = "pdName", alias = "volumePath")]
    pub(super) id: Text,
    pub(super) fs_type: Text,
    pub(super) partition: i32,
    pub(super) read_only: bool,
    pub(super) storage_policy_name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::storage) struct AzureDisk {
    #[serde(rename = "diskURI")]
    pub(super) uri: Text,
    pub(super) kind: AzureDiskKind,
    pub(super) caching_mode: Text,
    pub(super) fs_type: Text,
    pub(super) read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum AzureDiskKind {
    #[default]
    Managed,
    /// `Shared` or `Dedicated`.
    #[serde(other)]
    Blob,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::storage) struct AzureFile {
    pub(super) secret_name: Text,
    pub(super) secret_namespace: Option<Text>,
    pub(super) share_name: Text,
    pub(super) read_only: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::storage) struct Iscsi {
    pub(super) target_portal: Text,
    pub(super) iqn: Text,
    pub(super) lun: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(in crate::storage) struct Fc {
    #[serde(rename = "targetWWNs")]
    pub(super) targets: Vec<String>,
    pub(super) lun: Option<i32>,
    pub(super) wwids: Vec<String>,
}

/// Not an enum, since serde would read a flattened one that does not fit as absent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    aws_elastic_block_store: Option<BlockDevice>,
    azure_disk: Option<AzureDisk>,
    azure_file: Option<AzureFile>,
    cinder: Option<BlockDevice>,
    gce_persistent_disk: Option<BlockDevice>,
    portworx_volume: Option<BlockDevice>,
    vsphere_volume: Option<BlockDevice>,
    iscsi: Option<Iscsi>,
    fc: Option<Fc>,
    flex_volume: Option<IgnoredAny>,
}

impl From<Wire> for InTree {
    fn from(wire: Wire) -> Self {
        let sources = [
            wire.aws_elastic_block_store.map(Source::AwsEbs),
            wire.azure_disk.map(Source::AzureDisk),
            wire.azure_file.map(Source::AzureFile),
            wire.cinder.map(Source::Cinder),
            wire.gce_persistent_disk.map(Source::GcePd),
            wire.portworx_volume.map(Source::Portworx),
            wire.vsphere_volume.map(Source::Vsphere),
            wire.iscsi.map(Source::Iscsi),
            wire.fc.map(Source::Fc),
            wire.flex_volume.map(|_| Source::FlexVolume),
        ];
        Self(sources.into_iter().flatten().next().map(Box::new))
    }
}

impl Source {
    /// If a CSI driver has taken it over.
    pub(in crate::storage) fn plugin(&self) -> Option<Plugin> {
        match self {
            Self::AwsEbs(_) => Some(Plugin::AwsEbs),
            Self::AzureDisk(_) => Some(Plugin::AzureDisk),
            Self::AzureFile(_) => Some(Plugin::AzureFile),
            Self::Cinder(_) => Some(Plugin::Cinder),
            Self::GcePd(_) => Some(Plugin::GcePd),
            Self::Portworx(_) => Some(Plugin::Portworx),
            Self::Vsphere(_) => Some(Plugin::Vsphere),
            Self::Iscsi(_) | Self::Fc(_) | Self::FlexVolume => None,
        }
    }
}
