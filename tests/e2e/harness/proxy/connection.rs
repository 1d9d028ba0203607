//! A client's connection, and its twin to the API server.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{Shared, exchange, tls};
use crate::harness::Check;

pub(super) async fn accept(listener: std::net::TcpListener, shared: Arc<Shared>) {
    listener.set_nonblocking(true).unwrap();
    let listener = TcpListener::from_std(listener).unwrap();
    let acceptor = tls::acceptor(&shared.plane);
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        shared.tasks.spawn(disturb(stream, acceptor.clone(), shared.clone()));
    }
}

/// A frozen connection is one that is not polled.
async fn disturb(stream: TcpStream, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let serial = shared.next_serial();
    let mut serving = pin!(serve(stream, acceptor, serial, shared.clone()));
    let mut faults = shared.faults.subscribe();
    loop {
        let (frozen, closed) = {
            let faults = faults.borrow_and_update();
            (serial < faults.frozen_below, serial < faults.closed_below)
        };
        if closed {
            return;
        }
        tokio::select! {
            biased;
            _ = faults.changed() => {}
            _ = &mut serving, if !frozen => return,
        }
    }
}

async fn serve(stream: TcpStream, acceptor: TlsAcceptor, serial: u64, shared: Arc<Shared>) -> Check {
    stream.set_nodelay(true)?;
    let stream = acceptor.accept(stream).await?;
    let connector =
        tls::connector(&shared.plane, stream.get_ref().1.peer_certificates().and_then(<[_]>::first));
    let link = Arc::new(Link { shared, serial, connector, upstream: Mutex::default() });
    let service = service_fn(|request| exchange::handle(link.clone(), request));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

pub(super) struct Link {
    pub(super) shared: Arc<Shared>,
    pub(super) serial: u64,
    connector: TlsConnector,
    upstream: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Link {
    pub(super) async fn forward(&self, request: Request<Full<Bytes>>) -> Check<Response<Incoming>> {
        let idle = self.upstream.lock().take().filter(SendRequest::is_ready);
        let mut upstream = match idle {
            Some(idle) => idle,
            None => self.dial().await?,
        };
        let response = upstream.send_request(request).await?;
        *self.upstream.lock() = Some(upstream);
        Ok(response)
    }

    async fn dial(&self) -> Check<SendRequest<Full<Bytes>>> {
        let mut outcome = Err("there is no API server".into());
        for &server in &self.shared.servers {
            outcome = self.dial_to(server).await;
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn dial_to(&self, server: SocketAddr) -> Check<SendRequest<Full<Bytes>>> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((self.shared.source, 0).into())?;
        socket.set_nodelay(true)?;
        let stream = self.connector.connect(server.ip().into(), socket.connect(server).await?).await?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        self.shared.tasks.spawn(connection);
        Ok(sender)
    }
}
