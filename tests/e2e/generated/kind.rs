//! Every kind that a controller reads or writes, but for Events.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Namespaced,
    Cluster,
}

macro_rules! kinds {
    ($($version:literal: $($kind:ident $resource:literal $scope:ident),+;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Kind { $($($kind),+),+ }

        impl Kind {
            pub const ALL: &[Self] = &[$($(Self::$kind),+),+];

            pub fn name(self) -> &'static str {
                match self { $($(Self::$kind => stringify!($kind)),+),+ }
            }

            pub fn api_version(self) -> &'static str {
                match self { $($(Self::$kind => $version),+),+ }
            }

            pub fn resource(self) -> &'static str {
                match self { $($(Self::$kind => $resource),+),+ }
            }

            pub fn scope(self) -> Scope {
                match self { $($(Self::$kind => Scope::$scope),+),+ }
            }
        }
    };
}

kinds! {
    "v1": ConfigMap "configmaps" Namespaced, Endpoints "endpoints" Namespaced, LimitRange "limitranges" Namespaced,
        Namespace "namespaces" Cluster, Node "nodes" Cluster, PersistentVolume "persistentvolumes" Cluster,
        PersistentVolumeClaim "persistentvolumeclaims" Namespaced, Pod "pods" Namespaced,
        ReplicationController "replicationcontrollers" Namespaced, ResourceQuota "resourcequotas" Namespaced,
        Secret "secrets" Namespaced, Service "services" Namespaced, ServiceAccount "serviceaccounts" Namespaced;
    "admissionregistration.k8s.io/v1": ValidatingAdmissionPolicy "validatingadmissionpolicies" Cluster;
    "apps/v1": ControllerRevision "controllerrevisions" Namespaced, DaemonSet "daemonsets" Namespaced,
        Deployment "deployments" Namespaced, ReplicaSet "replicasets" Namespaced, StatefulSet "statefulsets" Namespaced;
    "autoscaling/v2": HorizontalPodAutoscaler "horizontalpodautoscalers" Namespaced;
    "batch/v1": CronJob "cronjobs" Namespaced, Job "jobs" Namespaced;
    "certificates.k8s.io/v1": CertificateSigningRequest "certificatesigningrequests" Cluster;
    "coordination.k8s.io/v1": Lease "leases" Namespaced;
    "discovery.k8s.io/v1": EndpointSlice "endpointslices" Namespaced;
    "networking.k8s.io/v1": IPAddress "ipaddresses" Cluster, ServiceCIDR "servicecidrs" Cluster;
    "policy/v1": PodDisruptionBudget "poddisruptionbudgets" Namespaced;
    "rbac.authorization.k8s.io/v1": ClusterRole "clusterroles" Cluster;
    "resource.k8s.io/v1": ResourceClaim "resourceclaims" Namespaced,
        ResourceClaimTemplate "resourceclaimtemplates" Namespaced, ResourceSlice "resourceslices" Cluster;
    "resource.k8s.io/v1alpha3": DeviceTaintRule "devicetaintrules" Cluster;
    "storage.k8s.io/v1": CSIDriver "csidrivers" Cluster, CSINode "csinodes" Cluster, StorageClass "storageclasses" Cluster,
        VolumeAttachment "volumeattachments" Cluster, VolumeAttributesClass "volumeattributesclasses" Cluster;
    "test.example.com/v1": Widget "widgets" Namespaced;
}

impl Kind {
    pub fn served() -> impl Iterator<Item = &'static Self> {
        Self::ALL.iter().filter(|kind| **kind != Self::DeviceTaintRule || super::stage::gates().is_some())
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    pub fn of(object: &Value) -> Self {
        object["kind"]
            .as_str()
            .and_then(Self::named)
            .unwrap_or_else(|| panic!("{object} is of no known kind"))
    }

    /// Such as `/apis/apps/v1`.
    pub fn group_path(self) -> String {
        let version = self.api_version();
        format!("/{}/{version}", if version == "v1" { "api" } else { "apis" })
    }

    pub fn collection(self, namespace: Option<&str>) -> String {
        let within =
            namespace.filter(|_| self.scope() == Scope::Namespaced).map(|it| format!("/namespaces/{it}"));
        format!("{}{}/{}", self.group_path(), within.unwrap_or_default(), self.resource())
    }

    /// The start of a manifest.
    pub fn object(self, name: &str) -> Value {
        json!({"apiVersion": self.api_version(), "kind": self, "metadata": {"name": name}})
    }

    /// As an owner reference has it.
    pub fn reference(self, name: &str) -> Value {
        json!({"apiVersion": self.api_version(), "kind": self, "name": name, "uid": self.uid(name)})
    }

    /// What stands for the object's UID in a script.
    pub fn uid(self, name: &str) -> String {
        format!("uid:{}/{name}", self.name())
    }
}
