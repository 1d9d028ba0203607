//! Probes of processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use regent::sandbox::{File, Port, User};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::rig::{Rig, exists};
use crate::harness::{Cluster, eventually, holds};

/// Answers each request with the present status.
async fn serve(listener: TcpListener, status: Arc<AtomicU16>) {
    while let Ok((mut stream, _)) = listener.accept().await {
        let _ = stream.read(&mut [0; 4096]).await;
        let answer = format!("HTTP/1.1 {} X\r\ncontent-length: 0\r\n\r\n", status.load(Ordering::Relaxed));
        let _ = stream.write_all(answer.as_bytes()).await;
    }
}

#[tokio::test]
async fn a_500_is_a_failure_and_dependants_are_left_alone() {
    let (port, status) = (Port::reserve().unwrap(), Arc::new(AtomicU16::new(200)));
    let probe = format!("{{http: 'http://{}/healthz', period: 50ms, warmUp: 1h}}", port.address());
    let rig = Rig::new(&format!(
        "processes:
  - {{name: runtime, command: [sleep, 1000], restartDelay: 0s, probe: {probe}}}
  - {{name: agent, command: [sleep, 1000], after: [runtime], probe: {probe}}}
  - {{name: port, command: [sleep, 1000], probe: {{tcp: '{}', period: 50ms}}}}",
        port.address()
    ));
    let supervisor = rig.start();
    rig.until("port", |entry| entry["detail"] == "the probe fails: connection refused").await;
    let mut server = tokio::task::JoinSet::new();
    server.spawn(serve(TcpListener::bind(port.address()).await.unwrap(), status.clone()));
    let agent = rig.runs("agent", 0).await;
    rig.runs("port", 0).await;

    status.store(500, Ordering::Relaxed);

    // Restarted once, and then given its warm-up again.
    rig.until("runtime", |entry| entry["restarts"] == 1 && entry["detail"] == "the probe fails: HTTP 500")
        .await;
    rig.probes("runtime", "failure", 5).await;
    rig.probes("agent", "failure", 5).await;
    let detail = &rig.reaches("agent", "failing").await["detail"];
    assert_eq!(detail, "the probe fails: HTTP 500; left alone while runtime is not ready");
    status.store(204, Ordering::Relaxed);
    rig.runs("runtime", 1).await;
    assert_eq!(rig.runs("agent", 0).await, agent);
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_probe_that_hangs_is_killed_with_its_group_while_others_go_on() {
    let rig = Rig::new(
        "processes:
  - name: hanging
    command: [sleep, 1000]
    probe: {exec: [sh, -c, 'sleep 1001 & echo $$$$ $! >>probes; wait'], timeout: 500ms, period: 50ms, warmUp: 1h}
  - name: stuck
    command: [sleep, 1000]
    probe: {exec: [sleep, 1002], timeout: 1h}
  - name: forking
    command: [sleep, 1000]
    probe: {exec: [sh, -c, 'sleep 1003 & echo $! >>probes'], period: 50ms}",
    );
    let supervisor = rig.start();
    rig.until("hanging", |entry| entry["detail"] == "the probe fails: no answer within 500ms").await;
    rig.probes("forking", "success", 5).await;

    let ids: Vec<i32> = rig.read("probes").split_whitespace().map(|id| id.parse().unwrap()).collect();
    eventually("they are killed and reaped", async || holds!(!ids.iter().any(|id| exists(*id)))).await;
    assert_eq!(rig.running("sleep 1002").len(), 1);
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_process_that_never_gets_healthy_is_restarted_after_its_warm_up() {
    let rig = Rig::new(
        "processes:
  - {name: a, command: [./child, a], restartDelay: 0s, probe: {exec: ['false'], period: 20ms, warmUp: 200ms}}",
    );
    let supervisor = rig.start();
    rig.shows("log", "in a crash loop").await;
    assert!(rig.read("log").contains("cause=its probe keeps failing"));
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn an_https_probe_verifies_and_presents_certificates_and_its_own_faults_restart_nothing() {
    let cluster = Cluster::shared().await;
    let entry = |name: &str, tls: &str| {
        let probe = format!(
            "{{http: 'https://{}/metrics', tls: {tls}, period: 50ms, warmUp: 0s}}",
            cluster.address()
        );
        format!("  - {{name: {name}, command: [sleep, 1000], probe: {probe}}}\n")
    };
    let entries = [
        entry("good", "{ca: ca.crt, cert: me.crt, key: me.key}"),
        entry("trusting", "{insecureSkipVerify: true, cert: me.crt, key: me.key}"),
        entry("anonymous", "{ca: ca.crt}"),
        entry("misled", "{ca: other.crt, cert: me.crt, key: me.key}"),
    ];
    let rig = Rig::new(&format!("processes:\n{}", entries.concat()));
    rig.write("ca.crt", std::fs::read(cluster.path(File::CaCertificate)).unwrap());
    rig.write("other.crt", std::fs::read(cluster.path(File::FrontProxyCaCertificate)).unwrap());
    let supervisor = rig.start();
    let says = async |name, text: &str| {
        rig.probes(name, "error", 3).await;
        let entry =
            rig.until(name, |entry| entry["detail"].as_str().is_some_and(|it| it.contains(text))).await;
        assert_eq!((&entry["state"], &entry["restarts"]), (&"failing".into(), &0.into()));
    };
    says("good", "cannot read `tls.key`").await;

    let credentials = cluster.credentials(&User::admin()).unwrap();
    rig.write("me.crt", credentials.certificate);
    rig.write("me.key", credentials.key);

    rig.runs("good", 0).await;
    rig.runs("trusting", 0).await;
    says("anonymous", "HTTP 403").await;
    says("misled", "not signed by `tls.ca`").await;
    rig.stop(&supervisor).await;
}
