//! How to serve. The defaults are kube-controller-manager's.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use regent_base::serve::metrics::MetricFilter;

use super::{CipherSuite, OpenPath, TlsVersion};

const REVIEW_TTL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct Options {
    /// An unspecified address of either family means every address of both.
    pub address: IpAddr,
    /// Zero serves nothing.
    pub port: u16,
    /// No TLS, no access control, and so only health and metrics.
    pub is_plain: bool,
    pub share_address: bool,
    pub share_port: bool,
    pub http2: bool,
    pub http2_max_streams: u32,
    pub tls: Tls,
    pub authentication: Authentication,
    pub authorization: Authorization,
    pub metrics: MetricFilter,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: Ipv4Addr::UNSPECIFIED.into(),
            port: 10257,
            is_plain: false,
            share_address: false,
            share_port: false,
            http2: true,
            http2_max_streams: 100,
            tls: Tls::default(),
            authentication: Authentication::default(),
            authorization: Authorization::default(),
            metrics: MetricFilter::default(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Tls {
    /// Self-signed when absent.
    pub certificate: Option<KeyPairFiles>,
    /// Where a self-signed certificate is kept. Without it, each start makes a new one.
    pub directory: Option<PathBuf>,
    pub named: Vec<SniCertificate>,
    pub min_version: TlsVersion,
    /// Empty allows all that we implement. As in Go, the list does not restrict TLS 1.3.
    pub cipher_suites: Vec<CipherSuite>,
    /// By their numbers in TLS. Empty for all.
    pub curves: Vec<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SniCertificate {
    pub files: KeyPairFiles,
    /// Host names, wildcards and addresses. Empty means the names in the certificate.
    pub names: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Authentication {
    /// Looked up in the cluster when absent.
    pub client_ca: Option<PathBuf>,
    /// Looked up in the cluster when absent, and `proxy_headers` with it.
    pub proxy_ca: Option<PathBuf>,
    pub proxy_headers: ProxyHeaders,
    pub skip_lookup: bool,
    pub tolerate_lookup_failure: bool,
    pub token_ttl: Duration,
}

impl Default for Authentication {
    fn default() -> Self {
        Self {
            client_ca: None,
            proxy_ca: None,
            proxy_headers: ProxyHeaders {
                allowed_names: Vec::new(),
                username: vec!["x-remote-user".into()],
                uid: Vec::new(),
                group: vec!["x-remote-group".into()],
                extra_prefix: vec!["x-remote-extra-".into()],
            },
            skip_lookup: false,
            tolerate_lookup_failure: false,
            token_ttl: REVIEW_TTL,
        }
    }
}

/// The headers in which a front proxy names its caller.
#[derive(Clone, Debug)]
pub struct ProxyHeaders {
    /// The common names that a proxy's certificate may have. Empty allows any.
    pub allowed_names: Vec<String>,
    pub username: Vec<String>,
    pub uid: Vec<String>,
    pub group: Vec<String>,
    pub extra_prefix: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Authorization {
    pub open_paths: Vec<OpenPath>,
    pub allowed_ttl: Duration,
    pub denied_ttl: Duration,
}

impl Default for Authorization {
    fn default() -> Self {
        Self {
            open_paths: ["/healthz", "/readyz", "/livez"].map(|path| OpenPath::Exact(path.into())).into(),
            allowed_ttl: REVIEW_TTL,
            denied_ttl: REVIEW_TTL,
        }
    }
}
