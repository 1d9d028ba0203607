use std::net::TcpListener;
use std::sync::Arc;

use k8s_openapi::api::coordination::v1::Lease;
use regent::sandbox::{Port, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::caller::Caller;
use super::{admin_kubeconfig, idle, serving};
use crate::harness::{Auth, Cluster, PATIENCE, ensure, eventually, unique};

#[tokio::test]
async fn oversized_headers_are_refused() {
    let replica = serving(&[]).await;
    let get = async |size| {
        Caller::default().get(&replica, "/healthz", &format!("X: {}\r\n", "a".repeat(size))).await
    };
    assert!(get(32 << 10).await.starts_with("HTTP/1.1 200"));
    // The reset of a connection with unread input can overtake the answer.
    let answer = get(256 << 10).await;
    assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 431"), "{answer}");
}

#[tokio::test]
async fn silent_connections_neither_pile_up_nor_starve_a_probe() {
    let replica = serving(&[]).await;
    let mut silent = Vec::new();
    for _ in 0..400 {
        silent.push(TcpStream::connect(replica.port().address()).await.unwrap());
    }
    assert_eq!(replica.get("/healthz", Auth::Anonymous).await.unwrap().status, 200);
    #[cfg(target_os = "linux")]
    assert!(replica.metric("process_open_fds", &[]).await.unwrap() < 350.);
}

#[tokio::test]
async fn a_request_that_never_ends_is_cut_off() {
    let replica = serving(&[]).await;
    let mut stream = Caller::default().connect(&replica).await.unwrap();
    stream.write_all(b"GET /healthz HTTP/1.1\r\n").await.unwrap();
    let end = timeout(PATIENCE, stream.read(&mut [0])).await.expect("the connection stays open");
    assert!(!matches!(end, Ok(1)) && replica.is_running());
}

#[tokio::test]
async fn open_connections_hold_up_neither_a_stop_nor_a_restart_after_a_kill() {
    let launch = idle(Cluster::shared().await.regent()).flag("--leader-elect=false");
    let mut held = Vec::new();
    for (signal, code) in [(Signal::Kill, None), (Signal::Terminate, Some(0)), (Signal::Terminate, Some(0))] {
        let replica = launch.start().await;
        replica.passes("/healthz").await;
        let silent = TcpStream::connect(replica.port().address()).await.unwrap();
        let mut stalled = Caller::default().connect(&replica).await.unwrap();
        stalled.write_all(b"GET /healthz HTTP/1.1\r\n").await.unwrap();
        held.push((silent, stalled));
        replica.signal(signal);
        assert_eq!(replica.exit_code().await, code);
        assert!(!replica.log().contains("connection from"), "{}", replica.log());
    }
}

#[tokio::test]
async fn a_taken_port_ends_the_start_before_any_campaign() {
    let cluster = Cluster::shared().await;
    let (port, lease) = (Arc::new(Port::reserve().unwrap()), unique("taken"));
    let _owner = TcpListener::bind(port.address()).unwrap();
    let flags = ["--controllers=".to_owned(), format!("--leader-elect-resource-name={lease}")];
    let replica =
        cluster.regent().flag(admin_kubeconfig(cluster)).flags(flags).port(port.clone()).start().await;
    assert_eq!(replica.exit_code().await, Some(1));
    let line = replica.logged(&format!("cannot bind {}: ", port.address())).await;
    assert!(line.contains("in use") && line.contains("; stop "), "{line}");
    assert!(cluster.api::<Lease>("kube-system").get_opt(&lease).await.unwrap().is_none());
}

#[tokio::test]
async fn two_replicas_share_a_port_only_when_permitted() {
    let flags = ["--permit-port-sharing", "--permit-address-sharing"];
    let first = serving(&flags).await;
    let launch = idle(Cluster::shared().await.regent()).flag("--leader-elect=false").port(first.port());
    assert_eq!(launch.start().await.exit_code().await, Some(1));
    launch.flags(flags).start().await.logged("serving HTTPS").await;
}

#[tokio::test]
async fn a_log_that_nobody_reads_is_dropped_and_counted() {
    let cluster = Cluster::shared().await;
    for is_closed in [false, true] {
        let (reader, writer) = std::io::pipe().unwrap();
        let lease = unique("unread");
        let flags = ["--controllers=", "-v=4", &format!("--leader-elect-resource-name={lease}")];
        let replica =
            cluster.regent().flag(admin_kubeconfig(cluster)).flags(flags).start_with_stderr(writer).await;
        replica.leads().await;
        let _reader = (!is_closed).then_some(reader);
        eventually("lines are dropped", async || {
            // Each connection that ends before its handshake is a debug line.
            for _ in 0..500 {
                TcpStream::connect(replica.port().address()).await?;
            }
            ensure!(replica.metric("regent_log_lines_dropped_total", &[]).await? > 0., "none yet");
            Ok(())
        })
        .await;
        let spec = async || cluster.api::<Lease>("kube-system").get(&lease).await.unwrap().spec.unwrap();
        let before = spec().await.renew_time;
        eventually("the Lease is renewed", async || {
            ensure!(spec().await.renew_time != before, "not yet");
            Ok(())
        })
        .await;
        replica.passes("/healthz").await;
        replica.signal(Signal::Terminate);
        assert_eq!(replica.exit_code().await, Some(0));
        assert_eq!(spec().await.holder_identity.unwrap_or_default(), "");
    }
}
