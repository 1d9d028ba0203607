//! One request, from the budget to the answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, USER_AGENT};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use regent_base::lifecycle::Moment;

use super::bearer::Bearer;
use super::credentials::Credentials;
use super::error::retry_after_seconds;
use super::limiter::RequestLimiter;
use super::metrics::Metrics;
use super::pool::{Body, ConnectionPool};
use super::service_account::ServiceAccount;
use super::write::Leadership;
use super::{Error, FieldManager, Gate, Path, divert, precondition, protobuf, spread};

/// Just over the API server's own limit, so that its verdict usually arrives first.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(65);
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// For one object of a list or a watch. Far above what etcd stores, even with every byte escaped.
pub(crate) const MAX_OBJECT_BYTES: usize = 64 << 20;
/// A buffer that one large object has grown is cut back to this.
pub(crate) const KEPT_BYTES: usize = 16 << 10;
pub(super) const MAX_THROTTLED_RETRIES: usize = 10;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// One identity, with one budget.
#[derive(Clone)]
pub(crate) struct Client(pub(super) Arc<Parts>);

pub(super) struct Parts {
    pub(super) route: Route,
    pub(super) user_agent: HeaderValue,
    pub(super) limiter: RequestLimiter,
    /// `None` for work that every replica does: the Lease itself, watches and access reviews.
    pub(super) leadership: Option<Leadership>,
    pub(super) metrics: Metrics,
    pub(super) field_manager: Option<FieldManager>,
    pub(super) stand_in: Option<StandIn>,
    /// Whether the requests are another program's, which has its own user agent and its own retries.
    pub(super) relays: bool,
}

/// Answers in place of the API server, in a unit test of a reconcile.
pub(crate) type StandIn = Arc<dyn Fn(Request<Bytes>) -> Response<Bytes> + Send + Sync>;

/// An identity, and connections that suit it.
pub(super) struct Route {
    pub(super) pool: Arc<ConnectionPool>,
    pub(super) identity: Identity,
}

impl Route {
    pub(super) async fn authenticate(&self, headers: &mut HeaderMap) -> Result<(), Error> {
        match &self.identity {
            Identity::Own(credentials) => credentials.add_to(headers).await?,
            Identity::ServiceAccount(account) => drop(headers.insert(AUTHORIZATION, account.bearer().await?)),
            Identity::Bearer(bearer) => drop(headers.insert(AUTHORIZATION, bearer.header.clone())),
        }
        Ok(())
    }
}

pub(super) enum Identity {
    Own(Arc<Credentials>),
    ServiceAccount(ServiceAccount),
    Bearer(Arc<Bearer>),
}

/// A JSON request.
pub(crate) fn request(method: Method, path: &Path, body: impl Into<Bytes>) -> Result<Request<Bytes>, Error> {
    let request = Request::builder().method(method).uri(path.as_str());
    Ok(request.header(ACCEPT, JSON).header(CONTENT_TYPE, JSON).body(body.into())?)
}

impl Client {
    /// The body of a successful answer.
    pub(crate) async fn call(&self, request: Request<Bytes>) -> Result<Bytes, Error> {
        let response = self.fetch(request).await?;
        match response.status() {
            code if code.is_success() => Ok(response.into_body()),
            _ => Err(Error::refused(&response)),
        }
    }

    /// A successful answer, whose body is still to arrive. The caller bounds the time between its parts,
    /// and paces its own retries.
    pub(crate) async fn stream(&self, request: Request<Bytes>) -> Result<Response<Body>, Error> {
        let response = self.send(&request, 0).await?;
        match response.status() {
            code if code.is_success() => Ok(response),
            _ => {
                let (head, body) = response.into_parts();
                let body = as_json(&request, &head.headers, collect(body).await?)?;
                Err(Error::refused(&Response::from_parts(head, body)))
            }
        }
    }

    /// For a caller that gave up on a request sooner than this client would have.
    pub(crate) fn discard_idle_connections(&self) {
        self.0.route.pool.discard_idle();
    }

    /// For a caller who got no answer on one connection, and then got one on a new connection. Every connection to
    /// this server that does not show life within a moment is closed.
    pub(crate) fn suspect_connections(&self) {
        self.0.route.pool.suspicion.raise();
    }

