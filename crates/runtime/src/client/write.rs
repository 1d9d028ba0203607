//! What a gated write needs beyond any other request: its stamp, its record, and the meaning of a refusal.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use regent_base::lifecycle::Moment;

use super::journal::{self, Effect, Pending, WriteObserver};
use super::send::{Identity, Route};
use super::stamp::{Principal, Stamping, impersonates, is_impersonation_refusal};
use super::{Client, Error, Gate, GateState, Passage, Path, precondition};

/// An API server that has just started refuses impersonation until it has read the roles. If the refusal
/// lasts, the fence's probe turns stamping off well within these tries.
const IMPERSONATION_TRIES: usize = 24;
const IMPERSONATION_PAUSE: Duration = Duration::from_millis(250);

/// What ties a client to the term.
pub(super) struct Leadership {
    pub(super) gate: Gate,
    pub(super) observer: WriteObserver,
    /// The manager's own identity, which does the impersonating.
    pub(super) manager: Route,
}

impl Client {
    pub(super) async fn write(
        &self,
        leadership: &Leadership,
        request: &Request<Bytes>,
    ) -> Result<Response<Bytes>, Error> {
        let Leadership { gate, observer, .. } = leadership;
        let (mut tries, mut refused_since) = (1, None);
        loop {
            let pending = Pending::new(gate.unanswered().begin(), observer, request);
            let outcome = self.exchange(request).await;
            match &outcome {
                Ok(response) if response.status().is_server_error() => drop(pending),
                Err(error) if error.outcome_is_unknown() => drop(pending),
                Ok(response) if response.status().is_success() => pending.succeeded(response.body()),
                _ => pending.had_no_effect(),
            }
            let response = outcome?;
            if response.status() != StatusCode::FORBIDDEN {
                return Ok(response);
            }
            let refusal = Error::refused(&response);
            if gate.stamp().is_some_and(|stamp| stamp.was_refused(&refusal)) {
                gate.end(GateState::Fenced);
                return Err(Error::GateClosed);
            }
            if !is_impersonation_refusal(&refusal) || self.is_impersonating(request.headers()) {
                return Ok(response);
            }
            if tries == IMPERSONATION_TRIES {
                let remedy = "apply the output of this release's `regent fence manifest`";
                return Err(Error::NotSent(format!("the write cannot be stamped: {refusal}; {remedy}")));
            }
            if let Identity::Bearer(bearer) = &self.0.route.identity
                && bearer.is_uncovered(*refused_since.get_or_insert_with(Moment::now))
            {
                tries += 1;
                continue;
            }
            // Not simply sent again without the stamp: that would be a write which the fence cannot stop.
            gate.doubt_stamping();
            self.0.limiter.pause(IMPERSONATION_PAUSE).await?;
            tries += 1;
        }
    }

    /// Opens a connection with `connect`, and returns it at a moment when a write may leave on it. Nothing may wait
    /// between that and the send.
    pub(super) async fn pass_gate<C, Connecting: Future<Output = Result<C, Error>>>(
        &self,
        gate: &Gate,
        method: &Method,
        connect: impl Fn() -> Connecting,
    ) -> Result<C, Error> {
        loop {
            self.0.limiter.unless_draining(gate.unpaused()).await?;
            let connection = connect().await?;
            self.0.limiter.unless_draining(precondition::check(method)).await??;
            match gate.passage() {
                Passage::Open => return Ok(connection),
                Passage::Shut => return Err(Error::GateClosed),
                // The connection and the precondition may not outlast the pause.
                Passage::Paused => {}
            }
        }
    }

    /// Gives a write its credentials and, if stamping is on, its stamp. Returns the route to send it by.
    pub(super) async fn sign<'a>(
        &'a self,
        leadership: &'a Leadership,
        headers: &mut http::HeaderMap,
    ) -> Result<&'a Route, Error> {
        let mut stamping = leadership.gate.stamping().subscribe();
        let permitted =
            async { stamping.wait_for(|stamping| *stamping != Stamping::Held).await.map(|now| now.clone()) };
        let stamping = self.0.limiter.unless_draining(permitted).await?;
        let (Ok(Stamping::As(manager)), Some(stamp)) = (stamping, leadership.gate.stamp()) else {
            self.0.route.authenticate(headers).await?;
            return Ok(&self.0.route);
        };
        let route = &self.0.route;
        let principal = match &route.identity {
            // Another identity in its place would have other rights.
            Identity::Own(_) if self.is_impersonating(headers) => {
                route.authenticate(headers).await?;
                stamp.add_term_to(headers)?;
                return Ok(route);
            }
            Identity::Own(_) => Cow::<Principal>::Borrowed(&manager),
            Identity::ServiceAccount(account) => Cow::Owned(account.principal()),
            Identity::Bearer(bearer) => match bearer.stamp_as(self, impersonates(headers)).await? {
                Some(principal) => Cow::Owned(principal),
                None => return route.authenticate(headers).await.map(|()| route),
            },
        };
        leadership.manager.authenticate(headers).await?;
        stamp.add_to(headers, &principal)?;
        Ok(&leadership.manager)
    }

    /// Whether a relayed request asks for an impersonation of its own.
    fn is_impersonating(&self, headers: &http::HeaderMap) -> bool {
        self.0.relays && impersonates(headers)
    }

    /// Records something that was learnt about the resource at `path`, as if we had written it.
    pub(super) fn note(&self, path: &Path, effect: Effect) {
        if let Some(leadership) = &self.0.leadership {
            journal::note(&leadership.observer, &Method::GET, path.as_str(), effect, &[]);
        }
    }
}
