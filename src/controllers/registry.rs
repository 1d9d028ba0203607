//! Every controller that kube-controller-manager 1.34 knows, and what we have for it.

use super::setup::{Setup, SetupError};
use super::{apps, auth, autoscaling, batch, core, policy};
use crate::reconcile::Settings;

pub(super) struct Row {
    pub(super) name: &'static str,
    /// The name that it had before 1.28.
    pub(super) alias: Option<&'static str>,
    /// Whether `*` selects it. Not so for those that stock leaves off, or starts only with a cloud provider
    /// or a feature gate.
    pub(super) by_default: bool,
    pub(super) install: Option<Install>,
    /// The ServiceAccount that stock's role for it is bound to. Without one it acts as the manager.
    pub(super) account: Option<&'static str>,
}

pub(super) type Install = fn(&mut Setup<'_>, Settings) -> Result<(), SetupError>;

const fn row(name: &'static str, alias: &'static str) -> Row {
    Row {
        name,
        alias: if alias.is_empty() { None } else { Some(alias) },
        by_default: true,
        install: None,
        account: None,
    }
}

impl Row {
    const fn built(self, install: Install) -> Self {
        Self { install: Some(install), ..self }
    }

    const fn acting_as(self, account: &'static str) -> Self {
        Self { account: Some(account), ..self }
    }

    const fn on_request(self) -> Self {
        Self { by_default: false, ..self }
    }
}

/// The accounts of the controllers that we have.
pub(crate) fn service_accounts() -> Vec<&'static str> {
    ROWS.iter().filter_map(|row| row.account).collect()
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("bootstrap-signer-controller", "bootstrapsigner").on_request(),
    row("certificatesigningrequest-approving-controller", "csrapproving"),
    row("certificatesigningrequest-cleaner-controller", "csrcleaner"),
    row("certificatesigningrequest-signing-controller", "csrsigning"),
    row("cloud-node-lifecycle-controller", "cloud-node-lifecycle").on_request(),
    row("clusterrole-aggregation-controller", "clusterrole-aggregation"),
    row("cronjob-controller", "cronjob")
        .built(batch::cronjob::install).acting_as("cronjob-controller"),
    row("daemonset-controller", "daemonset")
        .built(apps::daemonset::install).acting_as("daemon-set-controller"),
    row("deployment-controller", "deployment")
        .built(apps::deployment::install).acting_as("deployment-controller"),
    row("device-taint-eviction-controller", "").on_request(),
    row("disruption-controller", "disruption")
        .built(policy::disruption::install).acting_as("disruption-controller"),
    row("endpoints-controller", "endpoint"),
    row("endpointslice-controller", "endpointslice"),
    row("endpointslice-mirroring-controller", "endpointslicemirroring"),
    row("ephemeral-volume-controller", "ephemeral-volume"),
    row("garbage-collector-controller", "garbagecollector")
        .built(core::garbage::install).acting_as("generic-garbage-collector"),
    row("horizontal-pod-autoscaler-controller", "horizontalpodautoscaling")
        .built(autoscaling::install).acting_as("horizontal-pod-autoscaler"),
    row("job-controller", "job")
        .built(batch::job::install).acting_as("job-controller"),
    row("kube-apiserver-serving-clustertrustbundle-publisher-controller", "").on_request(),
    row("legacy-serviceaccount-token-cleaner-controller", "legacy-service-account-token-cleaner"),
    row("namespace-controller", "namespace")
        .built(core::namespace::install).acting_as("namespace-controller"),
    row("node-ipam-controller", "nodeipam"),
    row("node-lifecycle-controller", "nodelifecycle"),
    row("node-route-controller", "route").on_request(),
    row("persistentvolume-attach-detach-controller", "attachdetach"),
    row("persistentvolume-binder-controller", "persistentvolume-binder"),
    row("persistentvolume-expander-controller", "persistentvolume-expander"),
    row("persistentvolume-protection-controller", "pv-protection"),
    row("persistentvolumeclaim-protection-controller", "pvc-protection"),
    row("pod-garbage-collector-controller", "podgc")
        .built(core::pod_garbage::install).acting_as("pod-garbage-collector"),
    row("podcertificaterequest-cleaner-controller", "").on_request(),
    row("replicaset-controller", "replicaset")
        .built(apps::replicaset::install).acting_as("replicaset-controller"),
    row("replicationcontroller-controller", "replicationcontroller")
        .built(apps::replicaset::install_legacy).acting_as("replication-controller"),
    row("resourceclaim-controller", "resource-claim-controller"),
    row("resourcequota-controller", "resourcequota"),
    row("root-ca-certificate-publisher-controller", "root-ca-cert-publisher")
        .built(auth::root_ca::install).acting_as("root-ca-cert-publisher"),
    row("selinux-warning-controller", "").on_request(),
    row("service-cidr-controller", ""),
    row("service-lb-controller", "service").on_request(),
    row("serviceaccount-controller", "serviceaccount")
        .built(auth::account::install).acting_as("service-account-controller"),
    row("serviceaccount-token-controller", "serviceaccount-token")
        .built(auth::token::install),
    row("statefulset-controller", "statefulset")
        .built(apps::statefulset::install).acting_as("statefulset-controller"),
    row("storage-version-migrator-controller", "").on_request(),
    row("storageversion-garbage-collector-controller", "storage-version-gc").on_request(),
    row("taint-eviction-controller", ""),
    row("token-cleaner-controller", "tokencleaner").on_request(),
    row("ttl-after-finished-controller", "ttl-after-finished")
        .built(batch::ttl::install).acting_as("ttl-after-finished-controller"),
    row("ttl-controller", "ttl"),
    row("validatingadmissionpolicy-status-controller", ""),
    row("volumeattributesclass-protection-controller", ""),
];
