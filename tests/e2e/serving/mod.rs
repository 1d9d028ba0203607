//! The HTTPS server, seen from outside.

mod access;
mod caller;
mod endpoints;
mod limits;
mod tls;

use regent::sandbox::User;

use crate::harness::{Cluster, Launch, Replica, unique};

/// Runs no controller and has a Lease of its own, so that it can share a cluster.
pub fn idle(launch: Launch<'_>) -> Launch<'_> {
    launch.flag("--controllers=").flag(format!("--leader-elect-resource-name={}", unique("idle")))
}

/// Stock's role covers one Lease by name, so a replica with a Lease of its own elects as an administrator.
pub fn admin_kubeconfig(cluster: &Cluster) -> String {
    format!("--kubeconfig={}", cluster.kubeconfig(&User::admin()).unwrap().display())
}

/// An idle replica on the shared cluster, once it answers.
pub async fn serving(flags: &[&str]) -> Replica {
    let cluster = Cluster::shared().await;
    let replica =
        idle(cluster.regent()).flag(admin_kubeconfig(cluster)).flags(flags.iter().copied()).start().await;
    replica.passes("/healthz").await;
    replica
}
