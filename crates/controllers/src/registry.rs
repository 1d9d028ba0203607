//! Every controller that kube-controller-manager knows, and what we have for it.

use std::collections::BTreeSet;

use crate::flags::{AnyFlag, FlagError, Settings};
use crate::setup::{self, Setup, SetupError};
use crate::{apps, auth, autoscaling, batch, core, devices, network, node, policy, storage};

const CLOUD: &str = "it needs a cloud provider, and a cloud-controller-manager does that work";
const GATED: &str = "it serves a feature gate that Regent lacks";

/// By name.
pub(crate) const ROWS: &[ControllerSpec] = &[
    auth::bootstrap::SIGNER_SPEC,
    auth::certificates::approving::SPEC,
    auth::certificates::cleaner::SPEC,
    auth::certificates::signing::SPEC,
    ControllerSpec::absent("cloud-node-lifecycle-controller", CLOUD).alias("cloud-node-lifecycle"),
    auth::aggregation::SPEC,
    batch::cronjob::SPEC,
    apps::daemonset::SPEC,
    apps::deployment::SPEC,
    devices::taints::SPEC,
    policy::disruption::SPEC,
    network::endpoints::SPEC,
    network::slices::SPEC,
    network::slices::mirroring::SPEC,
    storage::ephemeral::SPEC,
    core::garbage::SPEC,
    autoscaling::SPEC,
    batch::job::SPEC,
    auth::trust_bundle::SPEC,
    auth::legacy::SPEC,
    core::namespace::SPEC,
    node::ipam::SPEC,
    node::lifecycle::SPEC,
    ControllerSpec::absent("node-route-controller", CLOUD).alias("route"),
    storage::attachment::SPEC,
    storage::binder::SPEC,
    storage::expander::SPEC,
    storage::protection::VOLUMES_SPEC,
    storage::protection::CLAIMS_SPEC,
    core::pod_garbage::SPEC,
    auth::certificates::pod_requests::SPEC,
    ControllerSpec::absent("podgroup-protection-controller", GATED),
    apps::replicaset::SPEC,
    apps::replicaset::LEGACY_SPEC,
    devices::SPEC,
    ControllerSpec::absent("resourcepoolstatusrequest-controller", GATED),
    policy::quota::SPEC,
    auth::root_ca::SPEC,
    storage::selinux::SPEC,
    network::service_cidr::SPEC,
    ControllerSpec::absent("service-lb-controller", CLOUD).alias("service"),
    auth::account::SPEC,
    auth::token::SPEC,
    apps::statefulset::SPEC,
    core::migration::SPEC,
    ControllerSpec::absent("storageversion-garbage-collector-controller", GATED).alias("storage-version-gc"),
    node::eviction::SPEC,
    auth::bootstrap::CLEANER_SPEC,
    batch::ttl::SPEC,
    node::ttl::SPEC,
    policy::admission::SPEC,
    storage::protection::ATTRIBUTES_SPEC,
];

/// What the command line, the chart and the fence know of a controller. Each has one in its own file.
pub(crate) struct ControllerSpec {
    pub(crate) name: &'static str,
    /// The name that it had before 1.28.
    pub(crate) alias: Option<&'static str>,
    /// Whether `*` selects it. Not so for those that stock leaves off, or that we lack.
    pub(crate) by_default: bool,
    /// Whether it runs only while a feature gate is on.
    pub(crate) is_gated: bool,
    /// Or why we have none.
    pub(crate) build: Result<Build, &'static str>,
    /// The ServiceAccount that stock's role for it is bound to. Without one it acts as the manager.
    pub(crate) account: Option<&'static str>,
    flags: &'static [&'static dyn AnyFlag],
    pub(crate) check: Check,
}

pub(crate) type Build = fn(&mut Setup<'_>) -> Result<(), SetupError>;
/// Judges flags that depend on one another, before anything starts. It is told whether the controller is selected.
type Check = fn(&Settings, bool) -> Result<(), FlagError>;

impl ControllerSpec {
    pub(crate) const fn new(name: &'static str, build: Build) -> Self {
        Self { by_default: true, build: Ok(build), ..Self::absent(name, "") }
    }

    const fn absent(name: &'static str, why: &'static str) -> Self {
        Self {
            name,
            alias: None,
            by_default: false,
            is_gated: false,
            build: Err(why),
            account: None,
            flags: &[],
            check: |_, _| Ok(()),
        }
    }

    pub(crate) const fn alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    pub(crate) const fn account(self, account: &'static str) -> Self {
        Self { account: Some(account), ..self }
    }

    pub(crate) const fn on_request(self) -> Self {
        Self { by_default: false, ..self }
    }

    pub(crate) const fn gated(self) -> Self {
        Self { is_gated: true, ..self }
    }

    pub(crate) const fn flags(self, flags: &'static [&'static dyn AnyFlag]) -> Self {
        Self { flags, ..self }
    }

    pub(crate) const fn checked_by(self, check: Check) -> Self {
        Self { check, ..self }
    }
}

/// The flags that controllers declare, each group under its heading.
pub fn flags() -> impl Iterator<Item = (&'static str, &'static [&'static dyn AnyFlag])> {
    let own = ROWS.iter().filter(|row| !row.flags.is_empty()).map(|row| (row.name, row.flags));
    [("Several controllers", setup::FLAGS)].into_iter().chain(own)
}

/// The accounts of the controllers that we have.
pub fn service_accounts() -> Vec<&'static str> {
    BTreeSet::from_iter(ROWS.iter().filter_map(|row| row.account)).into_iter().collect()
}
