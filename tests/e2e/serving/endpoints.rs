use std::collections::{BTreeMap, BTreeSet};

use regent::sandbox::{File, User};
use serde_json::Value;

use super::{admin_kubeconfig, idle, serving};
use crate::harness::{Auth, Cluster, Replica, Reply};

async fn read(replica: &Replica, path: &str) -> Reply {
    replica.get(path, Auth::Certificate(User::admin())).await.unwrap()
}

/// The label names of every series on a page.
fn shapes(page: &str) -> BTreeMap<&str, BTreeSet<&str>> {
    let series =
        page.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap().0);
    let split = series.map(|series| series.split_once('{').unwrap_or((series, "")));
    split
        .map(|(name, labels)| {
            (name, labels.split("\",").filter_map(|l| Some(l.split_once('=')?.0)).collect())
        })
        .collect()
}

#[tokio::test]
async fn health_refusals_metrics_and_configz_read_as_stocks_do() {
    let cluster = Cluster::dedicated().await;
    let flags = ["--controllers=serviceaccount", &admin_kubeconfig(&cluster)];
    let stock = idle(cluster.stock()).flags(flags).start().await;
    let regent = idle(cluster.regent()).flags(flags).start().await;
    regent.leads().await;
    stock.logged("Caches are synced\" controller=\"service account").await;

    for path in
        ["/healthz", "/healthz?verbose", "/healthz?verbose&exclude=leaderElection&exclude=b&exclude=a", "/x"]
    {
        let (theirs, ours) = (read(&stock, path).await, read(&regent, path).await);
        assert_eq!((ours.status, ours.body), (theirs.status, theirs.body), "{path}");
        for header in ["content-type", "cache-control", "x-content-type-options"] {
            assert_eq!(ours.headers[header], theirs.headers[header], "{header} of {path}");
        }
    }
    for auth in [Auth::Anonymous, Auth::Bearer("wrong".into()), Auth::Certificate(User::named("nobody"))] {
        let refusal = async |replica: &Replica| {
            let reply = replica.get("/metrics", auth.clone()).await.unwrap();
            (reply.status, serde_json::from_str::<Value>(&reply.body).unwrap())
        };
        assert_eq!(refusal(&regent).await, refusal(&stock).await);
    }
    let (theirs, ours) = (read(&stock, "/metrics").await.body, read(&regent, "/metrics").await.body);
    let (mut theirs, ours) = (shapes(&theirs), shapes(&ours));
    let families =
        ["workqueue_", "rest_client_request", "leader_election_", "process_", "kubernetes_build_info"];
    for family in families {
        assert!(theirs.keys().any(|name| name.starts_with(family)), "stock has no {family}");
    }
    theirs.retain(|name, _| families.iter().any(|family| name.starts_with(family)));
    theirs.retain(|name, labels| ours.get(name) != Some(labels));
    assert!(theirs.is_empty(), "missing, or with other labels: {theirs:#?}");

    let setting = async |replica: &Replica, pointer: &str| {
        let config: Value = serde_json::from_str(&read(replica, "/configz").await.body).unwrap();
        config["kubecontrollermanager.config.k8s.io"].pointer(pointer).unwrap().clone()
    };
    for pointer in
        ["/Generic/MinResyncPeriod", "/Generic/LeaderElection/LeaseDuration", "/NamespaceController"]
    {
        assert_eq!(setting(&regent, pointer).await, setting(&stock, pointer).await);
    }
    let key = std::fs::read_to_string(cluster.path(File::ServiceAccountKey)).unwrap();
    assert!(!read(&regent, "/configz").await.body.contains(key.lines().nth(1).unwrap()));
}

