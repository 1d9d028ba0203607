//! What only Regent's own binary, its sandbox and guard, and the garbage collector and quota controllers need.
//!
//! Any release may change it.

mod late;

pub use late::{LateCache, LateCaches};
use regent_base::lifecycle::{Exit, Notifier, Tree};

pub use crate::client::protobuf::{OR_JSON, to_json, transcribe_object};
pub use crate::election::TimingError;
pub use crate::manager::inspector::{Inspector, Review};
pub use crate::reconcile::SPAN_TARGET;
use crate::{Controller, Election, Error, FenceManifest, Key, Leadership, Manager};

pub mod kubeconfig {
    pub use crate::client::kubeconfig::{load, load_personal, own_authorities, proxied, server_url};
}

pub mod relay {
    pub use crate::cache::relayed::{WatchReader, newest_version};
    pub use crate::client::relay::{Answer, Relay, Sender, whole};
    pub use crate::client::{Address, is_upgrade};
}

pub mod serve {
    pub use crate::serve::{KeyPairFiles, Options, SniCertificate, TlsVersion};
}

pub mod status {
    pub use crate::manager::finding::{Finding, Severity, Topic};
    pub use crate::manager::status::{Compatibility, ControllerReport, Report};
    pub use crate::reconcile::shadow::{Summary, WantedWrite};
    pub use crate::reconcile::{KeyState, StuckKey};
}

/// A test's hold on a manager that runs in its process.
pub struct Remote {
    pub tree: Tree,
    pub leadership: Leadership,
    pub lease: Option<Key>,
}

/// `end` is called in place of ending the process.
pub fn remote(manager: &Manager, end: impl Fn(Exit) + Send + Sync + 'static) -> Remote {
    manager.remote(end)
}

/// Takes kube-controller-manager's names, records the controllers on the Lease, and keeps off those of other Leases.
/// Call it before adding a controller.
pub fn stand_in_for_stock(manager: &mut Manager) {
    manager.stand_in_for_stock();
}

/// Lends the manager's gate to another program. It then competes only while that `is_fit` to lead.
pub fn relay(manager: &mut Manager, is_fit: tokio::sync::watch::Receiver<bool>) -> (relay::Relay, Tree) {
    manager.relay(is_fit)
}

pub fn notify(manager: &mut Manager, notifier: Option<Notifier>) {
    manager.notify(notifier);
}

/// Serves with these options, asking the given servers to review access. `config` is shown at `/configz`, and `routes`
/// are guarded like the rest.
pub fn serve_as_stock(
    manager: &mut Manager,
    options: serve::Options,
    authentication: Option<kube::Config>,
    authorization: Option<kube::Config>,
    config: serde_json::Value,
    routes: axum::Router,
) -> Result<(), Error> {
    manager.serve_as_stock(options, authentication, authorization, (config, routes)).map(drop)
}

/// Has `/status` show the latest of `reports`.
pub fn show_compatibility(
    manager: &mut Manager,
    reports: tokio::sync::watch::Receiver<Option<status::Compatibility>>,
) {
    manager.compatibility = Some(reports);
}

/// The same for `findings`.
pub fn show_findings(manager: &mut Manager, findings: tokio::sync::watch::Receiver<Vec<status::Finding>>) {
    manager.findings = Some(findings);
}

/// The resources that its caches watch, and whether it may start caches of any other.
pub fn watched(manager: &Manager) -> (Vec<String>, bool) {
    let caches = manager.caches();
    (caches.declared().iter().map(|cache| cache.source().resource.to_string()).collect(), caches.is_shared())
}

/// Makes the controller unready, and not synced, while `check` fails.
pub fn ready_when<K, Q>(
    mut controller: Controller<K, Q>,
    check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
) -> Controller<K, Q> {
    controller.hooks.caches_ready = std::sync::Arc::new(check);
    controller
}

pub fn validate(election: &Election) -> Result<(), TimingError> {
    election.validate()
}

/// Adds the controllers' accounts. Only for an identity that may already create their tokens.
pub fn with_service_accounts(manifest: FenceManifest, accounts: Vec<&'static str>) -> FenceManifest {
    manifest.service_accounts(accounts)
}

/// The same, for accounts in any Namespace.
pub fn with_other_accounts(manifest: FenceManifest, accounts: Vec<Key>) -> FenceManifest {
    manifest.other_accounts(accounts)
}

/// The shell command that installs it.
pub fn installing(manifest: &FenceManifest) -> String {
    manifest.command()
}

pub fn exit(error: &Error) -> Exit {
    error.exit()
}

/// A reader of any server that takes a kubeconfig's credentials, such as a replica.
pub fn reader(config: &kube::Config, name: &str) -> Result<crate::api::Api, String> {
    let cluster =
        crate::client::Cluster::new(config, &Default::default()).map_err(|error| error.to_string())?;
    Ok(crate::api::Api::read_only(cluster.ungated(name)))
}

/// The answer's body, whatever its status, and the time by the server's clock.
pub async fn get_with_time(
    api: &crate::api::Api,
    path: crate::api::Path,
) -> Result<(bytes::Bytes, Option<jiff::Timestamp>), crate::api::Error> {
    api.get_with_time(path).await
}
