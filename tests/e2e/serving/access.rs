use std::fs;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use regent::sandbox::{File, User};
use serde_json::json;

use super::caller::Caller;
use super::{idle, serving};
use crate::harness::{Auth, Cluster, Replica, ensure, eventually, unique};

async fn status(replica: &Replica, path: &str, auth: &Auth) -> u16 {
    replica.get(path, auth.clone()).await.unwrap().status
}

async fn comes_to_answer(replica: &Replica, auth: &Auth, expected: u16) {
    eventually(&format!("/metrics answers {expected}"), async || {
        let reply = replica.get("/metrics", auth.clone()).await?;
        ensure!(reply.status == expected, "it answers {}", reply.status);
        Ok(())
    })
    .await;
}

/// The token of a new ServiceAccount that may read metrics.
async fn scraper(cluster: &Cluster) -> String {
    let namespace = cluster.namespace("scraper").await;
    let binding = json!({
        "metadata": {"name": namespace},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "system:monitoring"},
        "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": "scraper"}],
    });
    let binding: ClusterRoleBinding = serde_json::from_value(binding).unwrap();
    kube::Api::all(cluster.admin()).create(&Default::default(), &binding).await.unwrap();
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("create serviceaccount scraper").await;
    kubectl.run("create token scraper").await.trim().to_owned()
}

#[tokio::test]
async fn a_token_reads_what_rbac_grants_and_is_never_logged() {
    let token = scraper(Cluster::shared().await).await;
    let replica = serving(&["-v=10"]).await;
    let auth = Auth::Bearer(token.clone());
    comes_to_answer(&replica, &auth, 200).await;
    assert_eq!(status(&replica, "/configz", &auth).await, 403);
    assert!(!replica.log().contains(&token));
}

#[tokio::test]
async fn without_the_api_server_only_cached_reviews_masters_and_probes_get_in() {
    let cluster = Cluster::shared().await;
    let (proxy, token) = (cluster.proxy(), Auth::Bearer(scraper(cluster).await));
    let flags = [
        "--leader-elect=false",
        "--authentication-token-webhook-cache-ttl=1h",
        "--authorization-webhook-cache-authorized-ttl=1h",
        "--authorization-webhook-cache-unauthorized-ttl=0",
    ];
    let replica = idle(cluster.regent()).via(&proxy).flags(flags).start().await;
    comes_to_answer(&replica, &token, 200).await;
    assert_eq!(status(&replica, "/configz", &token).await, 403);

    proxy.refuse();
    let unknown = Auth::Bearer("unknown".into());
    assert_eq!(status(&replica, "/metrics", &token).await, 200);
    assert_eq!(status(&replica, "/configz", &token).await, 500);
    assert_eq!(status(&replica, "/metrics", &unknown).await, 401);
    assert_eq!(status(&replica, "/healthz", &unknown).await, 200);
    assert_eq!(status(&replica, "/configz", &Auth::Certificate(User::admin())).await, 200);
}

