//! A watch that does not work is noticed and mended, or its leader gives way.

use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::json;

use super::{LONG_LEASE, fails_to_watch, is_failing, lists, watches_everything};
use crate::controllers::objects::workload;
use crate::harness::{Auth, Cluster, Fault, Match, eventually, eventually_within, holds, throughout};

const FEW: &str = "--controllers=replicaset,taint-eviction-controller";

#[tokio::test]
async fn a_watch_that_is_cut_again_and_again_evicts_nobody_for_a_taint_that_has_gone() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("cut").await, cluster.proxy());
    let kubectl = cluster.kubectl(&namespace);
    let taints = json!([{"key": "broken", "effect": "NoExecute"}]);
    kubectl.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}, "spec": {"taints": taints}})).await;
    let cutting = proxy.inject(Match::watch("/nodes"), Fault::EmptyWatch);
    let leader = cluster.regent().via(&proxy).flag(FEW).timing(LONG_LEASE).start().await;
    fails_to_watch(&leader, "nodes").await;
    assert!(leader.logged("cannot list or watch").await.contains("keeps ending early"));

    let listed = proxy.seen(&lists("/nodes")).len();
    kubectl.run("taint node n broken-").await;
    let mut set = workload("web", 3);
    set["spec"]["template"]["spec"]["nodeName"] = "n".into();
    cluster.create::<ReplicaSet>(&namespace, set).await;
    cluster.has_pods(&namespace, 3).await;
    eventually("lists stand in for the watch", async || {
        holds!(proxy.seen(&lists("/nodes")).len() >= listed + 2)
    })
    .await;
    assert!(proxy.seen(&Match::request(http::Method::DELETE, "/pods/")).is_empty());

    // They are still good for what does call for an eviction.
    kubectl.run("scale replicaset/web --replicas=1").await;
    kubectl.run("taint node n broken:NoExecute").await;
    cluster.reports(&namespace, "TaintManagerEviction").await;
    cutting.release();
    watches_everything(&leader).await;
}

#[tokio::test]
async fn a_watch_that_delivers_nothing_is_replaced_by_lists_and_no_key_waits_for_good() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("silent").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).flag(FEW).timing(LONG_LEASE).start().await;
    leader.logged("controller=\"replicaset-controller\"").await;
    proxy.inject(Match::watch("/pods"), Fault::HoldEvents);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 2)).await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("wait replicaset/web --for=jsonpath={.status.replicas}=2 --timeout=80s").await;
    assert!(leader.logged("cannot list or watch").await.contains("froze"));
    kubectl.run("scale replicaset/web --replicas=1").await;
    cluster.has_pods(&namespace, 1).await;
    assert_eq!(cluster.pod_creations(&namespace).len(), 2);
    assert!(is_failing(&leader, "pods").await);
}

#[tokio::test]
async fn a_watch_that_gets_no_answer_is_not_waited_for_twice_and_an_optional_cache_is_not_missed() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("unanswered").await, cluster.proxy());
    let watches = Match::watch("/replicasets");
    proxy.inject(watches.clone(), Fault::Swallow);
    proxy.inject(Match::any().path("/limitranges"), Fault::Refuse(403, None));
    let leader = cluster.regent().via(&proxy).flag(FEW).timing(LONG_LEASE).start().await;
    leader.logged("controller=\"replicaset-controller\"").await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    cluster.has_pods(&namespace, 1).await;
    let (stand_in, watches) = (proxy.seen(&lists("/replicasets"))[1].at, proxy.seen(&watches));
    assert_eq!(watches.iter().filter(|watch| watch.at < stand_in).count(), 1);

    // The LimitRanges have been refused for longer.
    let report = leader.logged("leading with dead caches").await;
    assert!(report.contains("replicasets") && !report.contains("limitranges"), "{report}");
}

#[tokio::test]
async fn nothing_is_deleted_on_the_word_of_a_cache_that_can_neither_watch_nor_list() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("blind").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).flag(FEW).timing(LONG_LEASE).start().await;
    let kubectl = cluster.kubectl(&namespace);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 2)).await;
    kubectl.run("wait replicaset/web --for=jsonpath={.status.replicas}=2 --timeout=80s").await;
    let of_all_pods = Match::request(http::Method::GET, "/v1/pods");
    let refusal = proxy.inject(of_all_pods, Fault::Refuse(403, None));
    proxy.close_connections();
    fails_to_watch(&leader, "pods").await;
    // Past the time for which the last list counts as current.
    throughout(Duration::from_secs(2), "it still fails", async || holds!(is_failing(&leader, "pods").await))
        .await;

    kubectl.run("scale replicaset/web --replicas=1").await;
    let confirmations = Match::request(http::Method::GET, "/replicasets/web");
    eventually("it has got as far as the delete", async || holds!(!proxy.seen(&confirmations).is_empty()))
        .await;
    let deletes = Match::request(http::Method::DELETE, "/pods/");
    throughout(Duration::from_secs(2), "it is held", async || holds!(proxy.seen(&deletes).is_empty())).await;
    refusal.release();
    cluster.has_pods(&namespace, 1).await;
}

#[tokio::test]
async fn connections_that_freeze_are_given_up_before_their_requests_time_out() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("frozen").await, cluster.proxy());
    let leader = cluster.regent().via(&proxy).flag(FEW).start().await;
    let kubectl = cluster.kubectl(&namespace);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    kubectl.run("wait replicaset/web --for=jsonpath={.status.replicas}=1 --timeout=80s").await;

    // One write is under way, and the others would find frozen connections in the pool.
    let stuck = proxy.inject(Match::write("/pods").times(1), Fault::Swallow);
    kubectl.run("scale replicaset/web --replicas=2").await;
    stuck.hit().await;
    proxy.freeze_connections();
    let frozen = std::time::Instant::now();
    kubectl.run("scale replicaset/web --replicas=3").await;
    eventually_within(Duration::from_secs(60), "there are three pods", async || {
        holds!(cluster.pods(&namespace).await.len() == 3)
    })
    .await;
    println!("working again after {:?}", frozen.elapsed());
    assert!(leader.is_running());
}

#[tokio::test]
async fn a_leader_with_a_dead_cache_gives_way_only_to_a_standby_that_does_better() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("dead").await;
    let proxies = [(); 3].map(|()| cluster.proxy());
    let refusals =
        proxies.each_ref().map(|proxy| proxy.inject(Match::watch("/pods"), Fault::Refuse(403, None)));
    let start =
        async |index: usize| cluster.regent().via(&proxies[index]).flag(FEW).timing(LONG_LEASE).start().await;
    let leader = start(0).await;
    leader.leads().await;
    let (ill, mended) = (start(1).await, start(2).await);

    assert!(leader.logged("leading with dead caches").await.contains("pods"));
    assert_eq!(leader.get("/readyz", Auth::Anonymous).await.unwrap().status, 500);
    leader.passes("/healthz").await;
    // Past the time that a standby takes to trust its own watches.
    throughout(Duration::from_secs(15), "nobody gives way while all are ill", async || {
        holds!(leader.is_running())
    })
    .await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    cluster.has_pods(&namespace, 1).await;

    refusals[2].release();
    assert_eq!(leader.exit_code().await, Some(1));
    leader.logged("released the Lease").await;
    mended.leads().await;
    assert!(ill.is_running() && !ill.log().contains("offering"));
}
