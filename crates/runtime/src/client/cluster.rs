//! Makes the clients of one API server, each with its identity and budget.

use std::sync::Arc;

use http::HeaderValue;
use prometheus::Registry;
use tokio_util::sync::CancellationToken;

use super::credentials::{ConfigError, Credentials};
use super::dial::Dialer;
use super::journal::WriteObserver;
use super::limiter::RequestLimiter;
use super::metrics::Metrics;
use super::pool::ConnectionPool;
use super::send::{Identity, Parts, Route};
use super::service_account::ServiceAccount;
use super::suspicion::Suspicion;
use super::tls::{self, Tls};
use super::write::Leadership;
use super::{Client, FieldManager, Gate, Rate, StandIn};

#[derive(Clone)]
pub(crate) struct Cluster {
    credentials: Arc<Credentials>,
    own: Arc<ConnectionPool>,
    /// Connections without the client certificate, which the server would prefer to a bearer token.
    anonymous: Arc<ConnectionPool>,
    metrics: Metrics,
    pub(crate) default_namespace: String,
}

/// What a client for leader-only work is made from.
pub(crate) struct Writer<'a> {
    pub(crate) name: &'a str,
    /// The account in `kube-system` to act as, instead of the manager's own identity.
    pub(crate) service_account: Option<&'a str>,
    pub(crate) field_manager: FieldManager,
    pub(crate) rate: Option<Rate>,
    pub(crate) gate: &'a Gate,
    pub(crate) observer: WriteObserver,
    pub(crate) draining: &'a CancellationToken,
}

impl Cluster {
    pub(crate) fn new(config: &kube::Config, registry: &Registry) -> Result<Self, ConfigError> {
        let metrics = Metrics::new(registry).map_err(|error| ConfigError::Invalid(error.to_string()))?;
        Self::with_metrics(config, metrics)
    }

    /// Another server or identity, counted in the same metrics.
    pub(crate) fn sibling(&self, config: &kube::Config) -> Result<Self, ConfigError> {
        Self::with_metrics(config, self.metrics.clone())
    }

    fn with_metrics(config: &kube::Config, metrics: Metrics) -> Result<Self, ConfigError> {
        let is_secure = config.cluster_url.scheme_str() == Some("https");
        let anonymous = is_secure.then(|| tls::anonymous(config)).transpose()?;
        let credentials = Credentials::new(config, anonymous.as_ref())?;
        let own = match credentials.plugin() {
            Some(plugin) => Some(Tls::Plugin(plugin.clone())),
            None => anonymous.as_ref().map(|anonymous| Tls::new(config, anonymous)).transpose()?,
        };
        let suspicion = Suspicion::default();
        let pool = |tls| {
            Dialer::new(config, tls).map(|dialer| ConnectionPool::new(Arc::new(dialer), suspicion.clone()))
        };
        Ok(Self {
            credentials: Arc::new(credentials),
            own: pool(own)?,
            anonymous: pool(anonymous.map(Tls::Fixed))?,
            metrics,
            default_namespace: config.default_namespace.clone(),
        })
    }

    /// A client for work that every replica does. It shares neither connections nor limits with any other,
    /// so no load elsewhere in the process can hold it up.
    pub(crate) fn ungated(&self, name: &str) -> Client {
        Client(self.parts(name).into())
    }

    /// Like [`Self::ungated`], for work that may write.
    pub(crate) fn ungated_writer(&self, name: &str, field_manager: FieldManager) -> Client {
        Client(Parts { field_manager: Some(field_manager), ..self.parts(name) }.into())
    }

    /// A client that sends nothing.
    pub(crate) fn answered_by(&self, stand_in: StandIn) -> Client {
        Client(Parts { stand_in: Some(stand_in), ..self.parts("test") }.into())
    }

    /// A client whose writes are sent only while the gate is open.
    pub(crate) fn gated(&self, writer: Writer<'_>) -> Client {
        let gated = |route, rate| {
            let leadership = Leadership {
                gate: writer.gate.clone(),
                observer: writer.observer.clone(),
                manager: self.own_route(),
            };
            let parts = Parts {
                route,
                limiter: RequestLimiter::new(rate, writer.draining.clone()),
                leadership: Some(leadership),
                field_manager: Some(writer.field_manager.clone()),
                ..self.parts(writer.name)
            };
            Client(parts.into())
        };
        let route = writer.service_account.map_or_else(
            || self.own_route(),
            |name| {
                let account = ServiceAccount::new(name, gated(self.own_route(), None));
                self.anonymous_route(Identity::ServiceAccount(account))
            },
        );
        gated(route, writer.rate)
    }

    pub(super) fn anonymous_route(&self, identity: Identity) -> Route {
        Route { pool: self.anonymous.clone(), identity }
    }

    pub(super) fn own_route(&self) -> Route {
        Route { pool: self.own.clone(), identity: Identity::Own(self.credentials.clone()) }
    }

    pub(super) fn parts(&self, name: &str) -> Parts {
        const PRODUCT: &str = concat!("regent/", env!("CARGO_PKG_VERSION"));
        let user_agent =
            HeaderValue::try_from(format!("{PRODUCT} {name}")).unwrap_or(HeaderValue::from_static(PRODUCT));
        Parts {
            route: Route { pool: self.own.sibling(), ..self.own_route() },
            user_agent,
            limiter: RequestLimiter::new(None, CancellationToken::new()),
            leadership: None,
            metrics: self.metrics.clone(),
            field_manager: None,
            stand_in: None,
            relays: false,
        }
    }
}
