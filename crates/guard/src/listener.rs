//! The program's connections to the proxy.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::AUTHORIZATION;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto;
use regent_base::lifecycle::Scope;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::proxy::Proxy;
use crate::refusal::Refusal;

/// A connection that has shown no secret by then is closed.
const INTRODUCTION: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(250);
/// The API server's own limit. Past it, client-go opens another connection.
const MAX_STREAMS: u32 = 1000;
/// For each answer that the program has not read yet.
const SEND_BUFFER: usize = 64 << 10;

/// Returns only if it cannot begin.
pub(crate) async fn serve(listener: std::net::TcpListener, proxy: &Arc<Proxy>, scope: &Scope) -> io::Error {
    let listener = match TcpListener::from_std(listener) {
        Ok(listener) => listener,
        Err(error) => return error,
    };
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                scope.spawn_until_stopped("a connection", converse(stream, proxy.clone(), scope.clone()))
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept the program's connection; trying again");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, proxy: Arc<Proxy>, scope: Scope) {
    let is_program = Arc::new(AtomicBool::new(false));
    let is_stranger = async {
        sleep(INTRODUCTION).await;
        !is_program.load(Relaxed)
    };
    tokio::select! {
        true = is_stranger => {}
        outcome = answer(stream, proxy, scope, is_program.clone()) => if let Err(error) = outcome {
            tracing::debug!(%error, "a connection to the proxy failed");
        },
    }
}

async fn answer(
    stream: TcpStream,
    proxy: Arc<Proxy>,
    scope: Scope,
    is_program: Arc<AtomicBool>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    stream.set_nodelay(true)?;
    let stream = proxy.access.tls.accept(stream).await?;
    let knows_server_name = proxy.access.knows_server_name(stream.get_ref().1.server_name());
    is_program.store(knows_server_name, Relaxed);
    let mut builder = auto::Builder::new(Streams(scope.clone()));
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_send_buf_size(SEND_BUFFER);
    // A program that cancels many requests at once is no attacker.
    builder.http2().max_pending_accept_reset_streams(MAX_STREAMS as usize);
    let service = service_fn(move |request: http::Request<_>| {
        let caller = proxy.access.caller(knows_server_name, request.headers().get(AUTHORIZATION));
        is_program.fetch_or(caller.is_some(), Relaxed);
        let (proxy, scope) = (proxy.clone(), scope.clone());
        // Boxed, since hyper moves the future several times.
        Box::pin(async move {
            let answer = async { proxy.answer(caller.ok_or(Refusal::Stranger)?, request, &scope).await };
            Ok::<_, Infallible>(answer.await.unwrap_or_else(Refusal::into_answer))
        })
    });
    builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await
}

#[derive(Clone)]
struct Streams(Scope);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Streams {
    fn execute(&self, stream: F) {
        self.0.spawn_until_stopped("a request", stream);
    }
}
