//! Reads kubeconfig files by client-go's rules, which are more lenient than kube's.

mod file;
mod proxy;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use file::{Cluster, Exec, File, Named, Text, User};
use http::Uri;
use kube::config::{AuthInfo, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use regent_base::reload::{FileError, read_file};

/// None of these quotes the file, which holds keys.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("it is malformed at line {0}, column {1}")]
    Malformed(u64, u64),
    #[error("it has no current-context")]
    NoContext,
    #[error("it has no {0} called {1:?}")]
    Missing(&'static str, String),
    #[error("its server is not an https:// or http:// URL without a user or password")]
    Server,
    #[error("its certificate-authority-data is not base64")]
    AuthorityData,
    #[error("its certificate authority holds no whole certificate in PEM")]
    NoAuthority,
    #[error("it has both a certificate authority and insecure-skip-tls-verify; remove one")]
    Contradictory,
    #[error("the proxy in {0} is not an http://, https:// or socks5:// URL")]
    Proxy(&'static str),
}

/// `master` stands in for the file's server.
pub fn load(path: &Path, master: Option<&str>) -> Result<kube::Config, Error> {
    current(&read(path)?, master, None)
}

/// As kubectl does: `path`, or the files of `$KUBECONFIG` that exist, or `~/.kube/config`. The first to define something
/// wins. `context` stands in for the current one.
pub fn load_personal(path: Option<&Path>, context: Option<&str>) -> Result<kube::Config, Error> {
    if let Some(path) = path {
        return current(&read(path)?, None, context);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let mut paths: Vec<PathBuf> =
        std::env::split_paths(&listed).filter(|it| !it.as_os_str().is_empty()).collect();
    if paths.is_empty() {
        paths.push(std::env::home_dir().unwrap_or_default().join(".kube/config"));
    } else if paths.iter().any(|path| path.exists()) {
        paths.retain(|path| path.exists());
    }
    let files = paths.iter().map(|path| read(path)).collect::<Result<Vec<_>, _>>()?;
    current(&Vec::from_iter(files.into_iter().flatten()), None, context)
}

/// Applies the proxy variables to a configuration that comes from no file.
pub fn proxied(mut config: kube::Config) -> Result<kube::Config, Error> {
    config.proxy_url = proxy::choose(None, &config.cluster_url, |name| std::env::var(name).ok())?;
    Ok(config)
}

/// A URL, or a bare `host:port`, which means HTTPS if there are TLS settings for it.
pub fn server_url(address: &str, is_secure: bool) -> Option<Uri> {
    let scheme = if is_secure { "https" } else { "http" };
    let url = if address.contains("://") { address.to_owned() } else { format!("{scheme}://{address}") };
    url.parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.authority().is_some_and(|host| !host.host().is_empty() && !host.as_str().contains('@'))
    })
}

fn read(path: &Path) -> Result<Vec<File>, Error> {
    let directory = std::path::absolute(path).unwrap_or_default().with_file_name("");
    let bytes = read_file(path)?;
    let mut reader = bytes.as_slice();
    let files = serde_saphyr::read(&mut reader).map(|document| {
        let mut file: File = document.map_err(|error| {
            let (line, column) = error.location().map_or((1, 1), |at| (at.line(), at.column()));
            Error::Malformed(line, column)
        })?;
        file.resolve(&directory);
        Ok(file)
    });
    files.collect()
}

fn find<'a, T: Clone + Default + 'a>(
    lists: impl Iterator<Item = &'a Option<Vec<Named<T>>>>,
    name: &Text,
) -> Option<T> {
    lists
        .flatten()
        .flatten()
        .find(|named| named.name.0 == name.0)
        .map(|named| named.entry.clone().unwrap_or_default())
}

fn current(files: &[File], master: Option<&str>, context: Option<&str>) -> Result<kube::Config, Error> {
    let chosen = Text(context.map(String::from));
    let missing = |what, name: &Text| Error::Missing(what, name.0.clone().unwrap_or_default());
    let name = [&chosen]
        .into_iter()
        .chain(files.iter().map(|file| &file.current_context))
        .find(|name| name.0.is_some())
        .ok_or(Error::NoContext)?;
    let context =
        find(files.iter().map(|file| &file.contexts), name).ok_or_else(|| missing("context", name))?;
    let cluster = find(files.iter().map(|file| &file.clusters), &context.cluster);
    let cluster =
        cluster.or(master.map(|_| Cluster::default())).ok_or_else(|| missing("cluster", &context.cluster))?;
    let user = find(files.iter().map(|file| &file.users), &context.user).unwrap_or_default();

    let authority = match (cluster.certificate_authority_data.unwrapped(), &cluster.certificate_authority.0) {
        (Some(data), _) => Some(BASE64_STANDARD.decode(data).map_err(|_| Error::AuthorityData)?),
        (None, path) => path.as_ref().map(|path| read_file(path.as_ref())).transpose()?,
    };
    let is_insecure = cluster.insecure_skip_tls_verify == Some(true);
    if is_insecure && authority.is_some() {
        return Err(Error::Contradictory);
    }
    let has_certificate = user.client_certificate.0.is_some() || user.client_certificate_data.0.is_some();
    let address = master.or(cluster.server.0.as_deref()).unwrap_or_default();
    let url =
        server_url(address, authority.is_some() || is_insecure || has_certificate).ok_or(Error::Server)?;

    let mut config = kube::Config::new(url);
    config.proxy_url =
        proxy::choose(cluster.proxy_url.0.as_deref(), &config.cluster_url, |name| std::env::var(name).ok())?;
    config.default_namespace = context.namespace.0.unwrap_or(config.default_namespace);
    (config.accept_invalid_certs, config.tls_server_name) = (is_insecure, cluster.tls_server_name.0.clone());
    config.root_cert = authority
        .as_ref()
        .map(|pem| regent_base::crypto::bundle(pem).iter().map(|der| der.to_vec()).collect());
    if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err(Error::NoAuthority);
    }
    // Credentials never travel in the clear.
    if config.cluster_url.scheme_str() == Some("https") {
        #[cfg(target_os = "linux")]
        if authority.is_none() && !is_insecure {
            config.root_cert = authorities_of_the_machine();
        }
        config.auth_info = identity(user, for_plugin(cluster, &config.cluster_url, authority));
    }
    Ok(config)
}

