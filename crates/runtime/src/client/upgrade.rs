//! WebSocket requests: exec, attach and port-forward. They are GETs, but they act, so they pass the gate.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures::future::BoxFuture;
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::dial::Stream;
use super::send::collect;
use super::unanswered::UnderWay;
use super::{Client, Error, Gate, Passage, REQUEST_TIMEOUT};

/// Whether it asks to change the protocol, as for exec.
pub fn is_upgrade<B>(request: &Request<B>) -> bool {
    request.headers().contains_key(http::header::UPGRADE)
}

impl Client {
    /// On a connection of its own, which the answer's extensions hand to the caller.
    pub(super) async fn upgrade(&self, request: &Request<Bytes>) -> Result<Response<Bytes>, Error> {
        if self.diverts() {
            return Err(Error::NotSent(
                "a replica in shadow mode opens no exec, attach or port-forward".into(),
            ));
        }
        let _permit = self.0.limiter.admit().await?;
        let mut request = self.addressed(request)?;
        let route = match &self.0.leadership {
            Some(leadership) => self.sign(leadership, request.headers_mut()).await?,
            None => self.0.route.authenticate(request.headers_mut()).await.map(|()| &self.0.route)?,
        };
        let gate = self.0.leadership.as_ref().map_or_else(Gate::endless, |it| it.gate.clone());
        let (dialer, mut under_way) = (&route.pool.dialer, gate.unanswered().begin());
        // It counts only for as long as it is open.
        under_way.settle();
        let stream = self.pass_gate(&gate, &Method::POST, || dialer.dial(dialer.tls_settings())).await?;
        let stream = GatedStream { stream, gate, pause: None, _under_way: under_way };
        let handshake = http1::handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(Error::unanswered)?;
        // It owns the sender, so that a connection which was not upgraded ends with it.
        let exchange = async move {
            let answer = sender.send_request(request.map(Full::new)).await.map_err(Error::unanswered)?;
            let (head, body) = answer.into_parts();
            let is_upgraded = head.status == StatusCode::SWITCHING_PROTOCOLS;
            Ok(Response::from_parts(head, if is_upgraded { Bytes::new() } else { collect(body).await? }))
        };
        let both = futures::future::join(exchange, connection.with_upgrades());
        tokio::time::timeout(REQUEST_TIMEOUT, both).await.map_err(Error::unanswered)?.0
    }
}

/// The stream outlives its request, so each write asks the gate again.
struct GatedStream {
    stream: Stream,
    gate: Gate,
    pause: Option<BoxFuture<'static, Passage>>,
    _under_way: UnderWay,
}

impl AsyncRead for GatedStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for GatedStream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            match self.gate.passage() {
                Passage::Open => return Pin::new(&mut self.stream).poll_write(cx, bytes),
                Passage::Shut => return Poll::Ready(Err(io::Error::other(Error::GateClosed))),
                Passage::Paused => {
                    let gate = self.gate.clone();
                    self.pause = Some(Box::pin(async move { gate.unpaused().await }));
                }
            }
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
