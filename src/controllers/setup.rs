//! Adds the selected controllers to a manager.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::auth::RootCa;
use super::autoscaling::Tuning;
use super::discovery::Discovery;
use super::refusals::Creator;
use super::{Pool, Selection, Signer, network, node, storage};
use crate::Manager;
use crate::cache::{Cache, View};
use crate::client::Resource;
use crate::reconcile::{self, Reconciler};
use crate::reload::FileError;

/// The flags of the built-in controllers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) deployment_workers: usize,
    pub(crate) garbage_collector_workers: usize,
    pub(crate) namespace_workers: usize,
    pub(crate) replicaset_workers: usize,
    pub(crate) replication_controller_workers: usize,
    pub(crate) service_account_token_workers: usize,
    pub(crate) cron_job_workers: usize,
    pub(crate) daemonset_workers: usize,
    pub(crate) job_workers: usize,
    pub(crate) statefulset_workers: usize,
    pub(crate) ttl_after_finished_workers: usize,
    pub(crate) autoscaler: Tuning,
    pub(crate) terminated_pod_threshold: Option<usize>,
    pub(crate) network: network::Tuning,
    pub(crate) nodes: node::Tuning,
    pub(crate) storage: storage::Tuning,
    /// Empty if nodes are to get no ranges.
    pub(crate) pod_pools: Vec<Pool>,
    pub(crate) service_ranges: Vec<IpNet>,
    /// The certificate and the key of each.
    pub(crate) signers: BTreeMap<Signer, [PathBuf; 2]>,
    pub(crate) signing_duration: Duration,
    pub(crate) legacy_token_period: Duration,
    pub(crate) admission_policy_workers: usize,
    pub(crate) quota_workers: usize,
    pub(crate) quota_sync_period: Duration,
    pub(crate) enable_garbage_collector: bool,
    /// Zero for none, like the next.
    pub(crate) namespace_sync_period: Duration,
    pub(crate) min_resync_period: Duration,
    pub(crate) controller_start_interval: Duration,
    pub(crate) root_ca_file: Option<PathBuf>,
    pub(crate) service_account_private_key_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("--root-ca-file: {0}; give a PEM bundle of the API server's certificate authorities")]
    RootCa(FileError),
    #[error("--service-account-private-key-file: {0}; give a PEM-encoded RSA or ECDSA private key")]
    SigningKey(FileError),
    #[error("--cluster-signing-*-file: {0}; give one PEM certificate, and its RSA, ECDSA or Ed25519 key")]
    Issuer(FileError),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

pub(crate) fn install(
    manager: &mut Manager,
    selection: &Selection,
    settings: &Settings,
) -> Result<(), SetupError> {
    manager.component("kube-controller-manager").claim_controllers();
    let mut setup = Setup { manager, settings, discovery: None, root_ca: None, added: 0 };
    selection.installers().try_for_each(|(row, install)| {
        install(
            &mut setup,
            reconcile::Settings { service_account: row.account, ..reconcile::Settings::new(row.name) },
        )
    })
}

/// What a controller is built from. What several of them share is made when the first asks for it.
pub(super) struct Setup<'a> {
    pub(super) manager: &'a mut Manager,
    pub(super) settings: &'a Settings,
    discovery: Option<Arc<Discovery>>,
    root_ca: Option<Arc<RootCa>>,
    added: u32,
}

impl Setup<'_> {
    /// The shared cache of every `K`.
    pub(super) fn cache<K: kube::Resource<DynamicType = ()>, V: View>(&self) -> Arc<Cache<V>> {
        self.manager.caches().declare(Resource::of::<K>())
    }

    pub(super) fn discovery(&mut self) -> Result<Arc<Discovery>, SetupError> {
        Ok(match &self.discovery {
            Some(discovery) => discovery.clone(),
            None => self.discovery.insert(Discovery::install(self.manager)?).clone(),
        })
    }

    pub(super) fn root_ca(&mut self) -> Result<Arc<RootCa>, SetupError> {
        Ok(match &self.root_ca {
            Some(root_ca) => root_ca.clone(),
            None => {
                let file = self.settings.root_ca_file.as_deref();
                self.root_ca.insert(RootCa::install(self.manager, file).map_err(SetupError::RootCa)?).clone()
            }
        })
    }

    /// For a controller whose creates admission may refuse, such as for a quota.
    pub(super) fn add_creator<R: Reconciler>(&mut self, settings: reconcile::Settings, reconciler: Arc<R>) {
        let creator = Creator::new(self, reconciler);
        self.add(settings, Arc::new(creator));
    }

    pub(super) fn add<R: Reconciler>(&mut self, mut settings: reconcile::Settings, reconciler: Arc<R>) {
        // Spread over up to twice the period, so that controllers do not all resync at once.
        let period = self.settings.min_resync_period;
        let resync = settings.resync.unwrap_or(period.saturating_add(period.mul_f64(fastrand::f64())));
        settings.resync = Some(resync).filter(|period| !period.is_zero());
        settings.start_delay = self.settings.controller_start_interval.saturating_mul(self.added);
        self.added += 1;
        self.manager.add(settings, reconciler);
    }
}