/// Named in the configuration, so that they are applied by Go's rules. On other systems Go asks the system, as kube does.
#[cfg(target_os = "linux")]
fn authorities_of_the_machine() -> Option<Vec<Vec<u8>>> {
    let load = || rustls_native_certs::load_native_certs().certs.iter().map(|der| der.to_vec()).collect();
    Some(OF_THE_MACHINE.get_or_init(load).clone()).filter(|found| !found.is_empty())
}

static OF_THE_MACHINE: std::sync::OnceLock<Vec<Vec<u8>>> = std::sync::OnceLock::new();

/// Those that the kubeconfig itself names. The machine's are trusted, but are not the cluster's to publish.
pub fn own_authorities(config: &kube::Config) -> Vec<Vec<u8>> {
    config.root_cert.clone().filter(|trusted| OF_THE_MACHINE.get() != Some(trusted)).unwrap_or_default()
}

fn for_plugin(
    cluster: Cluster,
    server: &Uri,
    certificate_authority_data: Option<Vec<u8>>,
) -> ExecAuthCluster {
    let settings =
        cluster.extensions.into_iter().flatten().find(|it| it.name == "client.authentication.k8s.io/exec");
    ExecAuthCluster {
        server: Some(server.to_string().trim_end_matches('/').into()),
        insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
        certificate_authority_data,
        proxy_url: cluster.proxy_url.0,
        tls_server_name: cluster.tls_server_name.0,
        config: settings.map(|it| it.extension),
    }
}

fn identity(user: User, cluster: ExecAuthCluster) -> AuthInfo {
    let plugin = |exec: Exec| ExecConfig {
        api_version: exec.api_version.0,
        command: exec.command.0,
        args: exec.args,
        env: exec.env,
        install_hint: exec.install_hint.0,
        interactive_mode: exec
            .interactive_mode
            .0
            .filter(|mode| mode == "Never")
            .map(|_| ExecInteractiveMode::Never),
        provide_cluster_info: exec.provide_cluster_info == Some(true),
        cluster: Some(cluster),
        ..ExecConfig::default()
    };
    AuthInfo {
        client_certificate_data: user.client_certificate_data.unwrapped(),
        client_key_data: user.client_key_data.unwrapped().map(Into::into),
        client_certificate: user.client_certificate.0,
        client_key: user.client_key.0,
        token: user.token.0.map(Into::into),
        token_file: user.token_file.0,
        username: user.username.0,
        password: user.password.0.map(Into::into),
        impersonate: user.r#as.0,
        impersonate_uid: user.as_uid.0,
        impersonate_groups: user.as_groups,
        impersonate_user_extra: user.as_user_extra,
        auth_provider: user.auth_provider,
        exec: user.exec.map(plugin),
        ..AuthInfo::default()
    }
}
