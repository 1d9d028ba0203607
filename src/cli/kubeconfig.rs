//! Finds the API server and our credentials. As with kube-controller-manager, `$KUBECONFIG` and
//! `~/.kube/config` play no part: a cluster's component must not pick up a person's identity.

use std::path::{Path, PathBuf};

use http::Uri;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};

use super::config::Config;
use super::flags::UsageError;
use crate::client::describe_kubeconfig_error as describe;

pub(super) async fn main(config: &Config) -> Result<kube::Config, UsageError> {
    match (&config.kubeconfig, config.master.as_deref()) {
        (Some(path), master) => from_file("kubeconfig", path, master).await,
        (None, Some(master)) => Ok(kube::Config::new(server(master, false).ok_or_else(bad_master)?)),
        (None, None) => in_cluster("kubeconfig")?
            .ok_or_else(|| UsageError::flag("kubeconfig", "needed outside a pod; set it, or --master")),
    }
}

/// Whom to ask about callers: the file's server, or else the cluster that we run in, or else nobody.
pub(super) async fn delegate(
    flag: &'static str,
    path: &Option<PathBuf>,
) -> Result<Option<kube::Config>, UsageError> {
    match path {
        Some(path) => from_file(flag, path, None).await.map(Some),
        None => Ok(in_cluster(flag).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default()),
    }
}

/// For commands that a person runs, which do follow `$KUBECONFIG`.
pub(super) async fn personal(path: Option<&PathBuf>) -> Result<kube::Config, UsageError> {
    match path {
        Some(path) => from_file("kubeconfig", path, None).await,
        None => kube::Config::from_kubeconfig(&KubeConfigOptions::default()).await.map_err(|error| {
            UsageError::flag(
                "kubeconfig",
                format!("cannot use the default one: {}; name a file", describe(&error)),
            )
        }),
    }
}

fn in_cluster(flag: &'static str) -> Result<Option<kube::Config>, UsageError> {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let in_pod = is_set("KUBERNETES_SERVICE_HOST") && is_set("KUBERNETES_SERVICE_PORT");
    in_pod.then(kube::Config::incluster).transpose().map_err(|error| {
        let problem = format!("not set, and the pod's own credentials are unusable: {error}");
        UsageError::flag(flag, format!("{problem}; set it, or mount a ServiceAccount token"))
    })
}

async fn from_file(
    flag: &'static str,
    path: &Path,
    master: Option<&str>,
) -> Result<kube::Config, UsageError> {
    let invalid = |reason: &str| {
        UsageError::flag(
            flag,
            format!("cannot use {}: {reason}; name a valid kubeconfig file", path.display()),
        )
    };
    let mut file = Kubeconfig::read_from(path).map_err(|error| invalid(&describe(&error)))?;
    for cluster in file.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        let secure = cluster.certificate_authority.is_some()
            || cluster.certificate_authority_data.is_some()
            || cluster.insecure_skip_tls_verify == Some(true);
        if let Some(master) = master {
            cluster.server = Some(server(master, secure).ok_or_else(bad_master)?.to_string());
        } else if let Some(url) = cluster.server.as_deref().and_then(|address| server(address, secure)) {
            cluster.server = Some(url.to_string());
        }
    }
    let loaded = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    let mut config = loaded.map_err(|error| invalid(&describe(&error)))?;
    match config.cluster_url.scheme_str() {
        Some("https") => {}
        // Credentials never travel in the clear.
        Some("http") => config.auth_info = AuthInfo::default(),
        _ => return Err(invalid("its server is not an https:// or http:// URL")),
    }
    Ok(config)
}

/// A URL, or a bare `host:port`, which means HTTPS if there are TLS settings for it.
fn server(address: &str, secure: bool) -> Option<Uri> {
    let scheme = if secure { "https" } else { "http" };
    let url = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
    url.parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|host| !host.host().is_empty() && !host.as_str().contains('@'))
    })
}

fn bad_master() -> UsageError {
    UsageError::flag("master", "use a URL such as https://127.0.0.1:6443, with no user or password in it")
}
