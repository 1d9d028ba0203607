//! Every controller that kube-controller-manager 1.34 knows, and what we have for it.

use std::collections::BTreeSet;

use super::setup::{Setup, SetupError};
use super::{apps, auth, autoscaling, batch, core, devices, network, node, policy, storage};
use crate::reconcile::Settings;

pub(super) struct Row {
    pub(super) name: &'static str,
    /// The name that it had before 1.28.
    pub(super) alias: Option<&'static str>,
    /// Whether `*` selects it. Not so for those that stock leaves off, or starts only with a cloud provider
    /// or a feature gate.
    pub(super) by_default: bool,
    /// Or why we have none.
    pub(super) install: Result<Install, &'static str>,
    /// The ServiceAccount that stock's role for it is bound to. Without one it acts as the manager.
    pub(super) account: Option<&'static str>,
}

pub(super) type Install = fn(&mut Setup<'_>, Settings) -> Result<(), SetupError>;

const fn row(name: &'static str, alias: &'static str) -> Row {
    Row {
        name,
        alias: if alias.is_empty() { None } else { Some(alias) },
        by_default: true,
        install: Err(""),
        account: None,
    }
}

impl Row {
    const fn built(self, install: Install) -> Self {
        Self { install: Ok(install), ..self }
    }

    const fn acting_as(self, account: &'static str) -> Self {
        Self { account: Some(account), ..self }
    }

    const fn absent(self, why: &'static str) -> Self {
        Self { install: Err(why), ..self.on_request() }
    }

    const fn on_request(self) -> Self {
        Self { by_default: false, ..self }
    }
}

/// The accounts of the controllers that we have.
pub(crate) fn service_accounts() -> Vec<&'static str> {
    BTreeSet::from_iter(ROWS.iter().filter_map(|row| row.account)).into_iter().collect()
}

