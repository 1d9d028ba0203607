//! The in-tree plug-ins whose work has moved to CSI drivers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::storage) enum Plugin {
    AwsEbs,
    AzureDisk,
    AzureFile,
    Cinder,
    GcePd,
    Portworx,
    Vsphere,
}

impl Plugin {
    const ALL: [Self; 7] = [
        Self::AwsEbs,
        Self::AzureDisk,
        Self::AzureFile,
        Self::Cinder,
        Self::GcePd,
        Self::Portworx,
        Self::Vsphere,
    ];

    /// By the name that a StorageClass or a CSINode has for it.
    pub(in crate::storage) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|plugin| plugin.names().0 == name)
    }

    pub(in crate::storage) fn driver(self) -> &'static str {
        self.names().1
    }

    /// Whether a pod's inline volume can stand for a disk of this driver.
    pub(in crate::storage) fn has_moved_to(driver: &str) -> bool {
        Self::ALL.iter().any(|plugin| plugin.driver() == driver)
    }

    /// Whether a kubelet may still have the plug-in, and says in its CSINode if it uses the driver instead.
    pub(in crate::storage) fn is_kubelets_choice(self) -> bool {
        self == Self::Portworx
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::AwsEbs => ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
            Self::AzureDisk => ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
            Self::AzureFile => ("kubernetes.io/azure-file", "file.csi.azure.com"),
            Self::Cinder => ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
            Self::GcePd => ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
            Self::Portworx => ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
            Self::Vsphere => ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
        }
    }
}
