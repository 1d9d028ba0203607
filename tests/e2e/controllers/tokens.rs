//! ServiceAccount tokens: those that Regent signs, and those that its controllers act under.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::authentication::v1::TokenReview;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use regent::sandbox::ControlPlane;
use serde_json::json;

use super::objects::workload;
use crate::harness::{Cluster, eventually, holds, openssl};
use crate::lifecycle::Seat;

#[tokio::test]
async fn the_api_server_accepts_tokens_signed_with_each_kind_of_key() {
    let directory = tempfile::tempdir().unwrap();
    // Stock makes an RSA key for its own serving certificate, in the PKCS #1 form that kubeadm's has.
    let shared = Cluster::shared().await;
    let stock = Seat::new(shared).candidate(shared.stock(), [15, 10, 2]);
    stock.flag(format!("--cert-dir={}", directory.path().display())).start().await.passes("/healthz").await;
    let (mut plane, mut keys) = (ControlPlane::builder(), Vec::new());
    for curve in ["secp384r1", "secp521r1"] {
        openssl(directory.path(), &format!("ecparam -genkey -name {curve} -out {curve}"));
        keys.push(directory.path().join(curve));
    }
    keys.push(directory.path().join("kube-controller-manager.key"));
    for key in &keys {
        plane = plane.api_server_flag(format!("--service-account-key-file={}", key.display()));
    }
    let cluster = Cluster::start(plane).await;
    for key in keys {
        let flags =
            ["--leader-elect=false".into(), format!("--service-account-private-key-file={}", key.display())];
        let replica = cluster.regent().flags(flags).flag("--v=10").start().await;
        let namespace = cluster.inhabitable("legacy").await;
        let metadata =
            json!({"name": "token", "annotations": {"kubernetes.io/service-account.name": "default"}});
        cluster
            .create::<Secret>(
                &namespace,
                json!({"metadata": metadata, "type": "kubernetes.io/service-account-token"}),
            )
            .await;
        let token = eventually("the Secret is filled in", async || {
            let mut data = cluster.api::<Secret>(&namespace).get("token").await?.data.ok_or("no data")?;
            Ok(String::from_utf8(data.remove("token").ok_or("no token")?.0)?)
        })
        .await;
        let review = serde_json::from_value(json!({"spec": {"token": token}})).unwrap();
        let review =
            Api::<TokenReview>::all(cluster.admin()).create(&Default::default(), &review).await.unwrap();
        let user = review.status.unwrap().user.unwrap().username;
        assert_eq!(user, Some(format!("system:serviceaccount:{namespace}:default")), "{}", key.display());
        assert!(!replica.log().contains("eyJ"), "a token is in the log");
    }
}

#[tokio::test]
async fn a_controller_acts_as_stocks_account_even_after_that_is_deleted() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("identity").await;
    let _leader = cluster.regent().start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    cluster.has_pods(&namespace, 1).await;

    cluster.kubectl("kube-system").run("delete serviceaccount/replicaset-controller").await;
    // The server goes on honouring a token for some seconds, so keep the controller writing.
    let mut replicas = 1;
    eventually("the account is made anew", async || {
        replicas += 1;
        cluster.kubectl(&namespace).run(&format!("scale replicaset/web --replicas={replicas}")).await;
        holds!(cluster.has("kube-system", "serviceaccount/replicaset-controller").await)
    })
    .await;
    cluster.has_pods(&namespace, replicas).await;
    let account = "system:serviceaccount:kube-system:replicaset-controller";
    assert!(cluster.pod_creations(&namespace).iter().all(|creation| creation.user.username == account));
}
