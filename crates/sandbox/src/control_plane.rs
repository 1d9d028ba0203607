//! etcd, kube-apiserver and their keys, as one value.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::api_server::ApiServer;
use super::directory::Directory;
use super::etcd::{Etcd, Snapshot};
use super::pki::Pki;
use super::{Credentials, Error, Process, User};

const AUDIT_POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ['system:apiserver']}
  - level: RequestResponse
    omitManagedFields: true
    verbs: [create, update]
    namespaces: [kube-system]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - {level: Metadata}
";

/// A running etcd and kube-apiserver with RBAC. Dropping it kills both and removes their files.
pub struct ControlPlane {
    // Dropped in this order: no server is left writing into a directory that is being removed.
    api_servers: Vec<ApiServer>,
    etcd: Etcd,
    directory: Directory,
    pki: Arc<Pki>,
    kubeconfigs: AtomicUsize,
}

/// Options for a [`ControlPlane`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    flags: Vec<String>,
    audit: bool,
    extra_api_servers: u8,
    is_roomy: bool,
    pki: Option<Arc<Pki>>,
}

/// A file of a [`ControlPlane`]. Keys and certificates are PEM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum File {
    /// The authority behind the serving certificate and all users' certificates.
    CaCertificate,
    /// That authority's key.
    CaKey,
    /// A serving certificate for `127.0.0.1` and `localhost`, which your own servers may use too.
    ServingCertificate,
    /// Its key.
    ServingKey,
    /// The authority whose clients may name a user in request headers.
    FrontProxyCaCertificate,
    /// The certificate that the API server presents to aggregated servers.
    FrontProxyClientCertificate,
    /// Its key.
    FrontProxyClientKey,
    /// The key that signs ServiceAccount tokens.
    ServiceAccountKey,
    /// The key that verifies them.
    ServiceAccountPublicKey,
    /// One JSON audit event a line. It exists only with [`Builder::audit_log`].
    AuditLog,
}

impl File {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::CaCertificate => "ca.crt",
            Self::CaKey => "ca.key",
            Self::ServingCertificate => "apiserver.crt",
            Self::ServingKey => "apiserver.key",
            Self::FrontProxyCaCertificate => "front-proxy-ca.crt",
            Self::FrontProxyClientCertificate => "front-proxy-client.crt",
            Self::FrontProxyClientKey => "front-proxy-client.key",
            Self::ServiceAccountKey => "sa.key",
            Self::ServiceAccountPublicKey => "sa.pub",
            Self::AuditLog => "audit.log",
        }
    }
}

impl Builder {
    /// Records the metadata of every client's requests in [`File::AuditLog`], and for writes of Leases in
    /// `kube-system` the objects too, which tell who led when.
    pub fn audit_log(mut self) -> Self {
        self.audit = true;
        self
    }

    /// Runs `count` more API servers on the same etcd, with the same keys and flags.
    #[doc(hidden)]
    pub fn extra_api_servers(mut self, count: u8) -> Self {
        self.extra_api_servers = count;
        self
    }

    /// Leaves the API server's memory to Go's defaults, as a real cluster does, instead of tuning it for a small test.
    #[doc(hidden)]
    pub fn roomy(mut self) -> Self {
        self.is_roomy = true;
        self
    }

    /// Passes a flag, such as `--runtime-config=batch/v1=false`, to kube-apiserver after the sandbox's own.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Uses the authorities and the ServiceAccount key of `other` instead of new ones.
    #[doc(hidden)]
    pub fn keys_of(mut self, other: &ControlPlane) -> Self {
        self.pki = Some(other.pki.clone());
        self
    }

