//! Large amounts of one kind of work crowd out no other.

use std::net::TcpStream;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::Api;
use regent::sandbox::Signal;
use serde_json::json;

use super::objects::{definition, in_parallel, owned_by, workload};
use crate::harness::{Cluster, Fault, Match, PATIENCE, Replica, Verb, eventually, eventually_within, holds};
use crate::lifecycle::Seat;

const LEASE: &str = "kube-controller-manager";

#[tokio::test]
async fn a_stop_under_load_is_clean_and_the_successor_creates_only_what_is_missing() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("load").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).start().await;
    for index in 0..5 {
        cluster.create::<Deployment>(&namespace, workload(&format!("web-{index}"), 300)).await;
    }
    let creates = || proxy.seen(&Match::write("/pods")).len();
    eventually("pods are being created", async || holds!(creates() > 100)).await;

    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    assert!(creates() < 1500, "the reconciles ran to their end");
    assert_eq!(Seat::named(&cluster, LEASE).holder().await, "");
    assert!(TcpStream::connect(leader.port().address()).is_err());
    assert!(proxy.seen(&Match::write("/namespaces/")).last().unwrap().path.contains("/leases/"));

    let _successor = cluster.regent().flag("--leader-elect=false").start().await;
    cluster
        .kubectl(&namespace)
        .run("wait deployments --all --for=jsonpath={.status.replicas}=300 --timeout=80s")
        .await;
    assert_eq!(cluster.pod_creations(&namespace).len(), 1500);
    assert_eq!(Seat::named(&cluster, LEASE).holder().await, "");
}

#[tokio::test]
async fn a_new_replica_sets_first_status_counts_its_pods() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("first").await, cluster.proxy());
    let _leader = cluster.regent().flag("--controllers=replicaset").via(&proxy).start().await;
    let answer = proxy.inject(Match::write("/status"), Fault::HoldReply);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 5)).await;
    answer.hit().await;
    let sets = cluster.api::<ReplicaSet>(&namespace);
    let reported = async || {
        Ok(sets.get("web").await?.status.filter(|it| it.observed_generation.is_some()).ok_or("none")?)
    };
    assert_eq!(eventually("it has a status", reported).await.replicas, 5);
}

#[tokio::test]
async fn a_throttled_controller_delays_neither_renewals_nor_other_controllers_nor_the_stop() {
    let cluster = Cluster::dedicated().await;
    let (namespace, seat) = (cluster.inhabitable("throttled").await, Seat::named(&cluster, LEASE));
    let leader = cluster.regent().flags(["--kube-api-qps=1", "--kube-api-burst=1"]).start().await;
    let started = std::time::Instant::now();
    cluster.create::<ReplicaSet>(&namespace, workload("web", 500)).await;
    eventually("pods are being created", async || holds!(cluster.pods(&namespace).await.len() > 1)).await;
    seat.is_renewed(6).await;
    let other = cluster.namespace("other").await;
    eventually("another controller works", async || {
        holds!(cluster.has(&other, "serviceaccount/default").await)
    })
    .await;

    let pods = cluster.pods(&namespace).await.len();
    assert!(pods as f64 <= started.elapsed().as_secs_f64() + 1.0, "{pods} pods break the rate");
    assert_eq!(leader.metric("rest_client_requests_total", &[("code", "<error>")]).await.ok(), None);
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    assert_eq!(seat.holder().await, "");
}

#[tokio::test]
async fn after_a_takeover_new_work_goes_first_and_the_backlog_still_drains() {
    const IDLE: usize = 5000;
    let cluster = Cluster::dedicated().await;
    let (idle, busy) = (cluster.namespace("idle").await, cluster.inhabitable("busy").await);
    let sets = cluster.api::<ReplicaSet>(&idle);
    // Each needs one status write, by which the audit log shows when its turn came.
    in_parallel((0..IDLE).map(async |index| {
        let set = serde_json::from_value(workload(&format!("idle-{index}"), 0)).unwrap();
        sets.create(&Default::default(), &set).await.unwrap();
    }))
    .await;
    cluster.create::<ReplicaSet>(&busy, workload("between-leaders", 1)).await;
    let leader = cluster.regent().start().await;
    cluster.has_pods(&busy, 1).await;
    cluster.create::<ReplicaSet>(&busy, workload("after-takeover", 1)).await;

    let (mut offset, mut turns) = (0, Vec::new());
    eventually_within(3 * PATIENCE, "the backlog drains", async || {
        let writes = cluster.audit_since(&mut offset, "/status?");
        turns.extend(writes.into_iter().filter(|write| write.object.namespace == idle && write.succeeded()));
        holds!(turns.len() == IDLE, "{} are done", turns.len())
    })
    .await;
    let creations = cluster.pod_creations(&busy);
    assert!(creations.len() == 2 && creations.iter().all(|pod| pod.received < turns[IDLE / 2].received));
    assert!(leader.is_running());
}

