//! Who may use the proxy, and the kubeconfig that lets the program do so.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use regent_base::crypto;
use ring::digest::{SHA256, digest};
use rustix::fs::{MemfdFlags, memfd_create};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

use crate::{Error, Options};

const DOMAIN: &str = "regent-guard.invalid";

pub(crate) struct Access {
    /// Stands for the guard's own credentials.
    token: String,
    /// Lets the program bring other tokens. When client-go makes a client for a controller's ServiceAccount, it drops
    /// the kubeconfig's credentials and keeps its server name.
    server_name: String,
    certificate: CertificateDer<'static>,
    pub(crate) tls: TlsAcceptor,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// The program, as the guard's own identity.
    Own,
    /// The program, with these credentials.
    Bearing(HeaderValue),
}

/// A file in memory. It needs no folder that can be written, and no kill leaves it behind.
pub(crate) struct Kubeconfig {
    pub(crate) path: PathBuf,
    _file: File,
}

impl Access {
    pub(crate) fn new() -> Result<Self, Error> {
        let secret = || uuid::Uuid::new_v4().simple().to_string();
        let (certificate, tls) = self_signed().map_err(Error::Certificate)?;
        Ok(Self { token: secret(), server_name: format!("{}.{DOMAIN}", secret()), certificate, tls })
    }

    pub(crate) fn knows_server_name(&self, name: Option<&str>) -> bool {
        name.is_some_and(|name| is_same(name.as_bytes(), &self.server_name))
    }

    /// `None` for a stranger. Without credentials the program would get the guard's, so it is one too.
    pub(crate) fn caller(
        &self,
        knows_server_name: bool,
        authorization: Option<&HeaderValue>,
    ) -> Option<Caller> {
        let authorization = authorization?;
        match authorization.as_bytes().strip_prefix(b"Bearer ") {
            Some(token) if is_same(token, &self.token) => Some(Caller::Own),
            _ => knows_server_name.then(|| Caller::Bearing(authorization.clone())),
        }
    }

    pub(crate) fn kubeconfig(&self, proxy: SocketAddr, options: &Options) -> Result<Kubeconfig, Error> {
        // Without `--root-ca-file`, kube-controller-manager gives this bundle to every pod.
        let trusted = options.authorities.iter().map(Vec::as_slice).chain([&*self.certificate]);
        let cluster = json!({
            "server": format!("https://{proxy}"),
            "tls-server-name": self.server_name,
            "certificate-authority-data": BASE64_STANDARD.encode(String::from_iter(trusted.map(crypto::pem))),
            // On loopback it would only cost CPU.
            "disable-compression": true,
        });
        let context = json!({"cluster": "guard", "user": "guard", "namespace": options.namespace});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "guard", "cluster": cluster}],
            "users": [{"name": "guard", "user": {"token": self.token}}],
            "contexts": [{"name": "guard", "context": context}],
            "current-context": "guard",
        });
        let kubeconfig = Kubeconfig::holding(&kubeconfig.to_string()).map_err(Error::Kubeconfig)?;
        if let Some(path) = &options.kubeconfig_link {
            kubeconfig.link(path).map_err(|reason| Error::Link { path: path.clone(), reason })?;
        }
        Ok(kubeconfig)
    }
}

impl Kubeconfig {
    fn holding(text: &str) -> io::Result<Self> {
        let mut file = File::from(memfd_create("kubeconfig", MemfdFlags::CLOEXEC)?);
        file.set_permissions(Permissions::from_mode(0o400))?;
        file.write_all(text.as_bytes())?;
        // By our number as this `/proc` has it, so that the path holds for any descendant.
        let path = Path::new("/proc/self").canonicalize()?.join(format!("fd/{}", file.as_raw_fd()));
        Ok(Self { path, _file: file })
    }

    /// Replaces an earlier guard's link, and nothing else.
    fn link(&self, path: &Path) -> io::Result<()> {
        if path.read_link().is_ok_and(|target| target.starts_with("/proc")) {
            std::fs::remove_file(path)?;
        }
        std::os::unix::fs::symlink(&self.path, path)
    }
}

/// By their digests, so that the time that it takes tells nothing of the secret.
fn is_same(given: &[u8], secret: &str) -> bool {
    digest(&SHA256, given).as_ref() == digest(&SHA256, secret.as_bytes()).as_ref()
}

/// client-go sends credentials only over TLS. Anyone may see the certificate, so it names no secret.
fn self_signed() -> Result<(CertificateDer<'static>, TlsAcceptor), Box<dyn std::error::Error + Send + Sync>> {
    let key = KeyPair::generate()?;
    let mut parameters = CertificateParams::new(["127.0.0.1".into(), format!("*.{DOMAIN}")])?;
    parameters.distinguished_name.push(DnType::CommonName, "regent guard");
    parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate = parameters.self_signed(&key)?.der().clone();
    let mut config = ServerConfig::builder_with_provider(Arc::new(crypto::provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    config.alpn_protocols = vec![regent_base::serve::ALPN_HTTP2.into(), b"http/1.1".into()];
    Ok((certificate, Arc::new(config).into()))
}
