//! One kube-apiserver. It owns its port and its log, so several can share an etcd and a directory.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;

use super::pki::{FRONT_PROXY_CLIENT, Pki};
use super::{Credentials, Error, File, Port, Process, Program, Signal, User};

/// One of a [`ControlPlane`](super::ControlPlane)'s API servers.
pub struct ApiServer {
    process: Mutex<Option<Arc<Process>>>,
    port: Port,
    pki: Arc<Pki>,
    audit_log: Option<PathBuf>,
    directory: PathBuf,
    flags: Vec<String>,
    is_roomy: bool,
}

impl ApiServer {
    /// `directory` holds the keys, and is the server's working directory.
    pub(super) fn new(
        directory: &Path,
        pki: Arc<Pki>,
        etcd_url: &str,
        audit_log: Option<PathBuf>,
        extra_flags: &[String],
        is_roomy: bool,
    ) -> Result<Self, Error> {
        let port = Port::reserve()?;
        let fixed = [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            // The reconciler refuses to publish a loopback address.
            "--endpoint-reconciler-type=none",
            // With streamed lists on, a plain watch from version 0 fails if the etcd on PATH is older than 3.4.31.
            "--feature-gates=WatchList=false",
            "--authorization-mode=Node,RBAC",
            "--allow-privileged=true",
            "--service-cluster-ip-range=10.96.0.0/12",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
        ];
        let files = [
            ("tls-cert-file", File::ServingCertificate),
            ("tls-private-key-file", File::ServingKey),
            ("client-ca-file", File::CaCertificate),
            ("requestheader-client-ca-file", File::FrontProxyCaCertificate),
            ("proxy-client-cert-file", File::FrontProxyClientCertificate),
            ("proxy-client-key-file", File::FrontProxyClientKey),
            ("service-account-key-file", File::ServiceAccountPublicKey),
            ("service-account-signing-key-file", File::ServiceAccountKey),
        ];
        let mut flags = vec![
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={}", port.number()),
            format!("--requestheader-allowed-names={FRONT_PROXY_CLIENT}"),
        ];
        flags.extend(fixed.map(String::from));
        flags.extend(files.map(|(flag, file)| format!("--{flag}={}", file.name())));
        flags.extend(audit_log.iter().map(|path| format!("--audit-log-path={}", path.display())));
        flags.extend_from_slice(extra_flags);
        Ok(Self {
            process: Mutex::default(),
            port,
            pki,
            audit_log,
            directory: directory.to_owned(),
            flags,
            is_roomy,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Its own audit log, with [`Builder::audit_log`](super::Builder::audit_log). A restart appends to it.
    pub fn audit_log(&self) -> Option<&Path> {
        self.audit_log.as_deref()
    }

    /// The configuration for a client of this server alone.
    pub fn config(&self, user: &User) -> Result<kube::Config, Error> {
        let url = format!("https://{}", self.address()).parse().map_err(Error::api("configure a client"))?;
        let Credentials { certificate, key } = self.pki.cluster.client(user)?;
        // Not loaded from a kubeconfig, as kube would then send loopback traffic to `HTTPS_PROXY`.
        let mut config = kube::Config::new(url);
        config.root_cert = Some(vec![self.pki.cluster.der()]);
        config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
        config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        Ok(config)
    }

    /// Starts the server on its port unless it runs, and waits until it is ready.
    pub async fn start(&self) -> Result<(), Error> {
        let admin = self.config(&User::admin())?.try_into().map_err(Error::api("make a client"))?;
        let program = Program::ApiServer.locate().await?;
        let process = match &mut *self.process.lock() {
            Some(running) if running.exit_status().is_none() => running.clone(),
            slot => slot.insert(Arc::new(self.spawn(&program)?)).clone(),
        };
        process.ready(Program::ApiServer, || usable(&admin)).await
    }

    fn spawn(&self, program: &Path) -> Result<Process, Error> {
        let mut command = Command::new(program);
        // Fewer collections of a small heap make for a cheaper start.
        let tuning = [("GOGC", "400"), ("GOMEMLIMIT", "2GiB")];
        command.env_clear().envs(tuning.into_iter().filter(|_| !self.is_roomy));
        command.current_dir(&self.directory).args(&self.flags);
        Process::spawn(command, self.directory.join(format!("kube-apiserver-{}.log", self.port.number())))
    }

    /// Kills the server, as a crash would. Its port stays reserved, and etcd keeps the data.
    pub async fn stop(&self) -> Result<(), Error> {
        if let Some(process) = self.process() {
            process.signal(Signal::Kill)?;
            process.exited().await;
        }
        Ok(())
    }

    /// Its process, unless it is stopped.
    pub fn process(&self) -> Option<Arc<Process>> {
        self.process.lock().clone().filter(|process| process.exit_status().is_none())
    }
}

impl fmt::Debug for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiServer").field("address", &self.address()).finish_non_exhaustive()
    }
}

async fn usable(admin: &kube::Client) -> Result<(), String> {
    // The server makes these objects in the background, and `/readyz` does not wait for them.
    let paths = [
        "/readyz",
        "/api/v1/namespaces/default",
        "/api/v1/namespaces/kube-node-lease",
        "/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication",
    ];
    for path in paths {
        let request = http::Request::get(path).body(Vec::new().into()).map_err(|e| e.to_string())?;
        let status = admin.send(request).await.map_err(|error| format!("{path}: {error}"))?.status();
        if !status.is_success() {
            return Err(format!("{path}: {status}"));
        }
    }
    Ok(())
}
