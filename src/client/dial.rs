//! Opens a byte stream to the API server: TCP, an optional HTTP proxy, TLS.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::uri::Scheme;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use tower::{BoxError, ServiceExt};

use super::Error;
use super::credentials::{ConfigError, Tls};
use super::error::chain;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(15);

pub(super) type Stream = Either<TlsStream<TcpStream>, TcpStream>;

pub(super) struct Dialer {
    server: Uri,
    /// `host:port`, without any user name or password that the URL may carry.
    pub(super) host: String,
    tcp: HttpConnector,
    proxy: Option<Tunnel<HttpConnector>>,
    tls: Option<(Tls, ServerName<'static>)>,
}

impl Dialer {
    pub(super) fn new(config: &kube::Config) -> Result<Self, ConfigError> {
        let server = config.cluster_url.clone();
        let (Some(name), Some(scheme @ ("http" | "https"))) = (server.host(), server.scheme_str()) else {
            return Err(ConfigError::Invalid("the server's URL must look like https://host:port".into()));
        };
        let host = server.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"));
        let tls = if scheme == "https" {
            let name = config.tls_server_name.as_deref().unwrap_or(name.trim_matches(['[', ']']));
            let name = ServerName::try_from(name.to_owned())
                .map_err(|_| ConfigError::Invalid(format!("{name:?} is not a host name or an IP address")))?;
            Some((Tls::new(config)?, name))
        } else {
            None
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(2));
        let proxy = config.proxy_url.as_ref().map(|url| tunnel(url, tcp.clone())).transpose()?;
        Ok(Self { server, host, tcp, proxy, tls })
    }

    /// What the server's URL puts before every path, without a trailing slash.
    pub(super) fn path_prefix(&self) -> &str {
        self.server.path().trim_end_matches('/')
    }

    /// The settings for a new connection. They are another `Arc` once the client certificate is replaced.
    pub(super) fn tls_settings(&self) -> Option<Arc<ClientConfig>> {
        self.tls.as_ref().map(|(tls, _)| tls.current())
    }

    pub(super) async fn dial(&self, settings: Option<Arc<ClientConfig>>) -> Result<Stream, Error> {
        let attempt = async {
            let tcp = match &self.proxy {
                Some(proxy) => proxy.clone().oneshot(self.server.clone()).await?.into_inner(),
                None => self.tcp.clone().oneshot(self.server.clone()).await?.into_inner(),
            };
            Ok::<_, BoxError>(match settings.zip(self.tls.as_ref()) {
                Some((settings, (_, name))) => {
                    Either::Left(TlsConnector::from(settings).connect(name.clone(), tcp).await?)
                }
                None => Either::Right(tcp),
            })
        };
        let outcome =
            tokio::time::timeout(CONNECT_TIMEOUT, attempt).await.unwrap_or_else(|late| Err(late.into()));
        outcome
            .map_err(|error| Error::NotSent(format!("cannot connect to {}: {}", self.host, chain(&*error))))
    }
}

fn tunnel(url: &Uri, tcp: HttpConnector) -> Result<Tunnel<HttpConnector>, ConfigError> {
    if url.scheme() != Some(&Scheme::HTTP) {
        return Err(ConfigError::Invalid(
            "only http:// proxies are supported; use one, or add the API server to NO_PROXY".into(),
        ));
    }
    let tunnel = Tunnel::new(url.clone(), tcp);
    let login = url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let header = login.and_then(|(login, _)| {
        let login: Vec<u8> = percent_decode_str(login).collect();
        HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login))).ok()
    });
    Ok(match header {
        Some(header) => tunnel.with_auth(header),
        None => tunnel,
    })
}