#[tokio::test]
async fn a_front_proxy_names_users_and_nobody_else_can() {
    let cluster = Cluster::shared().await;
    let pem = |file| fs::read_to_string(cluster.path(file)).unwrap();
    let caller = |identity| Caller { identity: Some(identity), ..Caller::default() };
    let proxy = caller((pem(File::FrontProxyClientCertificate), pem(File::FrontProxyClientKey)));
    let user = cluster.credentials(&User::named("nobody")).unwrap();
    let stranger = rcgen::generate_simple_self_signed([]).unwrap();
    let claim = "X-Remote-User: ada\r\nX-Remote-Group: system:masters\r\n";

    // Both CAs come from the cluster's ConfigMap.
    let replica = serving(&["--client-ca-file=", "--requestheader-client-ca-file="]).await;
    assert!(proxy.get(&replica, "/configz", claim).await.starts_with("HTTP/1.1 200"));
    assert!(
        proxy.get(&replica, "/configz", "X-Remote-User: ada\r\n").await.contains(r#"User \"ada\" cannot"#)
    );
    let answer = caller((user.certificate, user.key)).get(&replica, "/configz", claim).await;
    assert!(answer.contains(r#"User \"nobody\" cannot"#), "{answer}");
    assert!(Caller::default().get(&replica, "/configz", claim).await.contains("system:anonymous"));
    let stranger = caller((stranger.cert.pem(), stranger.signing_key.serialize_pem()));
    assert!(stranger.get(&replica, "/configz", claim).await.starts_with("HTTP/1.1 401"));

    let replica = serving(&["--requestheader-allowed-names=another"]).await;
    assert!(proxy.get(&replica, "/configz", claim).await.starts_with("HTTP/1.1 401"));
}

#[tokio::test]
async fn a_replaced_client_ca_file_takes_effect() {
    let cluster = Cluster::shared().await;
    let (file, admin) = (cluster.directory().join(unique("ca")), Auth::Certificate(User::admin()));
    fs::copy(cluster.path(File::FrontProxyCaCertificate), &file).unwrap();
    let replica = serving(&[&format!("--client-ca-file={}", file.display())]).await;
    assert_eq!(status(&replica, "/metrics", &admin).await, 401);
    fs::copy(cluster.path(File::CaCertificate), &file).unwrap();
    comes_to_answer(&replica, &admin, 200).await;
}

#[tokio::test]
async fn with_nobody_to_ask_only_the_open_paths_and_masters_get_in() {
    let open = "--authorization-always-allow-paths=/healthz,/livez/*";
    let replica = serving(&["--authentication-kubeconfig=", "--authorization-kubeconfig=", open]).await;
    assert_eq!(status(&replica, "/livez/leaderElection", &Auth::Anonymous).await, 200);
    assert_eq!(status(&replica, "/readyz", &Auth::Anonymous).await, 403);
    assert_eq!(status(&replica, "/metrics", &Auth::Bearer("ignored".into())).await, 403);
    assert_eq!(status(&replica, "/metrics", &Auth::Certificate(User::admin())).await, 200);
}

#[tokio::test]
async fn a_refused_ca_lookup_is_fatal_unless_it_is_tolerated() {
    let cluster = Cluster::shared().await;
    let nobody = format!(
        "--authentication-kubeconfig={}",
        cluster.kubeconfig(&User::named("nobody")).unwrap().display()
    );
    let tolerant = serving(&["--client-ca-file=", &nobody, "--authentication-tolerate-lookup-failure"]).await;
    let strict = serving(&["--client-ca-file=", &nobody]).await;
    assert_eq!(strict.exit_code().await, Some(1));
    assert!(strict.log().contains("bind the Role extension-apiserver-authentication-reader"));
    tolerant.passes("/readyz").await;
}

#[tokio::test]
async fn a_ca_that_the_cluster_adds_is_trusted_without_a_restart() {
    let (cluster, other) = (Cluster::dedicated().await, Cluster::shared().await);
    let admin = other.credentials(&User::admin()).unwrap();
    let caller = Caller { identity: Some((admin.certificate, admin.key)), ..Caller::default() };
    let replica = idle(cluster.regent()).flags(["--client-ca-file=", "--leader-elect=false"]).start().await;
    comes_to_answer(&replica, &Auth::Certificate(User::admin()), 200).await;
    assert!(caller.get(&replica, "/metrics", "").await.starts_with("HTTP/1.1 401"));

    let bundle = [&cluster, other].map(|plane| fs::read_to_string(plane.path(File::CaCertificate)).unwrap());
    let patch = kube::api::Patch::Merge(json!({"data": {"client-ca-file": bundle.concat()}}));
    let maps = cluster.api::<ConfigMap>("kube-system");
    maps.patch("extension-apiserver-authentication", &Default::default(), &patch).await.unwrap();
    eventually("the added CA is trusted", async || {
        ensure!(caller.get(&replica, "/metrics", "").await.starts_with("HTTP/1.1 200"), "not yet");
        Ok(())
    })
    .await;
}
