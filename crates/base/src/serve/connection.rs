//! Accepts connections and speaks HTTP/1.1 or HTTP/2 on each.

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::future::BoxFuture;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;
use tower::ServiceExt;

use super::slots::{Slot, Slots};
use crate::lifecycle::Scope;

pub const ALPN_HTTP2: &[u8] = b"h2";
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// How long an answer that is under way may take once the server stops.
const STOP_GRACE: Duration = Duration::from_millis(100);
const ACCEPT_RETRY: Duration = Duration::from_millis(250);

/// The certificates that a client showed, leaf first. It holds the leaf's key; nothing else is known yet.
#[derive(Clone)]
pub struct PeerChain(pub Arc<[CertificateDer<'static>]>);

/// The server's side of TLS.
pub trait Handshake: Send + Sync {
    fn accept(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<TlsStream<TcpStream>>>;
}

pub struct HttpServer {
    pub scope: Scope,
    /// Without it, plain HTTP/1.1.
    pub tls: Option<Box<dyn Handshake>>,
    pub router: Router,
    pub http2_max_streams: u32,
}

impl HttpServer {
    /// Dropping this future closes the port.
    pub async fn accept(self, listener: std::net::TcpListener) {
        let registered = TcpListener::from_std(listener).and_then(|open| Ok((open.local_addr()?, open)));
        let (address, listener) = match registered {
            Ok(registered) => registered,
            Err(error) => return self.scope.fail("listener", error),
        };
        tracing::info!(%address, "serving {}", if self.tls.is_some() { "HTTPS" } else { "HTTP" });
        let (server, slots) = (Arc::new(self), Slots::default());
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (slot, serving) = (Arc::new(slots.admit()), server.clone());
                    server.scope.spawn(format!("connection from {peer}"), async move {
                        tokio::select! {
                            () = slot.lost() => tracing::debug!(%peer, "closed a quiet connection"),
                            outcome = serving.converse(stream, slot.clone()) => if let Err(error) = outcome {
                                tracing::debug!(%peer, %error, "a connection failed");
                            },
                        }
                    });
                    // Lets an evicted connection close before the next is accepted.
                    tokio::task::yield_now().await;
                }
                Err(error) => {
                    tracing::warn!(%address, %error, "cannot accept a connection; trying again");
                    sleep(ACCEPT_RETRY).await;
                }
            }
        }
    }

    async fn converse(&self, stream: TcpStream, slot: Arc<Slot>) -> Result<(), tower::BoxError> {
        let Some(tls) = &self.tls else {
            return self.answer(stream, slot, PeerChain([].into()), false).await;
        };
        let Some(stream) = self.scope.token().run_until_cancelled(tls.accept(stream)).await.transpose()?
        else {
            return Ok(());
        };
        let session = stream.get_ref().1;
        let chain = PeerChain(session.peer_certificates().unwrap_or_default().into());
        let http2 = session.alpn_protocol() == Some(ALPN_HTTP2);
        self.answer(stream, slot, chain, http2).await
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        slot: Arc<Slot>,
        chain: PeerChain,
        http2: bool,
    ) -> Result<(), tower::BoxError> {
        let mut builder = auto::Builder::new(Streams(self.scope.clone()));
        builder.http1().max_buf_size(MAX_HEADER_BYTES as usize).title_case_headers(true);
        builder.http2().max_header_list_size(MAX_HEADER_BYTES).max_concurrent_streams(self.http2_max_streams);
        let builder = if http2 { builder.http2_only() } else { builder.http1_only() };

        let router = self.router.clone();
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            slot.saw_request();
            request.extensions_mut().insert(chain.clone());
            router.clone().oneshot(request)
        });
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if let Some(outcome) = self.scope.token().run_until_cancelled(connection.as_mut()).await {
            return outcome;
        }
        connection.as_mut().graceful_shutdown();
        timeout(STOP_GRACE, connection).await?
    }
}

/// Gives the tasks of HTTP/2 streams an owner. Each ends when its stream or connection does.
#[derive(Clone)]
struct Streams(Scope);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        self.0.spawn("http/2 stream", stream);
    }
}
