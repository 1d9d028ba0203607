//! A server in trouble gets less load, not more.

use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota};
use serde_json::json;

use super::{LONG_LEASE, lists, watches_everything};
use crate::controllers::objects::{definition, in_parallel, workload};
use crate::harness::{Cluster, Fault, Match, PATIENCE, eventually, holds, throughout};

#[tokio::test]
async fn a_refused_watch_or_write_waits_as_told_and_the_watch_resumes() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("told").await, cluster.proxy());
    let leader =
        cluster.regent().via(&proxy).flag("--controllers=replicaset").timing(LONG_LEASE).start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("wait replicaset/web --for=jsonpath={.status.replicas}=1 --timeout=80s").await;
    let listed = proxy.seen(&lists("/pods")).len();

    let faults =
        [(Fault::Refuse(503, Some(3)), 3), (Fault::Refuse(429, None), 1), (Fault::WatchError(429), 1)];
    for (fault, seconds) in faults {
        let watches = Match::watch("/pods");
        let before = proxy.seen(&watches).len();
        proxy.inject(watches.clone().times(2), fault);
        proxy.close_connections();
        eventually("the watch is tried again", async || holds!(proxy.seen(&watches).len() > before + 2))
            .await;
        watches_everything(&leader).await;
        let tries = &proxy.seen(&watches)[before..];
        assert!(
            tries[..3].windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(seconds)),
            "{tries:?}"
        );
    }
    assert_eq!(proxy.seen(&lists("/pods")).len(), listed);

    let creates = Match::request(http::Method::POST, "/pods");
    proxy.inject(creates.clone().times(1), Fault::Refuse(503, Some(3)));
    kubectl.run("scale replicaset/web --replicas=2").await;
    cluster.has_pods(&namespace, 2).await;
    let tries = proxy.seen(&creates);
    assert!(tries[2].at - tries[1].at >= Duration::from_secs(3), "{tries:?}");
}

#[tokio::test]
async fn kinds_whose_lists_hang_take_no_requests_from_the_others() {
    const HANGING: usize = 70;
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("hanging").await, cluster.proxy());
    let definitions: Vec<_> = (0..HANGING).map(|number| definition(&format!("Kind{number}"))).collect();
    cluster
        .kubectl(&namespace)
        .apply(json!({"apiVersion": "v1", "kind": "List", "items": definitions}))
        .await;
    let first =
        cluster.stock().flag("--controllers=ttl").timing([6, 5, 1].map(Duration::from_secs)).start().await;
    first.leads().await;
    let hanging = proxy.inject(Match::any().path("/apis/example.com/"), Fault::Swallow);
    let standby = cluster.regent().via(&proxy).timing(LONG_LEASE).start().await;
    eventually("every kind has been asked for", async || {
        let asked =
            proxy.seen(&Match::any().path("/apis/example.com/")).into_iter().map(|request| request.path);
        holds!(asked.collect::<std::collections::HashSet<_>>().len() == HANGING)
    })
    .await;

    // After a crash every cache is listed again, while those requests still hang.
    drop(first);
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    standby.leads().await;
    cluster.has_pods(&namespace, 1).await;
    assert!(hanging.hits() <= 2 * HANGING, "they had timed out twice first: {}", hanging.hits());
}

#[tokio::test]
async fn many_keys_that_keep_failing_cost_few_requests_and_delay_no_other() {
    let cluster = Cluster::dedicated().await;
    let [full, healthy] = [cluster.inhabitable("full").await, cluster.inhabitable("healthy").await];
    let hard = json!({"hard": {"pods": "0"}});
    let mut quota: ResourceQuota =
        cluster.create(&full, json!({"metadata": {"name": "none"}, "spec": hard})).await;
    quota.status = serde_json::from_value(json!({"hard": {"pods": "0"}, "used": {"pods": "0"}})).unwrap();
    let quotas = cluster.api::<ResourceQuota>(&full);
    quotas.replace_status("none", &Default::default(), &quota).await.unwrap();
    let sets = cluster.api::<ReplicaSet>(&full);
    in_parallel((0..500).map(async |number| {
        let set = serde_json::from_value(workload(&format!("web-{number}"), 1)).unwrap();
        sets.create(&Default::default(), &set).await.unwrap();
    }))
    .await;

    let proxy = cluster.proxy();
    let leader = cluster.regent().via(&proxy).timing(LONG_LEASE).start().await;
    leader.leads().await;
    throughout(Duration::from_secs(60), "the requests are bounded", async || {
        let requests = proxy.seen(&Match::any()).len();
        holds!(requests < 3000, "there were {requests}")
    })
    .await;
    println!("{} requests in the first minute", proxy.seen(&Match::any()).len());

    // The failing keys are all due again by now, and would take two minutes.
    cluster.create::<ReplicaSet>(&healthy, workload("web", 1)).await;
    cluster.has_pods(&healthy, 1).await;
    assert!(leader.metric("workqueue_depth", &[("name", "replicaset")]).await.unwrap() > 100.);
}

#[tokio::test]
async fn an_object_that_something_keeps_deleting_is_made_again_only_slowly() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.namespace("loop").await, cluster.proxy());
    let _leader = cluster.regent().via(&proxy).flag("--controllers=root-ca-cert-publisher").start().await;
    let (maps, mut deleted) = (cluster.api::<ConfigMap>(&namespace), 0);
    let deleting = async {
        while deleted < 61 {
            deleted += usize::from(maps.delete("kube-root-ca.crt", &Default::default()).await.is_ok());
        }
    };
    tokio::time::timeout(PATIENCE, deleting).await.unwrap();
    let creates = proxy.seen(&Match::request(http::Method::POST, &format!("{namespace}/configmaps")));
    // A burst of 40, and then four a second.
    assert!(creates[60].at - creates[0].at >= Duration::from_secs(5));
}
