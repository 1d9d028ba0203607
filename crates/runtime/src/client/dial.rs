//! Opens a byte stream to the API server: TCP, an optional proxy, TLS.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower::{BoxError, Service, ServiceExt};

use super::error::chain;
use super::tls::Tls;
use super::{ConfigError, Error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The kernel gives up on a connection whose peer has been silent for three times this long.
const KEEPALIVE: Duration = Duration::from_secs(9);

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Io for T {}

pub(super) type Stream = Box<dyn Io>;

pub(super) struct Dialer {
    server: Uri,
    /// `host:port`, without any user name or password that the URL may carry.
    pub(super) host: String,
    tcp: HttpConnector,
    proxy: Option<Proxy>,
    tls: Option<(Tls, ServerName<'static>)>,
}

struct Proxy {
    kind: ProxyKind,
    /// With a port, and without the login.
    url: Uri,
    login: Option<(String, String)>,
}

enum ProxyKind {
    Http,
    Https(ServerName<'static>),
    Socks,
}

impl Dialer {
    pub(super) fn new(config: &kube::Config, tls: Option<Tls>) -> Result<Self, ConfigError> {
        let server = config.cluster_url.clone();
        let (Some(name), Some("http" | "https")) = (server.host(), server.scheme_str()) else {
            return Err(ConfigError::Invalid("the server's URL must look like https://host:port".into()));
        };
        let host = server.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"));
        let name = config.tls_server_name.as_deref().filter(|name| !name.is_empty()).unwrap_or(name);
        let tls = tls.map(|tls| server_name(name).map(|name| (tls, name))).transpose()?;
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(2));
        let proxy = config.proxy_url.as_ref().map(Proxy::new).transpose()?;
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
            let stream = match &self.proxy {
                Some(proxy) => proxy.tunnel(self, settings.clone()).await?,
                None => Box::new(self.tcp.clone().oneshot(self.server.clone()).await?.into_inner()),
            };
            secure(stream, settings.zip(self.tls.as_ref().map(|(_, name)| name.clone()))).await
        };
        let outcome =
            tokio::time::timeout(CONNECT_TIMEOUT, attempt).await.unwrap_or_else(|late| Err(late.into()));
        let by = if self.proxy.is_some() { " through its proxy" } else { "" };
        outcome.map_err(|error| {
            Error::NotSent(format!("cannot connect to {}{by}: {}", self.host, chain(&*error)))
        })
    }
}

async fn secure(
    stream: Stream,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
) -> Result<Stream, BoxError> {
    Ok(match tls {
        Some((settings, name)) => Box::new(TlsConnector::from(settings).connect(name, stream).await?),
        None => stream,
    })
}

fn server_name(name: &str) -> Result<ServerName<'static>, ConfigError> {
    ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
        .map_err(|_| ConfigError::Invalid(format!("{name:?} is not a host name or an IP address")))
}

impl Proxy {
    fn new(url: &Uri) -> Result<Self, ConfigError> {
        let invalid =
            || ConfigError::Invalid("its proxy is not an http://, https:// or socks5:// URL".into());
        let host = url.host().ok_or_else(invalid)?;
        let (kind, usual_port) = match url.scheme_str() {
            Some("http") | None => (ProxyKind::Http, 80),
            Some("https") => (ProxyKind::Https(server_name(host)?), 443),
            Some("socks5" | "socks5h") => (ProxyKind::Socks, 1080),
            Some(_) => return Err(invalid()),
        };
        let login =
            url.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(login, _)| {
                let text = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
                let (user, password) = login.split_once(':').unwrap_or((login, ""));
                (text(user), text(password))
            });
        let url = format!("http://{host}:{}", url.port_u16().unwrap_or(usual_port))
            .parse()
            .map_err(|_| invalid())?;
        Ok(Self { kind, url, login })
    }

    /// As in client-go, the server's TLS settings also serve for an `https://` proxy.
    async fn tunnel(&self, dialer: &Dialer, settings: Option<Arc<ClientConfig>>) -> Result<Stream, BoxError> {
        let tls = match &self.kind {
            ProxyKind::Https(name) => {
                Some((settings.ok_or("an https:// proxy needs an https:// server")?, name.clone()))
            }
            ProxyKind::Http | ProxyKind::Socks => None,
        };
        let tcp = dialer.tcp.clone().oneshot(self.url.clone()).await?.into_inner();
        let connected = Connected(Some(secure(Box::new(tcp), tls).await?));
        let (url, server) = (self.url.clone(), dialer.server.clone());
        let stream = match (&self.kind, self.login.clone()) {
            (ProxyKind::Socks, None) => SocksV5::new(url, connected).oneshot(server).await?,
            (ProxyKind::Socks, Some((user, password))) => {
                SocksV5::new(url, connected).with_auth(user, password).oneshot(server).await?
            }
            (_, None) => Tunnel::new(url, connected).oneshot(server).await?,
            (_, Some((user, password))) => {
                let header = HeaderValue::try_from(format!(
                    "Basic {}",
                    BASE64_STANDARD.encode(format!("{user}:{password}"))
                ))?;
                Tunnel::new(url, connected).with_auth(header).oneshot(server).await?
            }
        };
        Ok(stream.into_inner())
    }
}

/// A connector that hands out a stream that is open already.
struct Connected(Option<Stream>);

impl Service<Uri> for Connected {
    type Response = TokioIo<Stream>;
    type Error = std::io::Error;
    type Future = Ready<std::io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<std::io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        ready(self.0.take().map(TokioIo::new).ok_or(std::io::ErrorKind::NotConnected.into()))
    }
}
