//! Sends another program's requests, as they are but for their credentials and the stamp.

use std::num::NonZeroUsize;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use lru::LruCache;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::bearer::Bearer;
use super::limiter::RequestLimiter;
use super::send::{Identity, Parts, Route};
use super::upgrade::is_upgrade;
use super::write::Leadership;
use super::{Client, Cluster, Error, Gate, Stamping};

/// kube-controller-manager has about 40 in use, and replaces each once an hour.
const KNOWN_TOKENS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);

pub type Answer = Response<UnsyncBoxBody<Bytes, Error>>;

/// The way to the API server for one program.
pub struct Relay {
    cluster: Cluster,
    gate: Gate,
    needs_stamps: bool,
    closed: CancellationToken,
    own: Sender,
    bearers: Mutex<LruCache<HeaderValue, Sender>>,
}

/// One of the program's identities.
#[derive(Clone)]
pub struct Sender {
    pub(crate) free: Client,
    gated: Client,
}

impl Relay {
    pub(crate) fn new(cluster: Cluster, gate: Gate, needs_stamps: bool) -> Self {
        let closed = CancellationToken::new();
        let own = Sender::new(&cluster, &gate, &closed, || cluster.own_route());
        Self { cluster, gate, needs_stamps, closed, own, bearers: Mutex::new(LruCache::new(KNOWN_TOKENS)) }
    }

    /// With the credentials of our kubeconfig.
    pub fn own(&self) -> Sender {
        self.own.clone()
    }

    /// With this `Authorization` header, and none of our credentials.
    pub fn bearing(&self, authorization: &HeaderValue) -> Sender {
        let new = || {
            let bearer = Arc::new(Bearer::new(authorization.clone(), self.needs_stamps));
            let route = || self.cluster.anonymous_route(Identity::Bearer(bearer.clone()));
            Sender::new(&self.cluster, &self.gate, &self.closed, route)
        };
        self.bearers.lock().get_or_insert(authorization.clone(), new).clone()
    }

    /// Waits out a pause, and a hold on stamping. Unlike the same wait within a write, this one can be dropped.
    pub async fn until_writes_go(&self) {
        let going = async {
            let _ = self.gate.stamping().subscribe().wait_for(|stamping| *stamping != Stamping::Held).await;
            self.gate.unpaused().await;
        };
        self.closed.run_until_cancelled(going).await;
    }

    /// Gives up the writes that wait at the gate, now and from now on.
    pub fn close(&self) {
        self.closed.cancel();
    }
}

impl Sender {
    fn new(cluster: &Cluster, gate: &Gate, closed: &CancellationToken, route: impl Fn() -> Route) -> Self {
        let client = |leadership| {
            let limiter = RequestLimiter::unbounded(closed.clone());
            Client(
                Parts { route: route(), limiter, leadership, relays: true, ..cluster.parts("guard") }.into(),
            )
        };
        let leadership = Leadership {
            gate: gate.clone(),
            observer: Arc::new(|_, _| Vec::new()),
            manager: cluster.own_route(),
        };
        Self { free: client(None), gated: client(Some(leadership)) }
    }

    /// For a request that changes nothing. The answer's body is still to arrive.
    pub async fn read(&self, request: Request<Bytes>) -> Result<Answer, Error> {
        match is_upgrade(&request) {
            true => self.free.upgrade(&request).await.map(whole),
            false => Ok(self.free.send(&request, 0).await?.map(BodyExt::boxed_unsync)),
        }
    }

    /// Through the gate. If this is dropped, the write's outcome stays unknown.
    pub async fn write(&self, request: Request<Bytes>) -> Result<Answer, Error> {
        match is_upgrade(&request) {
            true => self.gated.upgrade(&request).await.map(whole),
            false => self.gated.fetch(request).await.map(whole),
        }
    }
}

pub fn whole(response: Response<Bytes>) -> Answer {
    response.map(|body| Full::new(body).map_err(|never| match never {}).boxed_unsync())
}
