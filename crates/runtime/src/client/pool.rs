//! HTTP/1.1 connections, lent to one request at a time.
//!
//! A connection has no task of its own: the request that holds it drives it. So dropping a request closes
//! its connection, and nothing can be sent on behalf of a caller who has given up.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustls::ClientConfig;

use super::dial::{Dialer, Stream};
use super::suspicion::{Suspect, Suspicion};
use super::{Error, MAX_IN_FLIGHT, REQUEST_TIMEOUT};

const MAX_IDLE: usize = 2 * MAX_IN_FLIGHT;
/// Under the API server's 90 s, so that we never send on a connection that it is about to close.
const IDLE_LIFE: Duration = Duration::from_secs(45);
const READ_BUFFER: usize = 64 << 10;

pub(super) struct ConnectionPool {
    pub(super) dialer: Arc<Dialer>,
    pub(super) suspicion: Suspicion,
    idle: Mutex<Vec<(Connection, Instant)>>,
}

pub(super) struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    io: Option<Box<http1::Connection<TokioIo<Stream>, Full<Bytes>>>>,
    tls: Option<Arc<ClientConfig>>,
    suspect: Suspect,
}

impl ConnectionPool {
    pub(super) fn new(dialer: Arc<Dialer>, suspicion: Suspicion) -> Arc<Self> {
        Arc::new(Self { dialer, suspicion, idle: Mutex::default() })
    }

    /// Another pool for the same server and identity.
    pub(super) fn sibling(&self) -> Arc<Self> {
        Self::new(self.dialer.clone(), self.suspicion.clone())
    }

    /// A connection that can send at once.
    pub(super) async fn connection(&self) -> Result<Connection, Error> {
        let tls = self.dialer.tls_settings();
        while let Some(mut connection) = self.take_idle(tls.as_ref()) {
            if connection.ready().await.is_ok() {
                return Ok(connection);
            }
        }
        let stream = TokioIo::new(self.dialer.dial(tls.clone()).await?);
        let closed = |error| Error::NotSent(format!("cannot connect to {}: {error}", self.dialer.host));
        let handshake = http1::Builder::new().max_buf_size(READ_BUFFER).handshake(stream);
        let (sender, io) = handshake.await.map_err(closed)?;
        let mut connection =
            Connection { sender, io: Some(Box::new(io)), tls, suspect: self.suspicion.enrol() };
        connection.ready().await.map_err(closed)?;
        Ok(connection)
    }

    fn take_idle(&self, tls: Option<&Arc<ClientConfig>>) -> Option<Connection> {
        let mut idle = self.idle.lock();
        let oldest = Instant::now().checked_sub(IDLE_LIFE);
        idle.retain(|(connection, since)| {
            Some(*since) > oldest
                && !connection.suspect.is_suspected()
                && connection.tls.as_ref().map(Arc::as_ptr) == tls.map(Arc::as_ptr)
        });
        idle.pop().map(|(connection, _)| connection)
    }

    /// Whatever silenced one connection has likely silenced its idle siblings.
    pub(super) fn discard_idle(&self) {
        self.idle.lock().clear();
    }

    pub(super) async fn send_in_time(
        self: &Arc<Self>,
        connection: Connection,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let outcome = tokio::time::timeout(REQUEST_TIMEOUT, self.send(connection, request)).await;
        outcome.unwrap_or_else(|late| Err(Error::unanswered(late))).inspect_err(|_| self.discard_idle())
    }

    async fn send(
        self: &Arc<Self>,
        mut connection: Connection,
        request: Request<Bytes>,
    ) -> Result<Response<Body>, Error> {
        let mut reply = pin!(connection.sender.send_request(request.map(Full::new)));
        let response = poll_fn(|cx| {
            connection.drive(cx);
            reply.poll_unpin(cx)
        });
        let response = response.await.map_err(Error::unanswered)?;
        connection.suspect.showed_life();
        Ok(response.map(|incoming| Body { incoming, connection: Some(connection), pool: self.clone() }))
    }
}

impl Connection {
    fn drive(&mut self, cx: &mut Context<'_>) {
        // An I/O error reaches the caller through the response or its body.
        if self
            .io
            .as_mut()
            .is_some_and(|io| io.poll_unpin(cx).is_ready() || self.suspect.poll_given_up(cx).is_ready())
        {
            self.io = None;
        }
    }

    async fn ready(&mut self) -> hyper::Result<()> {
        poll_fn(|cx| {
            self.drive(cx);
            self.sender.poll_ready(cx)
        })
        .await
    }
}

/// A response body. Reading it to its end gives the connection back.
pub(crate) struct Body {
    incoming: Incoming,
    connection: Option<Connection>,
    pool: Arc<ConnectionPool>,
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let this = self.get_mut();
        if let Some(connection) = &mut this.connection {
            connection.drive(cx);
        }
        let frame = ready!(Pin::new(&mut this.incoming).poll_frame(cx));
        this.connection.iter_mut().for_each(|connection| connection.suspect.showed_life());
        if frame.is_none()
            && let Some(connection) = this.connection.take().filter(|connection| connection.io.is_some())
        {
            let mut idle = this.pool.idle.lock();
            if idle.len() < MAX_IDLE {
                idle.push((connection, Instant::now()));
            }
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Error::unanswered)))
    }
}
