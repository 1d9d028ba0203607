//! exec and port-forward, through a real API server to a kubelet that echoes.

use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use k8s_openapi::api::core::v1::{Node, Pod};
use regent::kube::api::{Api, AttachParams};
use regent::sandbox::{ControlPlane, Ending, Replica, Signal, User};
use regent::{Election, Manager};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use crate::harness::{Cluster, PATIENCE, open_acceptor};

const TAKEOVER: Duration = Duration::from_secs(2);

/// Each message begins with its channel. A forwarded port first announces itself on both of its channels.
#[allow(clippy::result_large_err, reason = "tungstenite chooses the callback's type")]
async fn echo(stream: TcpStream, tls: TlsAcceptor) -> anyhow::Result<()> {
    let mut is_exec = false;
    let agree = |request: &Request, mut response: Response| {
        is_exec = request.uri().path().starts_with("/exec/");
        response.headers_mut().insert("sec-websocket-protocol", "v4.channel.k8s.io".parse().unwrap());
        Ok(response)
    };
    let mut socket = tokio_tungstenite::accept_hdr_async(tls.accept(stream).await?, agree).await?;
    for channel in (0..2).filter(|_| !is_exec) {
        socket.send(Message::binary(vec![channel, 80, 0])).await?;
    }
    while let Some(Message::Binary(message)) = socket.next().await.transpose()? {
        socket.send(Message::binary([&[u8::from(is_exec)], &message[1..]].concat())).await?;
    }
    Ok(())
}

/// Runs `test` on a cluster in which `default/web` has such a kubelet.
pub async fn with_echoing_pod(test: impl AsyncFnOnce(&Cluster)) {
    // The server then relays the WebSocket as it is, as it does for a forwarded port.
    let builder = ControlPlane::builder()
        .api_server_flag("--feature-gates=TranslateStreamCloseWebsocketRequests=false")
        .api_server_flag("--disable-admission-plugins=ServiceAccount");
    let cluster = Cluster::unaudited(builder).await;
    let (kubelet, tls) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), open_acceptor(&cluster));
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet.local_addr().unwrap().port()}},
    });
    let node: Node = serde_json::from_value(json!({"metadata": {"name": "echo"}, "status": status})).unwrap();
    Api::all(cluster.admin()).create(&Default::default(), &node).await.unwrap();
    let spec = json!({"nodeName": "echo", "containers": [{"name": "app", "image": "v1"}]});
    cluster.create::<Pod>("default", json!({"metadata": {"name": "web"}, "spec": spec})).await;

    let serve = async {
        let mut connections = tokio::task::JoinSet::new();
        loop {
            connections.spawn(echo(kubelet.accept().await.unwrap().0, tls.clone()));
        }
    };
    tokio::select! {
        outcome = timeout(PATIENCE, test(&cluster)) => outcome.unwrap(),
        () = serve => {}
    }
}

#[tokio::test]
async fn exec_and_port_forward_work_while_leading_wait_in_a_pause_and_end_with_the_term() {
    with_echoing_pod(use_streams).await;
}

async fn use_streams(cluster: &Cluster) {
    let (config, (give, mut clients)) = (cluster.config(&User::admin()).unwrap(), mpsc::unbounded_channel());
    let done = Arc::new(tokio::sync::Notify::new());
    let (released, is_done) = (give.clone(), done.clone());
    let replica = Replica::start(async move {
        let mut manager = Manager::new(config)?;
        let [lease, renew, retry] = [60, 50, 2].map(Duration::from_secs);
        let election =
            Election::new("default", "streams").timing(lease, renew, retry).takeover_after(TAKEOVER);
        manager.election(Some(election)).shutdown_timeout(PATIENCE);
        manager.while_leading("leader's", async move |task| {
            give.send(task.client()).map_err(|_| "nobody listens")
        });
        manager.on_every_replica("after the release", async move |task| {
            task.stopping().await;
            released.send(task.client()).map_err(|_| "nobody listens")?;
            is_done.notified().await;
            Ok::<_, &str>(())
        });
        Ok::<_, regent::Error>(manager)
    });
    let pods = Api::<Pod>::default_namespaced(clients.recv().await.unwrap());
    let interactive = AttachParams::default().stdin(true).stderr(false);
    let mut process = pods.exec("web", ["cat"], &interactive).await.unwrap();
    let (mut input, mut output, mut heard) = (process.stdin().unwrap(), process.stdout().unwrap(), [0; 5]);
    input.write_all(b"hello").await.unwrap();
    output.read_exact(&mut heard).await.unwrap();
    assert_eq!(&heard, b"hello");

    let mut forwarder = pods.portforward("web", &[80]).await.unwrap();
    let mut stream = forwarder.take_stream(80).unwrap();
    stream.write_all(b"world").await.unwrap();
    stream.read_exact(&mut heard).await.unwrap();
    assert_eq!(&heard, b"world");

    // The server goes on relaying without etcd, so only the gate can hold this back.
    cluster.etcd().signal(Signal::Stop).unwrap();
    sleep(TAKEOVER).await;
    input.write_all(b"pause").await.unwrap();
    let early = timeout(Duration::from_secs(1), output.read_exact(&mut heard)).await;
    cluster.etcd().signal(Signal::Continue).unwrap();
    assert!(early.is_err(), "a write passed the paused gate");
    output.read_exact(&mut heard).await.unwrap();
    assert_eq!(&heard, b"pause");

    replica.stop();
    clients.recv().await.unwrap();
    let refusal = pods.exec("web", ["cat"], &interactive).await.err().unwrap();
    assert!(refusal.to_string().contains("does not hold the Lease"), "{refusal}");
    let _ = input.write_all(b"late!").await;
    assert!(output.read_exact(&mut heard).await.is_err(), "a write passed the shut gate");
    done.notify_one();
    assert_eq!(replica.ended().await, Ending::Stopped);
}
