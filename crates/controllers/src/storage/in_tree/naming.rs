//! The disk that an in-tree source stands for. A kubelet works out the same name, and mounts nothing if ours differs.

use regent_runtime::view::Text;

use super::Plugin;
use super::source::{AzureDiskKind, AzureFile, Fc, Iscsi, Source};
use crate::storage::disk::{Csi, Disk, Transport};

/// What a disk's name takes from the volume around its source. An inline volume has only the first two.
#[derive(Clone, Copy, Default)]
pub(in crate::storage) struct Origin<'a> {
    pub(in crate::storage) name: &'a str,
    /// Of the pod, or of the volume's claim.
    pub(in crate::storage) namespace: &'a str,
    /// Joined by `__`.
    pub(in crate::storage) zones: &'a str,
    pub(in crate::storage) resource_group: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(in crate::storage) enum Unattachable {
    #[error("Regent runs no FlexVolume driver; move the volume to a CSI driver")]
    FlexVolume,
    #[error("its volumeID is not of the form aws://ZONE/vol-ID; correct it")]
    EbsUrl,
    #[error("the CSI driver attaches only Azure disks of the kind Managed; convert the disk")]
    AzureBlob,
    #[error("its Secret has no Namespace; set secretNamespace")]
    NoSecretNamespace,
    #[error("the zones in its label are not of one region; correct the label")]
    NoRegion,
}

impl Source {
    pub(in crate::storage) fn disk(&self, origin: Origin<'_>) -> Result<Disk, Unattachable> {
        let of = |plugin: Plugin, volume_handle: Text| {
            Disk::Csi(Csi { driver: plugin.driver().into(), volume_handle })
        };
        Ok(match self {
            Self::AwsEbs(it) => of(Plugin::AwsEbs, ebs_id(&it.id).ok_or(Unattachable::EbsUrl)?.into()),
            Self::AzureDisk(it) if it.kind == AzureDiskKind::Blob => return Err(Unattachable::AzureBlob),
            Self::AzureDisk(it) => of(Plugin::AzureDisk, it.uri.clone()),
            Self::AzureFile(it) => of(Plugin::AzureFile, share_handle(it, origin)?.into()),
            Self::Cinder(it) => of(Plugin::Cinder, it.id.clone()),
            Self::GcePd(it) => {
                let location = gce_location(origin.zones).ok_or(Unattachable::NoRegion)?;
                of(Plugin::GcePd, format!("projects/UNSPECIFIED/{location}/disks/{}", it.id).into())
            }
            Self::Portworx(it) => of(Plugin::Portworx, it.id.clone()),
            Self::Vsphere(it) => of(Plugin::Vsphere, it.id.clone()),
            Self::Iscsi(Iscsi { target_portal, iqn, lun }) => {
                Disk::Lun(Transport::Iscsi, format!("{target_portal}:{iqn}:{lun}").into())
            }
            Self::Fc(Fc { targets, lun: Some(lun), .. }) if !targets.is_empty() => {
                Disk::Lun(Transport::Fc, format!("[{}]:{lun}", targets.join(" ")).into())
            }
            Self::Fc(it) => Disk::Lun(Transport::Fc, format!("[{}]", it.wwids.join(" ")).into()),
            Self::FlexVolume => return Err(Unattachable::FlexVolume),
        })
    }
}

fn ebs_id(id: &str) -> Option<&str> {
    let Some(url) = id.strip_prefix("aws://") else { return Some(id) };
    let (_zone, path) = url.split(['?', '#']).next()?.split_once('/')?;
    Some(path.trim_matches('/')).filter(|id| id.starts_with("vol-") && !id.contains(['/', '%']))
}

fn share_handle(share: &AzureFile, origin: Origin<'_>) -> Result<String, Unattachable> {
    let namespace = share.secret_namespace.as_deref().unwrap_or(origin.namespace);
    if namespace.is_empty() {
        return Err(Unattachable::NoSecretNamespace);
    }
    // The in-tree provisioner named the Secret after the storage account.
    let account =
        || Some(share.secret_name.split_once("azure-storage-account-")?.1.rsplit_once("-secret")?.0);
    let account = account().filter(|it| !it.is_empty()).unwrap_or(&share.secret_name);
    Ok([origin.resource_group, account, &share.share_name, origin.name, namespace].join("#"))
}

/// A disk in several zones is a regional one.
fn gce_location(zones: &str) -> Option<String> {
    fn region(zone: &str) -> Option<&str> {
        Some(zone.rsplit_once('-')?.0).filter(|region| region.matches('-').count() == 1)
    }
    match zones.split_once("__") {
        None if zones.is_empty() => Some("zones/UNSPECIFIED".into()),
        None => Some(format!("zones/{zones}")),
        Some((first, others)) => {
            let name = region(first)?;
            others.split("__").all(|zone| region(zone) == Some(name)).then(|| format!("regions/{name}"))
        }
    }
}
