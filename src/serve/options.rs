//! How to serve. The defaults are kube-controller-manager's.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;
use std::time::Duration;

use super::{CipherSuite, MetricFilter, OpenPath, TlsVersion};

const REVIEW_TTL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// An unspecified address of either family means every address of both.
    pub(crate) address: IpAddr,
    /// Zero serves nothing.
    pub(crate) port: u16,
    /// No TLS, no access control, and so only health and metrics.
    pub(crate) is_plain: bool,
    pub(crate) share_address: bool,
    pub(crate) share_port: bool,
    pub(crate) http2: bool,
    pub(crate) http2_max_streams: u32,
    pub(crate) tls: Tls,
    pub(crate) authentication: Authentication,
    pub(crate) authorization: Authorization,
    pub(crate) metrics: MetricFilter,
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
pub(crate) struct Tls {
    /// Self-signed when absent.
    pub(crate) certificate: Option<KeyPairFiles>,
    /// Where a self-signed certificate is kept. Without it, each start makes a new one.
    pub(crate) directory: Option<PathBuf>,
    pub(crate) named: Vec<SniCertificate>,
    pub(crate) min_version: TlsVersion,
    /// Empty allows all that we implement. As in Go, the list does not restrict TLS 1.3.
    pub(crate) cipher_suites: Vec<CipherSuite>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KeyPairFiles {
    pub(crate) certificate: PathBuf,
    pub(crate) key: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SniCertificate {
    pub(crate) files: KeyPairFiles,
    /// Host names, wildcards and addresses. Empty means the names in the certificate.
    pub(crate) names: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Authentication {
    /// Looked up in the cluster when absent.
    pub(crate) client_ca: Option<PathBuf>,
    /// Looked up in the cluster when absent, and `proxy_headers` with it.
    pub(crate) proxy_ca: Option<PathBuf>,
    pub(crate) proxy_headers: ProxyHeaders,
    pub(crate) skip_lookup: bool,
    pub(crate) tolerate_lookup_failure: bool,
    pub(crate) token_ttl: Duration,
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
pub(crate) struct ProxyHeaders {
    /// The common names that a proxy's certificate may have. Empty allows any.
    pub(crate) allowed_names: Vec<String>,
    pub(crate) username: Vec<String>,
    pub(crate) uid: Vec<String>,
    pub(crate) group: Vec<String>,
    pub(crate) extra_prefix: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Authorization {
    pub(crate) open_paths: Vec<OpenPath>,
    pub(crate) allowed_ttl: Duration,
    pub(crate) denied_ttl: Duration,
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
