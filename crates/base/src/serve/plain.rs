//! Health and metrics over plain HTTP, open to whoever can reach the port.

use std::io;
use std::net::{SocketAddr, TcpListener};

use prometheus::Registry;

use super::{Check, NOT_FOUND, Sharing, connection, health, listen, metrics};
use crate::lifecycle::Scope;

/// A bound port that is not served yet.
pub struct PlainServer(TcpListener);

impl PlainServer {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        listen(address, Sharing::default()).map(Self)
    }

    /// Serves until `scope` is cancelled. `ready` gives what `/readyz` adds to `live`, at each request.
    pub fn start(
        self,
        scope: &Scope,
        live: Vec<Check>,
        ready: impl Fn() -> Vec<Check> + Clone + Send + Sync + 'static,
        registry: Registry,
    ) {
        let router = health::changing_routes(live, ready, None)
            .merge(metrics::routes(registry, Default::default()))
            .fallback(|| std::future::ready(NOT_FOUND));
        let server = connection::HttpServer { scope: scope.clone(), tls: None, router, http2_max_streams: 0 };
        scope.spawn_until_stopped("listener", server.accept(self.0));
    }
}