#[tokio::test]
async fn each_check_has_a_path_of_its_own() {
    let replica = serving(&[]).await;
    replica.passes("/readyz").await;
    for path in ["/healthz/leaderElection", "/livez/leaderElection", "/readyz/shutdown"] {
        assert_eq!(read(&replica, path).await.body, "ok", "{path}");
    }
    assert_eq!(read(&replica, "/livez/shutdown").await.status, 404);
    assert_eq!(read(&replica, "/livez?verbose").await.body, "[+]leaderElection ok\nlivez check passed\n");
}

#[tokio::test]
async fn metrics_can_be_disabled_and_their_labels_limited() {
    let flags =
        ["--disabled-metrics=regent_build_info", "--allow-metric-labels=kubernetes_build_info,major=7,8"];
    let replica = serving(&flags).await;
    assert!(!read(&replica, "/metrics").await.body.contains("regent_build_info"));
    let labels = [("major", "unexpected"), ("minor", "34")];
    assert_eq!(replica.metric("kubernetes_build_info", &labels).await.unwrap(), 1.);
}

#[tokio::test]
async fn the_slis_count_the_health_checks_under_stocks_names() {
    let cluster = Cluster::shared().await;
    for launch in [cluster.stock().flag("--leader-elect=false"), cluster.regent()] {
        let replica = idle(launch).flag(admin_kubeconfig(cluster)).start().await;
        replica.passes("/healthz").await;
        let page = replica.get("/metrics/slis", Auth::Certificate(User::admin())).await.unwrap().body;
        let has =
            |name: &str, labels: &str| page.lines().any(|it| it.starts_with(name) && it.contains(labels));
        assert!(has("kubernetes_healthcheck{name=", "\",type=\"healthz\"} 1"), "{page}");
        assert!(
            has("kubernetes_healthchecks_total{name=", "\",status=\"success\",type=\"healthz\"}"),
            "{page}"
        );
        assert_eq!(replica.get("/metrics/slis", Auth::Anonymous).await.unwrap().status, 403);
    }
}

#[tokio::test]
async fn an_authorised_caller_changes_the_log_level_as_under_stock() {
    let (cluster, admin) = (Cluster::shared().await, Auth::Certificate(User::admin()));
    let ask = async |replica: &Replica, method: &str, body: &str, auth: &Auth| {
        let request = http::Request::builder().method(method).uri("/debug/flags/v").body(body.into());
        replica.send(request.unwrap(), auth.clone()).await.unwrap()
    };
    let stock =
        idle(cluster.stock()).flags(["--leader-elect=false", &admin_kubeconfig(cluster)]).start().await;
    let regent = serving(&[]).await;
    stock.passes("/healthz").await;
    for (method, body) in [("GET", ""), ("POST", "3"), ("PUT", "2")] {
        let (theirs, ours) =
            (ask(&stock, method, body, &admin).await, ask(&regent, method, body, &admin).await);
        assert_eq!((ours.status, ours.body), (theirs.status, theirs.body), "{method}");
    }
    assert_eq!(ask(&regent, "PUT", "loud", &admin).await.status, 400);
    for stranger in [Auth::Anonymous, Auth::Certificate(User::named("nobody"))] {
        assert_eq!(ask(&regent, "PUT", "5", &stranger).await.status, 403);
    }

    // A handshake that fails is logged at the debug level.
    let provoke = async || {
        let mut stream = tokio::net::TcpStream::connect(regent.port().address()).await.unwrap();
        tokio::io::AsyncWriteExt::write_all(&mut stream, b"not TLS\r\n\r\n").await.unwrap();
        let _ = tokio::io::AsyncReadExt::read_to_end(&mut stream, &mut Vec::new()).await;
    };
    provoke().await;
    assert_eq!(ask(&regent, "PUT", "3\n", &admin).await.status, 200);
    regent.logged("verbosity=3").await;
    assert!(!regent.log().split("verbosity=3").next().unwrap().contains("DEBUG"));
    provoke().await;
    regent.logged("DEBUG").await;

    let closed = serving(&["--profiling=false"]).await;
    assert_eq!(ask(&closed, "PUT", "3", &admin).await.status, 404);
}