const CLOUD: &str = "it needs a cloud provider, and a cloud-controller-manager does that work";
const GATED: &str = "it serves a feature gate that is off by default";
const OPTIONAL: &str =
    "it is off by default, and only reports; run it in a kube-controller-manager of its own";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("bootstrap-signer-controller", "bootstrapsigner").on_request()
        .built(auth::bootstrap::install_signer).acting_as("bootstrap-signer"),
    row("certificatesigningrequest-approving-controller", "csrapproving")
        .built(auth::certificates::approving::install).acting_as("certificate-controller"),
    row("certificatesigningrequest-cleaner-controller", "csrcleaner")
        .built(auth::certificates::cleaner::install).acting_as("certificate-controller"),
    row("certificatesigningrequest-signing-controller", "csrsigning")
        .built(auth::certificates::signing::install).acting_as("certificate-controller"),
    row("cloud-node-lifecycle-controller", "cloud-node-lifecycle").absent(CLOUD),
    row("clusterrole-aggregation-controller", "clusterrole-aggregation")
        .built(auth::aggregation::install).acting_as("clusterrole-aggregation-controller"),
    row("cronjob-controller", "cronjob")
        .built(batch::cronjob::install).acting_as("cronjob-controller"),
    row("daemonset-controller", "daemonset")
        .built(apps::daemonset::install).acting_as("daemon-set-controller"),
    row("deployment-controller", "deployment")
        .built(apps::deployment::install).acting_as("deployment-controller"),
    row("device-taint-eviction-controller", "").absent(GATED),
    row("disruption-controller", "disruption")
        .built(policy::disruption::install).acting_as("disruption-controller"),
    row("endpoints-controller", "endpoint")
        .built(network::endpoints::install).acting_as("endpoint-controller"),
    row("endpointslice-controller", "endpointslice")
        .built(network::slices::install).acting_as("endpointslice-controller"),
    row("endpointslice-mirroring-controller", "endpointslicemirroring")
        .built(network::slices::mirroring::install).acting_as("endpointslicemirroring-controller"),
    row("ephemeral-volume-controller", "ephemeral-volume")
        .built(storage::ephemeral::install).acting_as("ephemeral-volume-controller"),
    row("garbage-collector-controller", "garbagecollector")
        .built(core::garbage::install).acting_as("generic-garbage-collector"),
    row("horizontal-pod-autoscaler-controller", "horizontalpodautoscaling")
        .built(autoscaling::install).acting_as("horizontal-pod-autoscaler"),
    row("job-controller", "job")
        .built(batch::job::install).acting_as("job-controller"),
    row("kube-apiserver-serving-clustertrustbundle-publisher-controller", "").absent(GATED),
    row("legacy-serviceaccount-token-cleaner-controller", "legacy-service-account-token-cleaner")
        .built(auth::legacy::install).acting_as("legacy-service-account-token-cleaner"),
    row("namespace-controller", "namespace")
        .built(core::namespace::install).acting_as("namespace-controller"),
    row("node-ipam-controller", "nodeipam")
        .built(node::ipam::install).acting_as("node-controller"),
    row("node-lifecycle-controller", "nodelifecycle")
        .built(node::lifecycle::install).acting_as("node-controller"),
    row("node-route-controller", "route").absent(CLOUD),
    row("persistentvolume-attach-detach-controller", "attachdetach")
        .built(storage::attachment::install).acting_as("attachdetach-controller"),
    row("persistentvolume-binder-controller", "persistentvolume-binder")
        .built(storage::binder::install).acting_as("persistent-volume-binder"),
    row("persistentvolume-expander-controller", "persistentvolume-expander")
        .built(storage::expander::install).acting_as("expand-controller"),
    row("persistentvolume-protection-controller", "pv-protection")
        .built(storage::protection::install_for_volumes).acting_as("pv-protection-controller"),
    row("persistentvolumeclaim-protection-controller", "pvc-protection")
        .built(storage::protection::install_for_claims).acting_as("pvc-protection-controller"),
    row("pod-garbage-collector-controller", "podgc")
        .built(core::pod_garbage::install).acting_as("pod-garbage-collector"),
    row("podcertificaterequest-cleaner-controller", "").absent(GATED),
    row("replicaset-controller", "replicaset")
        .built(apps::replicaset::install).acting_as("replicaset-controller"),
    row("replicationcontroller-controller", "replicationcontroller")
        .built(apps::replicaset::install_legacy).acting_as("replication-controller"),
    row("resourceclaim-controller", "resource-claim-controller")
        .built(devices::install).acting_as("resource-claim-controller"),
    row("resourcequota-controller", "resourcequota")
        .built(policy::quota::install).acting_as("resourcequota-controller"),
    row("root-ca-certificate-publisher-controller", "root-ca-cert-publisher")
        .built(auth::root_ca::install).acting_as("root-ca-cert-publisher"),
    row("selinux-warning-controller", "").absent(OPTIONAL),
    row("service-cidr-controller", "")
        .built(network::service_cidr::install).acting_as("service-cidrs-controller"),
    row("service-lb-controller", "service").absent(CLOUD),
    row("serviceaccount-controller", "serviceaccount")
        .built(auth::account::install).acting_as("service-account-controller"),
    row("serviceaccount-token-controller", "serviceaccount-token")
        .built(auth::token::install),
    row("statefulset-controller", "statefulset")
        .built(apps::statefulset::install).acting_as("statefulset-controller"),
    row("storage-version-migrator-controller", "").absent(GATED),
    row("storageversion-garbage-collector-controller", "storage-version-gc").absent(GATED),
    row("taint-eviction-controller", "")
        .built(node::eviction::install).acting_as("node-controller"),
    row("token-cleaner-controller", "tokencleaner").on_request()
        .built(auth::bootstrap::install_cleaner).acting_as("token-cleaner"),
    row("ttl-after-finished-controller", "ttl-after-finished")
        .built(batch::ttl::install).acting_as("ttl-after-finished-controller"),
    row("ttl-controller", "ttl")
        .built(node::ttl::install).acting_as("ttl-controller"),
    row("validatingadmissionpolicy-status-controller", "")
        .built(policy::admission::install).acting_as("validatingadmissionpolicy-status-controller"),
    row("volumeattributesclass-protection-controller", "")
        .built(storage::protection::install_for_attributes).acting_as("volumeattributesclass-protection-controller"),
];
