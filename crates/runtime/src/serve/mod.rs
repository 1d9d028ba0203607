//! The HTTPS server: health, metrics and configuration, behind delegated authentication and authorization.
//!
//! It starts in two steps. [`Server::bind`] does all that can fail because of this machine, before anything
//! else runs. [`Server::start`] needs nothing of the API server, so probes are answered while that is down.

mod access;
mod error;
mod options;
mod routes;
mod tls;

pub(crate) use access::OpenPath;
pub(crate) use error::Error;
pub(crate) use options::{Authentication, Authorization, ProxyHeaders, Tls};
pub use options::{KeyPairFiles, Options, SniCertificate};
pub(crate) use tls::CipherSuite;
pub use tls::TlsVersion;

use regent_base::lifecycle::Scope;
use regent_base::serve::slis::Slis;
use regent_base::serve::{Check, HttpServer, NOT_FOUND, Sharing, health, listen, metrics};

/// What the server shows, and whom it asks about its callers.
pub(crate) struct Endpoints {
    /// The checks of `/healthz` and `/livez`.
    pub(crate) live: Vec<Check>,
    /// What `/readyz` adds to those. A check here replaces a live one of the same name.
    pub(crate) ready: Vec<Check>,
    pub(crate) metrics: prometheus::Registry,
    /// The body of `/configz`. It must hold no secret.
    pub(crate) config: serde_json::Value,
    /// Further routes, guarded like the rest.
    pub(crate) routes: axum::Router,
    /// A library user's routes. They come first, and are not guarded.
    pub(crate) open_routes: Option<axum::Router>,
    /// Reviews tokens and reads the cluster's client CAs. Without it, a token is ignored.
    pub(crate) authentication: Option<kube::Client>,
    /// Reviews access. Without it, only the open paths and `system:masters` get in.
    pub(crate) authorization: Option<kube::Client>,
}

/// A bound port that is not served yet. It holds nothing when serving is turned off.
pub(crate) struct Server(Option<Bound>);

struct Bound {
    listener: std::net::TcpListener,
    tls: Option<tls::Acceptor>,
    trust: access::Trust,
    options: Options,
}

impl Server {
    /// Loads the certificates and binds the port.
    pub(crate) fn bind(options: Options) -> Result<Self, Error> {
        if options.port == 0 {
            return Ok(Self(None));
        }
        let trust = access::Trust::load(&options.authentication)?;
        let tls = (!options.is_plain).then(|| tls::Acceptor::load(&options)).transpose()?;
        let address = (options.address, options.port).into();
        let sharing = Sharing { address: options.share_address, port: options.share_port };
        let listener = listen(address, sharing).map_err(|source| Error::Bind { address, source })?;
        Ok(Self(Some(Bound { listener, tls, trust, options })))
    }

    /// Serves until `scope` is cancelled. It may be called from outside the scope's runtime.
    pub(crate) fn start(self, scope: &Scope, endpoints: Endpoints) {
        let Some(Bound { listener, tls, trust, options }) = self.0 else { return };
        let Endpoints {
            live,
            ready,
            metrics,
            config,
            routes: further,
            open_routes,
            authentication,
            authorization,
        } = endpoints;
        let slis = Slis::new().ok().filter(|_| !options.is_plain);
        let further = further.merge(slis.as_ref().map(Slis::routes).unwrap_or_default());
        let basics =
            health::routes(live, ready, slis).merge(metrics::routes(metrics, options.metrics.clone()));
        let ours = if options.is_plain {
            basics.fallback(|| std::future::ready(NOT_FOUND))
        } else {
            let guard = access::Guard::start(scope, &options, trust, authentication, authorization);
            routes::guarded(basics.merge(routes::configz(&config)).merge(further), guard)
        };
        let router = routes::in_front(open_routes, ours);
        let server = HttpServer {
            scope: scope.clone(),
            tls: tls.map(|tls| Box::new(tls) as _),
            router,
            http2_max_streams: options.http2_max_streams,
        };
        scope.spawn_until_stopped("listener", server.accept(listener));
    }
}
