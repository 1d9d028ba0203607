//! What the flags add up to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use regent_base::flag::Given;
use regent_base::serve::metrics::LabelRule;
use regent_controllers::{FeatureFlags, FeatureSource, Selection, Settings};
use regent_runtime::unstable::serve::{self, KeyPairFiles};
use regent_runtime::unstable::{self, TimingError};

use super::flags::{Flag, UsageError};
use super::{leader_migration, log};
use crate::{Election, Fencing};

/// Every flag writes its field, from its default if need be, so `Default` is only a blank form.
#[derive(Default)]
pub(super) struct Config {
    pub(super) kubeconfig: Option<PathBuf>,
    #[cfg(target_os = "linux")]
    pub(super) kubeconfig_link: Option<PathBuf>,
    pub(super) master: Option<String>,
    pub(super) qps: Option<f64>,
    pub(super) burst: u32,
    pub(super) lease: LeaseFlags,
    pub(super) shadow: bool,
    pub(super) shadow_patience: Duration,
    pub(super) shutdown_timeout: Duration,
    pub(super) controllers: Vec<String>,
    pub(super) settings: Settings,
    pub(super) features: FeatureFlags,
    pub(super) migrates_leaders: bool,
    pub(super) leader_migration_file: Option<PathBuf>,
    pub(super) serving: serve::Options,
    pub(super) tls_certificate: Option<PathBuf>,
    pub(super) tls_key: Option<PathBuf>,
    pub(super) manifest_label_rules: Vec<LabelRule>,
    pub(super) authentication_kubeconfig: Option<PathBuf>,
    pub(super) authorization_kubeconfig: Option<PathBuf>,
    pub(super) verbosity: u32,
    pub(super) serves_debug: bool,
    pub(super) log_format: log::Format,
    /// Each flag's values as they were given, or its default.
    pub(super) values: HashMap<&'static str, Vec<String>>,
    /// The flags that were given and change nothing.
    pub(super) without_effect: Vec<&'static Flag>,
}

#[derive(Default)]
pub(super) struct LeaseFlags {
    pub(super) elect: bool,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) duration: Duration,
    pub(super) renew_deadline: Duration,
    pub(super) retry_period: Duration,
    pub(super) takeover_after: Duration,
    pub(super) fencing: Fencing,
}

impl Config {
    /// Settles what depends on more than one flag.
    pub(super) fn complete(self) -> Result<Self, UsageError> {
        let mut config = self.complete_without_controllers()?;
        config.settings.features = FeatureSource::new(config.features.clone());
        config.selection()?.check(&config.settings)?;
        if let Some(file) = config.leader_migration_file.as_ref().filter(|_| config.migrates_leaders) {
            leader_migration::check(file, &config.selection()?)?;
        }
        Ok(config)
    }

    pub(super) fn complete_without_controllers(mut self) -> Result<Self, UsageError> {
        self.serving.tls.certificate = match (self.tls_certificate.take(), self.tls_key.take()) {
            (Some(certificate), Some(key)) => Some(KeyPairFiles { certificate, key }),
            (None, None) => None,
            (Some(_), None) => {
                return Err(UsageError::flag("tls-cert-file", "also set --tls-private-key-file"));
            }
            (None, Some(_)) => {
                return Err(UsageError::flag("tls-private-key-file", "also set --tls-cert-file"));
            }
        };
        if self.serving.metrics.labels.is_empty() {
            self.serving.metrics.labels = std::mem::take(&mut self.manifest_label_rules);
        }
        self.election()?;
        Ok(self)
    }

    pub(super) fn value(&self, flag: &str) -> Given<'_> {
        Given(self.values.get(flag).map_or(&[], Vec::as_slice))
    }

    /// Those whose key it has, as the flags name them.
    pub(super) fn signers(&self) -> Vec<&'static str> {
        let has = |flag: &str| !self.value(&format!("cluster-signing-{flag}key-file")).text().is_empty();
        let all = ["kube-apiserver-client", "kubelet-client", "kubelet-serving", "legacy-unknown"];
        all.into_iter().filter(|signer| has("") || has(&format!("{signer}-"))).collect()
    }

    pub(super) fn election(&self) -> Result<Option<Election>, UsageError> {
        let lease = &self.lease;
        if !lease.elect && lease.fencing == Fencing::Required {
            return Err(UsageError::flag(
                "fencing",
                "there is no fence without a Lease; use auto, or set --leader-elect",
            ));
        }
        if !lease.elect {
            return Ok(None);
        }
        let election = Election::new(&lease.namespace, &lease.name).fencing(lease.fencing);
        let election = election.timing(lease.duration, lease.renew_deadline, lease.retry_period);
        let election = election.takeover_after(lease.takeover_after);
        unstable::validate(&election).map(|()| Some(election)).map_err(|error| {
            let flag = match error {
                TimingError::RetryPeriod => "leader-elect-retry-period",
                TimingError::RenewDeadline => "leader-elect-renew-deadline",
                TimingError::LeaseDuration => "leader-elect-lease-duration",
                TimingError::TakeoverAfter => "takeover-after",
            };
            UsageError::flag(flag, error)
        })
    }

    pub(super) fn selection(&self) -> Result<Selection, UsageError> {
        let selection = Selection::resolve(&self.controllers).map_err(|error| {
            UsageError::flag("controllers", format!("{error}; use kube-controller-manager's names"))
        })?;
        match selection.missing().first() {
            None => Ok(selection),
            Some((name, why)) => {
                Err(UsageError::flag("controllers", format!("Regent has no {name}: {why}; leave it out")))
            }
        }
    }
}
