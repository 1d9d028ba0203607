//! Health and metrics over plain HTTP, open to whoever can reach the port.

use std::io;
use std::net::{SocketAddr, TcpListener};

use prometheus::Registry;

use super::{Check, Options, connection, health, listener, metrics, routes};
use crate::lifecycle::Scope;

/// A bound port that is not served yet.
pub(crate) struct PlainServer(TcpListener);

impl PlainServer {
    pub(crate) fn bind(address: SocketAddr) -> io::Result<Self> {
        listener::listen(&Options { address: address.ip(), port: address.port(), ..Options::default() })
            .map(Self)
    }

    /// Serves until `scope` is cancelled. `ready` gives what `/readyz` adds to `live`, at each request.
    pub(crate) fn start(
        self,
        scope: &Scope,
        live: Vec<Check>,
        ready: impl Fn() -> Vec<Check> + Clone + Send + Sync + 'static,
        registry: Registry,
    ) {
        let router = health::changing_routes(live, ready)
            .merge(metrics::routes(registry, Default::default()))
            .fallback(|| std::future::ready(routes::NOT_FOUND));
        let site = connection::Site { scope: scope.clone(), tls: None, router, http2_max_streams: 0 };
        scope.spawn_until_stopped("listener", site.accept(self.0));
    }
}
