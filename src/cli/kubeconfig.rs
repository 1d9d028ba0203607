//! Finds the API server and our credentials. As with kube-controller-manager, `$KUBECONFIG` and
//! `~/.kube/config` play no part: a cluster's component must not pick up a person's identity.

use std::path::{Path, PathBuf};

use regent_runtime::unstable::kubeconfig::{load, load_personal, proxied, server_url};

use super::config::Config;
use super::flags::UsageError;

pub(super) fn main(config: &Config) -> Result<kube::Config, UsageError> {
    match (&config.kubeconfig, config.master.as_deref()) {
        (Some(path), master) => from_file("kubeconfig", path, master),
        (None, Some(master)) => proxied(kube::Config::new(server_url(master, false).ok_or_else(bad_master)?))
            .map_err(|error| UsageError::flag("master", error.to_string())),
        (None, None) => in_cluster("kubeconfig")?
            .ok_or_else(|| UsageError::flag("kubeconfig", "needed outside a pod; set it, or --master")),
    }
}

/// Whom to ask about callers: the file's server, or else the cluster that we run in, or else nobody.
pub(super) fn delegate(
    flag: &'static str,
    path: &Option<PathBuf>,
) -> Result<Option<kube::Config>, UsageError> {
    match path {
        Some(path) => from_file(flag, path, None).map(Some),
        None => Ok(in_cluster(flag).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()),
    }
}

/// For commands that a person runs, which do follow `$KUBECONFIG`.
pub(super) fn personal(path: Option<&PathBuf>, context: Option<&str>) -> Result<kube::Config, UsageError> {
    load_personal(path.map(PathBuf::as_path), context).map_err(|error| {
        let remedy = if context.is_some() { "; or check --context" } else { "" };
        UsageError::flag(
            "kubeconfig",
            match path {
                Some(path) => {
                    format!("cannot use {}: {error}; name a valid kubeconfig file{remedy}", path.display())
                }
                None => format!("cannot use the default one: {error}; name a file{remedy}"),
            },
        )
    })
}

fn in_cluster(flag: &'static str) -> Result<Option<kube::Config>, UsageError> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let in_pod = is_set("KUBERNETES_SERVICE_HOST") && is_set("KUBERNETES_SERVICE_PORT");
    let config = in_pod.then(kube::Config::incluster).transpose().map_err(|error| {
        let problem = format!("not set, and the pod's own credentials are unusable: {error}");
        UsageError::flag(flag, format!("{problem}; set it, or mount a ServiceAccount token"))
    })?;
    config.map(proxied).transpose().map_err(|error| UsageError::flag(flag, format!("not set, and {error}")))
}

fn from_file(flag: &'static str, path: &Path, master: Option<&str>) -> Result<kube::Config, UsageError> {
    if master.is_some_and(|master| server_url(master, true).is_none()) {
        return Err(bad_master());
    }
    load(path, master).map_err(|error| {
        UsageError::flag(
            flag,
            format!("cannot use {}: {error}; name a valid kubeconfig file", path.display()),
        )
    })
}

fn bad_master() -> UsageError {
    UsageError::flag("master", "use a URL such as https://127.0.0.1:6443, with no user or password in it")
}
