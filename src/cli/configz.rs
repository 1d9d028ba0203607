//! The body of `/configz`: the settings that we honour, where kube-controller-manager shows them.
//!
//! It names files, and holds nothing that was read from one.

use regent_base::duration::to_go;
use regent_base::flag::{Fix, Given, Kind};
use serde_json::{Value, json};

use super::config::Config;

const STOCK: &str = "kubecontrollermanager.config.k8s.io";

pub(super) fn document(config: &Config) -> Value {
    let lease = &config.lease;
    let mut document = json!({
        STOCK: {
            "Generic": {
                "Controllers": config.controllers,
                "ClientConnection": {
                    "Kubeconfig": config.kubeconfig.as_ref().map(|path| path.to_string_lossy()),
                    "ContentType": "application/json",
                    "QPS": config.qps,
                    "Burst": config.burst,
                },
                "LeaderElection": {
                    "LeaderElect": lease.elect,
                    "LeaseDuration": to_go(lease.duration),
                    "RenewDeadline": to_go(lease.renew_deadline),
                    "RetryPeriod": to_go(lease.retry_period),
                    "ResourceLock": "leases",
                    "ResourceName": lease.name,
                    "ResourceNamespace": lease.namespace,
                },
            },
            "KubeCloudShared": {"UseServiceAccountCredentials": config.settings.uses_accounts},
        },
        "regent": {
            "ControllerShutdownTimeout": to_go(config.shutdown_timeout),
        },
    });
    for flag in regent_controllers::flags().flat_map(|(_, flags)| flags).map(|flag| flag.info()) {
        if let Some((section, field)) = flag.configz {
            document[STOCK][section][field] =
                shown(flag.kind, config.settings.given(flag)).unwrap_or_default();
        }
    }
    document
}

fn shown(kind: Kind, given: Given<'_>) -> Result<Value, Fix> {
    Ok(match kind {
        Kind::Bool => given.bool()?.into(),
        Kind::Int => given.int(i32::MIN..=i32::MAX)?.into(),
        Kind::Float => given.float()?.into(),
        Kind::Duration => to_go(given.duration()?).into(),
        Kind::Text => given.text().into(),
        Kind::List => given.list()?.into(),
    })
}
