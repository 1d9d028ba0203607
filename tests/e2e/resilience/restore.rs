//! A cache is trusted only while it is of the server's history.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use kube::ResourceExt;
use regent::sandbox::Signal;
use serde_json::json;

use super::{LONG_LEASE, lists, watches_everything};
use crate::controllers::objects::{owned_by, workload};
use crate::harness::{Cluster, Fault, Match, Replica, eventually, holds, throughout};

const RESTORES: &str = "regent_cache_restores_total";

/// The UIDs of the living pods and claims.
async fn living(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let claims = cluster.api::<PersistentVolumeClaim>(namespace).list(&Default::default()).await.unwrap();
    let pods = cluster.pods(namespace).await.into_iter().map(|pod| pod.metadata);
    let all = pods.chain(claims.into_iter().map(|claim| claim.metadata));
    all.filter(|meta| meta.deletion_timestamp.is_none()).filter_map(|meta| meta.uid).collect()
}

async fn has_living(cluster: &Cluster, namespace: &str, count: usize) -> Vec<String> {
    eventually("pods and claims follow the replicas", async || {
        let found = living(cluster, namespace).await;
        if found.len() == count { Ok(found) } else { Err(format!("there are {}", found.len()).into()) }
    })
    .await
}

/// Makes a write, and returns its revision.
async fn advance(cluster: &Cluster) -> u64 {
    let map: ConfigMap = cluster.create("default", json!({"metadata": {"generateName": "filler-"}})).await;
    map.resource_version().unwrap().parse().unwrap()
}

async fn notices_a_restore(replica: &Replica) {
    eventually("the restore is noticed", async || holds!(replica.metric(RESTORES, &[]).await? >= 1.)).await;
}

#[tokio::test]
async fn replicas_that_live_through_a_restore_act_on_nothing_that_it_undid() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let namespace = cluster.inhabitable("restore").await;
    let kubectl = cluster.kubectl(&namespace);
    let leader = cluster.regent().timing(LONG_LEASE).start().await;
    leader.leads().await;
    let standby = cluster.regent().timing(LONG_LEASE).start().await;
    standby.passes("/readyz").await;

    let mut set = workload("db", 3);
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    cluster.create::<StatefulSet>(&namespace, set).await;
    let owner: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": "owner"}})).await;
    cluster.create::<Secret>(&namespace, owned_by("dependent", "v1", "ConfigMap", &owner)).await;
    let before = has_living(&cluster, &namespace, 6).await;
    let snapshot = cluster.snapshot().unwrap();

    kubectl.run("scale statefulset/db --replicas=1").await;
    kubectl.run("delete configmap/owner").await;
    has_living(&cluster, &namespace, 2).await;
    cluster.loses(&namespace, "secret/dependent").await;
    let reached = advance(&cluster).await;

    // The leader sees the revision go back. The standby looks only when it has passed its old value.
    standby.signal(Signal::Stop);
    cluster.restore(&snapshot).await.unwrap();
    notices_a_restore(&leader).await;
    while advance(&cluster).await < reached + 50 {}
    watches_everything(&leader).await;
    standby.signal(Signal::Continue);
    leader.signal(Signal::Terminate);
    standby.leads().await;
    notices_a_restore(&standby).await;

    cluster.create::<ReplicaSet>(&namespace, workload("later", 1)).await;
    kubectl.run("wait replicaset/later --for=jsonpath={.status.replicas}=1 --timeout=80s").await;
    throughout(Duration::from_secs(3), "nothing is deleted", async || {
        let now = living(&cluster, &namespace).await;
        holds!(
            before.iter().all(|uid| now.contains(uid)) && cluster.has(&namespace, "secret/dependent").await
        )
    })
    .await;
}

#[tokio::test]
async fn a_restart_of_the_server_is_no_restore_and_is_served_from_its_cache() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("restart").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).timing(LONG_LEASE).start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    cluster.has_pods(&namespace, 1).await;
    leader.passes("/readyz").await;
    let consistent = || proxy.seen(&lists("/").and(|list| !list.query.contains("resourceVersion="))).len();
    let kinds = consistent();

    cluster.stop_api_server().await.unwrap();
    // As a server does until it has read the roles.
    let early = proxy.inject(Match::watch("/").times(kinds), Fault::Refuse(403, None));
    cluster.start_api_server().await.unwrap();
    early.hit().await;
    cluster.kubectl(&namespace).run("scale replicaset/web --replicas=2").await;
    cluster.has_pods(&namespace, 2).await;
    watches_everything(&leader).await;

    assert_eq!(leader.metric(RESTORES, &[]).await.unwrap(), 0.);
    let relisted = consistent() - kinds;
    println!("{relisted} consistent lists for {kinds} kinds");
    assert!(relisted < kinds / 4, "{relisted} consistent lists for {kinds} kinds");
}
