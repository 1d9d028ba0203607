//! A port for health, metrics and a user's own routes.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Router;

use crate::Manager;
use crate::manager::Serving;
use crate::serve::{self, KeyPairFiles};

/// A port that every replica serves, from before it campaigns until the end of its stop.
///
/// It has `/healthz`, `/livez`, `/readyz` and `/metrics`, and any routes of yours.
#[derive(Debug)]
#[must_use]
pub struct Server {
    options: serve::Options,
    routes: Router,
}

impl Server {
    /// Plain HTTP, open to whoever can reach it.
    pub fn http(address: SocketAddr) -> Self {
        let mut server = Self::https(address);
        server.options.is_plain = true;
        server
    }

    /// HTTPS, with a self-signed certificate unless you give one. It also has `/status`, for `regent status`.
    ///
    /// The API server decides who may read that and `/metrics`. To ask it, the manager's identity needs the
    /// ClusterRole `system:auth-delegator`; without it those two are closed, and the rest works.
    pub fn https(address: SocketAddr) -> Self {
        let mut options =
            serve::Options { address: address.ip(), port: address.port(), ..Default::default() };
        options.authentication.tolerate_lookup_failure = true;
        Self { options, routes: Router::new() }
    }

    /// Serves HTTPS with these PEM files. They are read again when they change; a bad pair leaves the last good
    /// one in use.
    pub fn certificate(mut self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.options.tls.certificate =
            Some(KeyPairFiles { certificate: certificate.into(), key: key.into() });
        self.options.is_plain = false;
        self
    }

    /// Sets your routes. They come before the manager's, and are open to all. A fallback of theirs is not used.
    pub fn routes(self, routes: Router) -> Self {
        Self { routes, ..self }
    }
}

impl Manager {
    /// Adds a port. Port 0 serves nothing.
    pub fn serve(&mut self, Server { options, routes }: Server) -> &mut Self {
        let reviewer = Some(self.cluster().ungated("access-reviews"));
        let config = serde_json::Map::new().into();
        self.add_server(Serving {
            options,
            authentication: reviewer.clone(),
            authorization: reviewer,
            config,
            guarded_routes: axum::Router::new(),
            own_routes: Some(routes),
        })
    }
}
