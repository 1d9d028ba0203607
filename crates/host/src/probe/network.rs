//! TCP and HTTP probes. Each makes a new connection, uses no proxy and follows no redirect.

use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use http::header::{CONNECTION, HOST, USER_AGENT};
use http::uri::Authority;
use http::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Miss, Verdict, tls};
use crate::config::Target;
use crate::launch::Surroundings;

const MAX_HEADER_BYTES: usize = 64 << 10;

pub(crate) struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let endpoint = text.parse().ok().and_then(|authority| Self::of(&authority, None));
        endpoint.ok_or("`tcp` takes a host and port, such as 127.0.0.1:2379")
    }

    fn of(authority: &Authority, usual_port: Option<u16>) -> Option<Self> {
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" => usual_port?,
            _ => authority.port_u16().filter(|_| !authority.as_str().contains('@'))?,
        };
        let host = authority.host().trim_matches(['[', ']']);
        (!host.is_empty() && port != 0).then(|| Self { host: host.into(), port })
    }
}

pub(crate) struct Url {
    endpoint: Endpoint,
    request: Request<String>,
    is_secure: bool,
}

impl Url {
    pub(crate) fn parse(text: &str, has_tls: bool) -> Result<Self, &'static str> {
        let parse = || {
            let uri: Uri = text.parse().ok()?;
            let is_secure =
                ["http", "https"].iter().position(|scheme| uri.scheme_str() == Some(scheme))? == 1;
            let endpoint = Endpoint::of(uri.authority()?, Some(if is_secure { 443 } else { 80 }))?;
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            let request = Request::get(format!("{}{query}", uri.path()))
                .header(HOST, uri.authority()?.as_str())
                .header(USER_AGENT, "regent-probe")
                .header(CONNECTION, "close");
            Some(Self { endpoint, request: request.body(String::new()).ok()?, is_secure })
        };
        let url = parse()
            .ok_or("`http` takes a URL without credentials, such as http://127.0.0.1:10248/healthz")?;
        match (url.is_secure, has_tls) {
            (true, false) => Err("an https URL needs `tls`, with `ca` or `insecureSkipVerify: true`"),
            (false, true) => Err("`tls` needs an https URL"),
            _ => Ok(url),
        }
    }
}

pub(super) struct Call {
    endpoint: Endpoint,
    tls: Option<Arc<rustls::ClientConfig>>,
    request: Option<Request<String>>,
}

impl Call {
    /// Reads the certificates anew, so that renewed ones are used.
    pub(super) fn prepare(target: &Target, surroundings: &Surroundings) -> Result<Self, Miss> {
        let (Target::Http(address, _) | Target::Tcp(address)) = target else {
            return Err(Miss::unusable("it names no address"));
        };
        let values =
            surroundings.environment.values_for([address], &surroundings.node_ip).map_err(Miss::unusable)?;
        let address = address.address(&values);
        let Target::Http(_, files) = target else {
            return Ok(Self {
                endpoint: Endpoint::parse(&address).map_err(Miss::unusable)?,
                tls: None,
                request: None,
            });
        };
        let Url { endpoint, request, .. } = Url::parse(&address, files.is_some()).map_err(Miss::unusable)?;
        let tls =
            files.as_deref().map(|files| tls::client(files, &values)).transpose().map_err(Miss::Unusable)?;
        Ok(Self { endpoint, tls: tls.map(Arc::new), request: Some(request) })
    }

    pub(super) async fn resolve(&self) -> Result<Vec<SocketAddr>, Miss> {
        let addresses = tokio::net::lookup_host((self.endpoint.host.as_str(), self.endpoint.port)).await;
        Ok(addresses.map_err(|_| Miss::unusable("its host name does not resolve"))?.collect())
    }

    pub(super) async fn make(self, addresses: &[SocketAddr]) -> Verdict {
        let host = self.endpoint.host;
        let stream = TcpStream::connect(addresses).await.map_err(|error| miss(&error))?;
        let Some(request) = self.request else { return Ok(()) };
        let Some(tls) = self.tls else { return ask(stream, request).await };
        let name = ServerName::try_from(host).map_err(|_| Miss::unusable("its host is not a valid name"))?;
        ask(TlsConnector::from(tls).connect(name, stream).await.map_err(|error| miss(&error))?, request).await
    }
}

async fn ask(stream: impl AsyncRead + AsyncWrite + Unpin, request: Request<String>) -> Verdict {
    let mut builder = hyper::client::conn::http1::Builder::new();
    let handshake = builder.max_buf_size(MAX_HEADER_BYTES).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| miss(&error))?;
    // The connection hands its result to the request, or else ends with an error of its own.
    let response = tokio::select! {
        biased;
        Err(error) = connection => Err(error),
        response = sender.send_request(request) => response,
    };
    match response.map_err(|error| miss(&error))?.status() {
        status if status.is_success() || status.is_redirection() => Ok(()),
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => Err(Miss::Unusable(format!(
            "HTTP {}; give it a client certificate that is let in",
            status.as_u16()
        ))),
        status => Err(Miss::Failed(format!("HTTP {}", status.as_u16()))),
    }
}

/// Goes by the kind of error alone, since a message may quote the host.
fn miss(error: &(dyn Error + 'static)) -> Miss {
    let mut causes = std::iter::successors(Some(error), |error| (*error).source());
    let Some(error) = causes.find_map(|cause| cause.downcast_ref::<io::Error>()) else {
        return Miss::Failed("the answer is cut off, or is not HTTP".into());
    };
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(_)) => {
            Miss::unusable("the server's certificate is expired, for another name, or not signed by `tls.ca`")
        }
        Some(rustls::Error::AlertReceived(alert)) if *alert != rustls::AlertDescription::InternalError => {
            Miss::Unusable(format!("the server refuses the TLS handshake ({alert:?}); check `tls.cert`"))
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            Miss::unusable("the server does not speak TLS; use an http URL")
        }
        _ => Miss::Failed(error.kind().to_string()),
    }
}
