//! A cache is trusted only while it is of the server's history.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret};
use kube::ResourceExt;
use regent::sandbox::Signal;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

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
    hand_over_after_a_restore(true, Signal::Terminate).await;
}

#[tokio::test]
async fn a_standby_that_takes_over_below_its_old_revision_works() {
    hand_over_after_a_restore(false, Signal::Terminate).await;
}

#[tokio::test]
async fn a_quick_takeover_after_a_crash_notices_a_restore() {
    hand_over_after_a_restore(true, Signal::Kill).await;
}

async fn hand_over_after_a_restore(has_revision_passed: bool, end: Signal) {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let namespace = cluster.inhabitable("restore").await;
    let kubectl = cluster.kubectl(&namespace);
    let launch =
        || cluster.regent().timing(LONG_LEASE).flags((end == Signal::Kill).then_some("--takeover-after=8s"));
    let leader = launch().start().await;
    leader.leads().await;
    let standby = launch().start().await;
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
    for _ in 0..if has_revision_passed { 0 } else { 200 } {
        advance(&cluster).await;
    }
    let reached = advance(&cluster).await;

    // The leader sees the revision go back. The standby looks only just before it takes over.
    standby.signal(Signal::Stop);
    cluster.restore(&snapshot).await.unwrap();
    notices_a_restore(&leader).await;
    while has_revision_passed && advance(&cluster).await < reached + 50 {}
    watches_everything(&leader).await;
    standby.signal(Signal::Continue);
    leader.signal(end);
    standby.leads().await;
    notices_a_restore(&standby).await;
    assert_eq!(advance(&cluster).await > reached, has_revision_passed);

    cluster.create::<ReplicaSet>(&namespace, workload("later", 1)).await;
    kubectl.run("wait replicaset/later --for=jsonpath={.status.replicas}=1 --timeout=80s").await;
    throughout(Duration::from_secs(3), "nothing is deleted", async || {
        let now = living(&cluster, &namespace).await;
        holds!(
            before.iter().all(|uid| now.contains(uid)) && cluster.has(&namespace, "secret/dependent").await
        )
    })
    .await;

    // A cache that still had the scale-down would not miss it.
    kubectl.run("delete pod/db-2 --force --wait=false").await;
    eventually("the pod is replaced", async || holds!(cluster.has(&namespace, "pod/db-2").await)).await;
}

/// As with `--bump-revision` and `--mark-compacted`. Returns the leader, which has evicted a pod no sooner than a
/// whole toleration after the restore.
async fn lives_through_a_compacting_restore(cluster: &Cluster, afterwards: &str) -> Replica {
    const TOLERATED: Duration = Duration::from_secs(10);
    let namespace = cluster.inhabitable("compacted").await;
    let (kubectl, pods) = (cluster.kubectl(&namespace), cluster.api::<Pod>(&namespace));
    let node = json!({"taints": [{"key": "broken", "effect": "NoExecute"}]});
    kubectl.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "spec": node})).await;
    for (name, seconds) in [("timed", TOLERATED.as_secs()), ("witness", 3600)] {
        let toleration = json!({"key": "broken", "effect": "NoExecute", "tolerationSeconds": seconds});
        let spec = json!({"nodeName": "n", "tolerations": [toleration], "containers": [{"name": "a", "image": "v1"}]});
        cluster.create::<Pod>(&namespace, json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let evicts = async |name: &str| {
        let is_evicted = async || holds!(pods.get(name).await?.metadata.deletion_timestamp.is_some());
        eventually("the pod is evicted", is_evicted).await;
    };
    let snapshot = cluster.snapshot().unwrap();
    let flags = ["--controllers=taint-eviction-controller", "--leader-elect=false"];
    let leader = cluster.regent().flags(flags).start().await;
    let hurry = json!([{"op": "replace", "path": "/spec/tolerations/0/tolerationSeconds", "value": 0}]);
    kubectl.run(&format!("patch pod/witness --type=json --patch={hurry}")).await;
    evicts("witness").await;

    leader.signal(Signal::Stop);
    let (stopped, reached) = (Instant::now(), advance(cluster).await);
    cluster.restore(&snapshot).await.unwrap();
    while advance(cluster).await < reached {}
    kubectl.run(afterwards).await;
    cluster.compact(advance(cluster).await).await;
    // Its own cache would still have those revisions.
    cluster.stop_api_server().await.unwrap();
    cluster.start_api_server().await.unwrap();
    sleep_until(stopped + TOLERATED).await;

    let continued = Instant::now();
    leader.signal(Signal::Continue);
    evicts("timed").await;
    assert!(continued.elapsed() >= TOLERATED, "it kept a timer of the old history");
    leader
}

#[tokio::test]
async fn a_restore_that_compacts_is_told_by_an_object_that_is_older_than_it_was() {
    let cluster = Cluster::dedicated().await;
    notices_a_restore(&lives_through_a_compacting_restore(&cluster, "label pod/timed again=true").await)
        .await;
}

#[tokio::test]
async fn a_restore_that_cannot_be_ruled_out_is_treated_as_one() {
    let cluster = Cluster::dedicated().await;
    let leader = lives_through_a_compacting_restore(&cluster, "label pod/witness again=true").await;
    leader.logged("etcd may have been restored").await;
    assert_eq!(leader.metric(RESTORES, &[]).await.unwrap(), 0.);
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
