//! An in-tree volume that a pod names without a claim.

use regent_runtime::view::Text;
use serde_json::{Value, json};

use super::{InTree, Origin, Plugin, Source, Unattachable};
use crate::storage::disk::Disk;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct InlineVolume {
    pub(in crate::storage) name: Text,
    pub(in crate::storage) disk: Result<Disk, Unattachable>,
    source: Box<Source>,
}

impl InlineVolume {
    pub(crate) fn new(name: &str, namespace: &str, source: &InTree) -> Option<Self> {
        let source = source.0.clone()?;
        Some(Self {
            name: name.into(),
            disk: source.disk(Origin { name, namespace, ..Origin::default() }),
            source,
        })
    }

    pub(crate) fn disk(&self) -> Option<&Disk> {
        self.disk.as_ref().ok()
    }

    pub(in crate::storage) fn plugin(&self) -> Option<Plugin> {
        self.source.plugin()
    }

    /// Whether several nodes may have it at once. Nothing says so of a LUN, and stock allows it.
    pub(in crate::storage) fn is_shareable(&self) -> bool {
        self.plugin().is_none() || self.access_mode().ends_with("Many")
    }

    fn access_mode(&self) -> &'static str {
        match &*self.source {
            Source::AzureFile(_) => "ReadWriteMany",
            Source::GcePd(it) | Source::Portworx(it) if it.read_only => "ReadOnlyMany",
            _ => "ReadWriteOnce",
        }
    }

    /// A VolumeAttachment's `inlineVolumeSpec`, which the driver gets in place of a PersistentVolume.
    pub(in crate::storage) fn spec(&self, namespace: &str) -> Option<Value> {
        let disk = self.disk()?.csi()?;
        let mut csi = match &*self.source {
            Source::AwsEbs(it) => {
                let attributes = json!({"partition": it.partition.to_string()});
                json!({"fsType": it.fs_type, "readOnly": it.read_only, "volumeAttributes": attributes})
            }
            Source::GcePd(it) => {
                let partition = if it.partition == 0 { String::new() } else { it.partition.to_string() };
                json!({"fsType": it.fs_type, "readOnly": it.read_only, "volumeAttributes": {"partition": partition}})
            }
            Source::AzureDisk(it) => {
                let attributes =
                    json!({"kind": "Managed", "cachingmode": it.caching_mode, "fstype": it.fs_type});
                json!({"fsType": it.fs_type, "readOnly": it.read_only, "volumeAttributes": attributes})
            }
            Source::AzureFile(it) => json!({
                "readOnly": it.read_only,
                "volumeAttributes": {"sharename": it.share_name},
                "nodeStageSecretRef": {"name": it.secret_name, "namespace": namespace},
            }),
            Source::Cinder(it) => json!({"fsType": it.fs_type, "readOnly": it.read_only}),
            Source::Vsphere(it) if !it.storage_policy_name.is_empty() => {
                json!({"fsType": it.fs_type, "volumeAttributes": {"storagepolicyname": it.storage_policy_name}})
            }
            Source::Portworx(it) | Source::Vsphere(it) => json!({"fsType": it.fs_type}),
            Source::Iscsi(_) | Source::Fc(_) | Source::FlexVolume => return None,
        };
        (csi["driver"], csi["volumeHandle"]) = (json!(disk.driver), json!(disk.volume_handle));
        Some(json!({"csi": csi, "accessModes": [self.access_mode()], "volumeMode": "Filesystem"}))
    }
}