#[tokio::test]
async fn deleting_many_namespaces_shares_discovery_and_delays_no_deployment() {
    let cluster = Cluster::dedicated().await;
    let (namespace, namespaces) =
        (cluster.inhabitable("scaling").await, Api::<Namespace>::all(cluster.admin()));
    let definitions: Vec<_> = (0..50).map(|index| definition(&format!("Kind{index}a"))).collect();
    cluster
        .kubectl(&namespace)
        .apply(json!({"apiVersion": "v1", "kind": "List", "items": definitions}))
        .await;
    let leader = cluster.regent().start().await;
    cluster.create::<Deployment>(&namespace, workload("web", 0)).await;
    let mut doomed = Vec::new();
    for _ in 0..100 {
        doomed.push(cluster.namespace("doomed").await);
    }
    cluster.create_custom(&doomed[0], "Kind49a", json!({"metadata": {"name": "content"}})).await;
    leader.passes("/readyz").await;

    let mut offset = 0;
    cluster.audit_since(&mut offset, "");
    in_parallel(
        doomed.iter().map(async |name| drop(namespaces.delete(name, &Default::default()).await.unwrap())),
    )
    .await;
    let left = async || {
        let terminating = kube::api::ListParams::default().fields("status.phase=Terminating");
        namespaces.list(&terminating).await.unwrap().items.len()
    };
    eventually("the sweeps have begun", async || holds!(left().await < 100)).await;
    cluster.change_deployment(&namespace, "web", json!({"replicas": 10})).await;
    cluster.has_pods(&namespace, 10).await;
    assert!(left().await > 0, "the Deployment had to wait for the Namespaces");

    eventually_within(3 * PATIENCE, "all are gone", async || holds!(left().await == 0)).await;
    let requests = cluster.audit_since(&mut offset, "\"userAgent\":\"regent/");
    let discoveries = requests.iter().filter(|request| request.uri == "/apis").count();
    assert!((1..100).contains(&discoveries), "{discoveries} discoveries");
    assert!(
        requests
            .iter()
            .any(|request| request.verb == Verb::DeleteCollection && request.object.resource == "kind49as")
    );
}

fn peak_memory(replica: &Replica) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", replica.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

#[tokio::test]
async fn memory_follows_the_number_of_config_maps_and_not_their_size() {
    const COUNT: usize = 500;
    const SIZE: usize = 512 << 10;
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.namespace("large").await;
    let watcher = cluster.regent().start().await;
    watcher.passes("/readyz").await;
    watcher.leads().await;
    let before = peak_memory(&watcher);

    // A quarter of it is in the annotation that kubectl adds, which even a list of metadata carries.
    let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": "a".repeat(SIZE / 4)});
    let map = json!({"metadata": {"generateName": "large-", "annotations": applied}, "data": {"blob": "b".repeat(SIZE / 4 * 3)}});
    let (maps, map) = (cluster.api::<ConfigMap>(&namespace), serde_json::from_value(map).unwrap());
    for _ in 0..COUNT {
        maps.create(&Default::default(), &map).await.unwrap();
    }
    // Its collection shows that the watch has got through all before it.
    let gone =
        kube::api::ObjectMeta { name: Some("gone".into()), uid: Some("gone".into()), ..Default::default() };
    let gone = ConfigMap { metadata: gone, ..Default::default() };
    cluster.create::<ConfigMap>(&namespace, owned_by("canary", "v1", "ConfigMap", &gone)).await;
    cluster.loses(&namespace, "configmap/canary").await;
    let lister = cluster.regent().flag("--v=4").start().await;
    eventually_within(PATIENCE + Duration::from_secs(30), "a second replica has listed them", async || {
        holds!(lister.log().lines().any(|line| line.contains("resource=configmaps objects=50")))
    })
    .await;

    for replica in [&watcher, &lister] {
        let growth = peak_memory(replica).saturating_sub(before);
        assert!(growth < COUNT * SIZE / 10, "it grew by {growth} bytes");
    }
}
