//! The webhook example, behind a stand-in for its Service.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use regent::sandbox::{Port, Signal, User};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::examples::launch;
use crate::harness::{Auth, Check, Cluster, Replica, eventually, holds};

/// Sends each new connection to the present backend, and leaves open ones where they are, as a Service does.
async fn forward(listener: TcpListener, backend: Arc<Mutex<SocketAddr>>) {
    let mut connections = JoinSet::new();
    while let Ok((mut near, _)) = listener.accept().await {
        let address = *backend.lock().unwrap();
        connections.spawn(async move {
            tokio::io::copy_bidirectional(&mut near, &mut TcpStream::connect(address).await?).await
        });
    }
}

/// Writes a new self-signed pair, and returns the certificate.
fn issue(directory: &Path) -> String {
    let pair = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    std::fs::write(directory.join("tls.key"), pair.signing_key.serialize_pem()).unwrap();
    std::fs::write(directory.join("tls.crt"), pair.cert.pem()).unwrap();
    pair.cert.pem()
}

async fn register(cluster: &Cluster, url: &str, certificate: &str) {
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]});
    let webhook = json!({
        "name": "maps.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Fail",
        "rules": [rule], "clientConfig": {"url": url, "caBundle": base64::prelude::BASE64_STANDARD.encode(certificate)},
    });
    let kind = "ValidatingWebhookConfiguration";
    let manifest = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "maps"}, "webhooks": [webhook]});
    cluster.kubectl("default").apply(manifest).await;
}

/// Succeeds only if the webhook itself has refused.
async fn is_refused(maps: &kube::Api<ConfigMap>) -> Check {
    let map = serde_json::from_value(json!({"metadata": {"name": "bad"}, "data": {"password": "x"}}))?;
    let answer = maps
        .create(&PostParams { dry_run: true, ..Default::default() }, &map)
        .await
        .err()
        .ok_or("admitted")?;
    holds!(answer.to_string().contains("a password belongs in a Secret"), "{answer}")
}

#[tokio::test]
async fn the_api_server_calls_the_webhook_throughout_a_change_of_leader_and_of_certificate() {
    let cluster = Cluster::dedicated().await;
    let (certificate, maps) = (issue(cluster.directory()), cluster.api::<ConfigMap>("default"));
    let start = async |news: &str| -> Replica {
        let port = Arc::new(Port::reserve().unwrap());
        let flags = [
            format!("--webhook-address={}", port.address()),
            format!("--cert-dir={}", cluster.directory().display()),
        ];
        let replica = launch(&cluster, "webhook", &User::admin())
            .port(port)
            .without("--secure-port")
            .flags(flags)
            .start()
            .await;
        replica.logged(news).await;
        replica.passes("/readyz").await;
        replica
    };
    let (leader, standby) = (start("leading").await, start("standing by").await);
    let (service, backend) = (Port::reserve().unwrap(), Arc::new(Mutex::new(leader.port().address())));
    let mut forwarding = JoinSet::new();
    forwarding.spawn(forward(TcpListener::bind(service.address()).await.unwrap(), backend.clone()));
    let url = format!("https://{}/validate", service.address());
    register(&cluster, &url, &certificate).await;
    eventually("the webhook is in force", async || is_refused(&maps).await).await;
    cluster.create::<ConfigMap>("default", json!({"metadata": {"name": "good"}})).await;

    let calls = async {
        loop {
            is_refused(&maps).await.unwrap();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let change = async {
        leader.signal(Signal::Terminate);
        standby.logged("leading").await;
        assert_eq!(leader.get("/readyz", Auth::Anonymous).await.unwrap().status, 500);
        *backend.lock().unwrap() = standby.port().address();
        assert_eq!(leader.exit_code().await, Some(0));
        eventually("the other is called", async || {
            holds!(standby.metric("webhook_reviews_total", &[]).await? >= 10.)
        })
        .await;
    };
    tokio::select! {
        () = calls => {}
        () = change => {}
    }

    // Only the new certificate is trusted, and the new URL shows when that has taken effect.
    let (renewed, direct) =
        (issue(cluster.directory()), format!("https://{}/validate", standby.port().address()));
    forwarding.shutdown().await;
    register(&cluster, &direct, &renewed).await;
    eventually("the new certificate is served", async || is_refused(&maps).await).await;
}
