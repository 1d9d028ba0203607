//! A write that the server keeps refusing holds up nothing but itself.

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use serde_json::json;

use super::objects::{owned_by, workload};
use crate::harness::{Cluster, Fault, Match, eventually, holds};

#[tokio::test]
async fn a_replica_set_goes_on_when_a_release_or_a_delete_is_refused() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("refused").await, cluster.proxy());
    let kubectl = cluster.kubectl(&namespace);
    let _leader = cluster.regent().via(&proxy).start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 2)).await;
    cluster.has_pods(&namespace, 2).await;

    // The server answers 422, as it does for an admission policy.
    let spoil = |patch: &mut serde_json::Value| patch["metadata"]["labels"] = json!({"not a label": ""});
    let releases = proxy.inject(Match::request(http::Method::PATCH, "/pods/"), Fault::Rewrite(spoil));
    let pod: &Pod = &cluster.pods(&namespace).await[0];
    kubectl.run(&format!("label pod/{} app=debugging --overwrite", pod.name_any())).await;
    releases.hit().await;
    cluster.has_pods(&namespace, 3).await;

    // A webhook's refusal has another code.
    releases.release();
    let releases = proxy.inject(Match::request(http::Method::PATCH, "/pods/"), Fault::Refuse(400, None));
    let pods = cluster.pods(&namespace).await;
    let second = pods.iter().find(|it| it.labels()["app"] == "web").unwrap();
    kubectl.run(&format!("label pod/{} app=debugging --overwrite", second.name_any())).await;
    releases.hit().await;
    cluster.has_pods(&namespace, 4).await;

    // The server answers 409, though the pod is still there.
    let spoil = |options: &mut serde_json::Value| options["preconditions"]["resourceVersion"] = "1".into();
    let deletes = proxy.inject(Match::request(http::Method::DELETE, "/pods/"), Fault::Rewrite(spoil));
    kubectl.run("scale replicaset/web --replicas=1").await;
    deletes.hit().await;
    kubectl.run("scale replicaset/web --replicas=4").await;
    cluster.has_pods(&namespace, 6).await;
}

#[tokio::test]
async fn a_namespace_goes_page_by_page_even_with_a_stuck_foreground_deletion() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.namespace("stuck").await, cluster.proxy());
    let kubectl = cluster.kubectl(&namespace);
    let blocking = |name, owner: &ConfigMap| {
        let mut dependent = owned_by(name, "v1", "ConfigMap", owner);
        dependent["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = true.into();
        dependent
    };
    let first: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": "first"}})).await;
    let second: ConfigMap = cluster.create(&namespace, blocking("second", &first)).await;
    kubectl.run(&format!("patch configmap/first --type=merge --patch={}", blocking("first", &second))).await;
    kubectl.run("delete configmaps first second --cascade=foreground --wait=false").await;
    for _ in 0..250 {
        cluster.create::<ConfigMap>(&namespace, json!({"metadata": {"generateName": "many-"}})).await;
    }

    // One request for them all could outlast a drain.
    let held = proxy.inject(Match::request(http::Method::DELETE, "/configmaps").times(1), Fault::HoldReply);
    kubectl.run(&format!("delete namespace/{namespace} --wait=false")).await;
    let _leader = cluster.regent().via(&proxy).start().await;
    let maps = cluster.api::<ConfigMap>(&namespace);
    eventually("one page is gone", async || {
        let left = maps.list(&Default::default()).await?.items.len();
        holds!((150..=152).contains(&left), "{left} are left")
    })
    .await;
    held.release();
    cluster.loses("default", &format!("namespace/{namespace}")).await;
}