    /// The whole answer, whatever its status.
    pub(super) async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        if let Some(answer) = &self.0.stand_in {
            return Ok(answer(request));
        }
        match self.leadership_for(&request) {
            Some(leadership) if leadership.gate.diverts() => {
                precondition::check(request.method()).await.map(|()| divert::divert(request))
            }
            Some(leadership) => self.write(leadership, &request).await,
            None if self.diverts() => Box::pin(self.read_as_shadow(&request)).await,
            None => self.exchange(&request).await,
        }
    }

    pub(super) async fn exchange(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, Error> {
        let (head, body) = self.send(request, MAX_THROTTLED_RETRIES).await?.into_parts();
        let body = collect(body).await?;
        let labels = [self.host(), request.method().as_str()];
        self.0.metrics.response_size.with_label_values(&labels).observe(body.len() as f64);
        let body = as_json(request, &head.headers, body)?;
        Ok(Response::from_parts(head, body))
    }

    /// Sends again only after an answer which says that nothing was done, and each time through the gate.
    pub(super) async fn send(
        &self,
        request: &Request<Bytes>,
        throttled_retries: usize,
    ) -> Result<Response<Body>, Error> {
        let mut retries = 0;
        loop {
            let sent = Moment::now();
            let response = self.attempt(request).await?;
            let code = response.status();
            let delay = match (code, &self.0.route.identity) {
                (StatusCode::TOO_MANY_REQUESTS, _) if retries < throttled_retries && !self.0.relays => {
                    retry_after_seconds(response.headers())
                        .map(|told| spread(Duration::from_secs(told.into())))
                }
                // The ServiceAccount was deleted, and its tokens with it.
                (StatusCode::UNAUTHORIZED, Identity::ServiceAccount(account)) => {
                    account.forget_token().await;
                    (retries == 0).then_some(Duration::ZERO)
                }
                (StatusCode::UNAUTHORIZED, Identity::Own(credentials)) => {
                    let plugin = credentials.plugin().inspect(|plugin| plugin.refused(sent));
                    (plugin.is_some() && retries == 0).then_some(Duration::ZERO)
                }
                _ => None,
            };
            let Some(delay) = delay else { return Ok(response) };
            collect(response.into_body()).await?;
            let labels = [code.as_str(), self.host(), request.method().as_str()];
            self.0.metrics.retries.with_label_values(&labels).inc();
            self.0.limiter.pause(delay).await?;
            retries += 1;
        }
    }

    async fn attempt(&self, request: &Request<Bytes>) -> Result<Response<Body>, Error> {
        let Parts { limiter, metrics, .. } = &*self.0;
        let (host, verb) = (self.host(), request.method().as_str());
        let queued = Instant::now();
        let _permit = limiter.admit().await?;
        metrics.throttled.with_label_values(&[host, verb]).observe(queued.elapsed().as_secs_f64());

        let mut addressed = self.addressed(request)?;
        let route = match self.leadership_for(request) {
            Some(leadership) => self.sign(leadership, addressed.headers_mut()).await?,
            None => self.0.route.authenticate(addressed.headers_mut()).await.map(|()| &self.0.route)?,
        };
        let started = Instant::now();
        let outcome = self.transmit(&route.pool, addressed).await;
        let status = outcome.as_ref().map(Response::status);
        let code = match &status {
            Ok(code) => code.as_str(),
            Err(Error::GateClosed | Error::Held(_) | Error::Stopping) => return outcome,
            Err(_) => "<error>",
        };
        metrics.requests.with_label_values(&[code, host, verb]).inc();
        metrics.duration.with_label_values(&[host, verb]).observe(started.elapsed().as_secs_f64());
        metrics.request_size.with_label_values(&[host, verb]).observe(request.body().len() as f64);
        tracing::trace!(verb, path = request.uri().path(), code, took = ?started.elapsed(), "request");
        outcome
    }

    fn host(&self) -> &str {
        &self.0.route.pool.dialer.host
    }

    /// `Some` for a write of leader-only work.
    fn leadership_for(&self, request: &Request<Bytes>) -> Option<&Leadership> {
        let is_free =
            |gate: &Gate| request.method().is_safe() || (gate.diverts() && divert::is_question(request));
        self.0.leadership.as_ref().filter(|leadership| !is_free(&leadership.gate))
    }

    pub(super) fn addressed(&self, request: &Request<Bytes>) -> Result<Request<Bytes>, Error> {
        let dialer = &self.0.route.pool.dialer;
        let mut request = request.clone();
        if let Some(field_manager) = &self.0.field_manager {
            field_manager.add_to(&mut request)?;
        }
        if !dialer.path_prefix().is_empty() {
            let prefixed = format!("{}{}", dialer.path_prefix(), request.uri());
            *request.uri_mut() = prefixed.try_into().map_err(http::Error::from)?;
        }
        let headers = request.headers_mut();
        headers.insert(HOST, HeaderValue::from_str(&dialer.host).map_err(http::Error::from)?);
        if !self.0.relays || !headers.contains_key(USER_AGENT) {
            headers.insert(USER_AGENT, self.0.user_agent.clone());
        }
        Ok(request)
    }

    async fn transmit(
        &self,
        pool: &Arc<ConnectionPool>,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let connection = match self.leadership_for(&request) {
            Some(Leadership { gate, .. }) => {
                self.pass_gate(gate, request.method(), || pool.connection()).await?
            }
            None => pool.connection().await?,
        };
        pool.send_in_time(connection, request).await
    }
}

/// Of an object in protobuf only a receipt is left. A library user who asks for protobuf gets it as it is.
fn as_json(request: &Request<Bytes>, answer: &HeaderMap, body: Bytes) -> Result<Bytes, Error> {
    if request.extensions().get::<protobuf::Asked>().is_none() || !protobuf::is_used(answer) {
        return Ok(body);
    }
    let mut json = Vec::with_capacity(256);
    protobuf::transcribe_object(&body, protobuf::meta::RECEIPT, &mut json)?;
    Ok(json.into())
}

pub(super) async fn collect<B>(body: B) -> Result<Bytes, Error>
where
    B: http_body::Body<Error: Into<tower::BoxError>>,
{
    let whole = tokio::time::timeout(REQUEST_TIMEOUT, Limited::new(body, MAX_ANSWER_BYTES).collect()).await;
    let whole = whole.map_err(Error::unanswered)?;
    let cut =
        |error: tower::BoxError| error.downcast().map_or_else(|other| Error::unanswered(&*other), |own| *own);
    Ok(whole.map_err(cut)?.to_bytes())
}