    /// Starts the servers, installing them if need be, and waits until they are ready.
    pub async fn start(self) -> Result<ControlPlane, Error> {
        let directory = Directory::create(&std::env::temp_dir())?;
        let pki = match self.pki {
            Some(shared) => shared,
            None => Arc::new(Pki::generate()?),
        };
        pki.write(&directory)?;
        let mut flags = Vec::new();
        if self.audit {
            let policy = directory.write("audit-policy.yaml", AUDIT_POLICY)?;
            flags.push(format!("--audit-policy-file={}", policy.display()));
            // In megabytes. A rotation would hide events from readers.
            flags.push("--audit-log-maxsize=100000".into());
        }
        flags.extend(self.flags);

        let etcd = Etcd::start(directory.path()).await?;
        let server = |index| {
            let log = if index == 0 { File::AuditLog.name().into() } else { format!("audit-{index}.log") };
            let log = self.audit.then(|| directory.path().join(log));
            ApiServer::new(directory.path(), pki.clone(), &etcd.url(), log, &flags, self.is_roomy)
        };
        let api_servers = (0..=self.extra_api_servers).map(server).collect::<Result<_, _>>()?;
        let plane = ControlPlane { api_servers, etcd, directory, pki, kubeconfigs: AtomicUsize::new(0) };
        // In turn, or they would race to create the default roles and Namespaces.
        for server in &plane.api_servers {
            server.start().await?;
        }
        Ok(plane)
    }
}

impl ControlPlane {
    /// The default options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.first().address()
    }

    /// A private directory for keys and logs, yours included, that goes with the control plane.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// The absolute path of `file`.
    pub fn path(&self, file: File) -> PathBuf {
        self.directory().join(file.name())
    }

    /// Issues a client certificate for `user`.
    pub fn credentials(&self, user: &User) -> Result<Credentials, Error> {
        self.pki.cluster.client(user)
    }

    /// Writes a new kubeconfig for `user`, and returns its path.
    pub fn kubeconfig(&self, user: &User) -> Result<PathBuf, Error> {
        self.kubeconfig_via(user, self.address())
    }

    /// Like [`ControlPlane::kubeconfig`], for a client that goes through your proxy at `address`.
    #[doc(hidden)]
    pub fn kubeconfig_via(&self, user: &User, address: SocketAddr) -> Result<PathBuf, Error> {
        let name = format!("kubeconfig-{}", self.kubeconfigs.fetch_add(1, Ordering::Relaxed));
        let authority = self.pki.cluster.certificate();
        let document = self.credentials(user)?.kubeconfig(&format!("https://{address}"), &authority);
        self.directory.write(&name, &format!("{document:#}\n"))
    }

    /// The client configuration for `user`.
    pub fn config(&self, user: &User) -> Result<kube::Config, Error> {
        self.first().config(user)
    }

    /// A client for `user`. It belongs to the current runtime, so make one in each test.
    pub fn client(&self, user: &User) -> Result<kube::Client, Error> {
        self.config(user)?.try_into().map_err(Error::api("make a client"))
    }

    /// etcd's process, to freeze for example.
    #[doc(hidden)]
    pub fn etcd(&self) -> &Process {
        self.etcd.process()
    }

    /// Where etcd serves its clients.
    #[doc(hidden)]
    pub fn etcd_url(&self) -> String {
        self.etcd.url()
    }

    /// Copies etcd's data.
    #[doc(hidden)]
    pub fn snapshot(&self) -> Result<Snapshot, Error> {
        self.etcd.snapshot()
    }

    /// Stops the API servers, puts `snapshot` back with no bump of the revision, and starts them again.
    #[doc(hidden)]
    pub async fn restore(&self, snapshot: &Snapshot) -> Result<(), Error> {
        for server in &self.api_servers {
            server.stop().await?;
        }
        self.etcd.restore(snapshot).await?;
        for server in &self.api_servers {
            server.start().await?;
        }
        Ok(())
    }

    /// The API server's process, unless it is stopped.
    #[doc(hidden)]
    pub fn api_server(&self) -> Option<Arc<Process>> {
        self.first().process()
    }

    /// Kills the API server, as a crash would. Its port stays reserved, and etcd keeps the data.
    pub async fn stop_api_server(&self) -> Result<(), Error> {
        self.first().stop().await
    }

    /// Starts a stopped API server on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<(), Error> {
        self.first().start().await
    }

    /// Every API server, stopped ones included.
    #[doc(hidden)]
    pub fn api_servers(&self) -> &[ApiServer] {
        &self.api_servers
    }

    fn first(&self) -> &ApiServer {
        &self.api_servers[0]
    }
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane").field("address", &self.address()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("audit", &self.audit).finish_non_exhaustive()
    }
}
