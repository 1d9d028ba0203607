//! A successor acts only on caches that show what its predecessor wrote.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use regent::sandbox::Signal;

use super::warm;
use crate::controllers::objects::workload;
use crate::harness::{Cluster, Fault, Launch, Match, Proxy, Verb, eventually, holds, throughout};
use crate::lifecycle::{BRISK, GLACIAL, Seat};

/// The lists by which a replica fills its caches.
async fn lists(cluster: &Cluster, proxy: &Proxy) -> Vec<String> {
    let pages = proxy.seen(&Match::request(Method::GET, "").query("limit="));
    let mut paths = Vec::from_iter(pages.into_iter().map(|list| list.path));
    // Kubernetes 1.33 lacks these, so there they are asked for again and again.
    if !cluster.has_work_for("resourceclaim-controller").await {
        paths.retain(|path| {
            !path.contains("/resource.k8s.io/") && !path.ends_with("/volumeattributesclasses")
        });
    }
    paths
}

#[tokio::test]
async fn clean_handovers_in_mid_scale_up_create_no_pod_twice_and_list_nothing_again() {
    const PODS: i32 = 600;
    let cluster = Cluster::dedicated().await;
    let (namespace, seat) = (cluster.inhabitable("relay").await, cluster.stocks_seat());
    cluster.install_fence().await;
    // Slow enough that each leader is stopped with work left.
    let launch =
        || seat.worker(cluster.regent(), GLACIAL).flags(["--kube-api-qps=60", "--kube-api-burst=10"]);
    let proxies: [Proxy; 3] = std::array::from_fn(|_| cluster.proxy());
    let mut leader = launch().via(&proxies[0]).start().await;
    leader.leads().await;
    cluster.create::<Deployment>(&namespace, workload("web", 0)).await;

    for (round, pair) in [1, 2].into_iter().zip(proxies.windows(2)) {
        let successor = warm(launch().via(&pair[1])).await;
        let listed = lists(&cluster, &pair[1]).await;
        let creates = || pair[0].seen(&Match::write("/pods")).len();
        let before = creates();
        cluster.change_deployment(&namespace, "web", serde_json::json!({"replicas": PODS / 2 * round})).await;
        eventually("the scale-up is under way", async || holds!(creates() > before + 20)).await;
        leader.signal(Signal::Terminate);
        assert_eq!(leader.exit_code().await, Some(0));

        let line = successor.logged("leading").await;
        assert!(line.contains("cause=Released") && line.contains("relisted=0"), "{line}");
        eventually("the successor carries on", async || {
            holds!(!pair[1].seen(&Match::write("/pods")).is_empty())
        })
        .await;
        assert_eq!(lists(&cluster, &pair[1]).await, listed);
        leader = successor;
    }
    cluster
        .kubectl(&namespace)
        .run(&format!("wait deployment/web --for=jsonpath={{.status.replicas}}={PODS} --timeout=80s"))
        .await;
    assert_eq!(cluster.pod_creations(&namespace).len(), PODS as usize);
}

/// The predecessor creates and deletes pods that the standby's watch does not show, then gets `signal`.
async fn succeeds_with_a_lagging_watch(
    predecessor: fn(&Cluster) -> Launch<'_>,
    successor: fn(&Cluster) -> Launch<'_>,
    signal: Signal,
) {
    let cluster = Cluster::dedicated().await;
    let (namespace, seat, proxy) = (cluster.inhabitable("lag").await, cluster.stocks_seat(), cluster.proxy());
    let kubectl = cluster.kubectl(&namespace);
    let leader = seat.worker(predecessor(&cluster).flag("--controllers=replicaset"), BRISK).start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("shrinking", 5)).await;
    cluster.has_pods(&namespace, 5).await;
    let standby = warm(seat.worker(successor(&cluster), BRISK).via(&proxy)).await;

    proxy.inject(Match::watch("/pods"), Fault::HoldEvents);
    cluster.create::<ReplicaSet>(&namespace, workload("growing", 2)).await;
    kubectl.run("scale replicaset/shrinking --replicas=2").await;
    kubectl.run("wait replicasets --all --for=jsonpath={.status.replicas}=2").await;
    assert!(
        proxy.seen(&Match::write("/namespaces/").and(|write| !write.query.contains("dryRun"))).is_empty()
    );
    leader.signal(signal);

    eventually("the successor has looked at both", async || {
        holds!(
            standby.metric("regent_reconcile_total", &[("controller", "replicaset-controller")]).await?
                >= 2.0
        )
    })
    .await;
    throughout(Duration::from_secs(1), "it leaves pods and their counts alone", async || {
        let writes = proxy.seen(
            &Match::write(&namespace)
                .and(|write| write.path.contains("/pods") || write.path.contains("/replicasets")),
        );
        holds!(writes.is_empty(), "{writes:?}")
    })
    .await;
    let deletes = cluster
        .audit()
        .into_iter()
        .filter(|event| event.verb == Verb::Delete && event.object.resource == "pods");
    assert_eq!((cluster.pod_creations(&namespace).len(), deletes.count()), (7, 3));
}

#[tokio::test]
async fn a_lagging_successor_catches_up_after_a_clean_release() {
    succeeds_with_a_lagging_watch(Cluster::regent, Cluster::regent, Signal::Terminate).await;
}

#[tokio::test]
async fn a_lagging_successor_catches_up_after_a_crash() {
    succeeds_with_a_lagging_watch(Cluster::regent, Cluster::regent, Signal::Kill).await;
}

#[tokio::test]
async fn a_lagging_successor_catches_up_after_a_quick_takeover() {
    fn quick(cluster: &Cluster) -> Launch<'_> {
        cluster.regent().flag("--takeover-after=6s")
    }
    succeeds_with_a_lagging_watch(quick, quick, Signal::Kill).await;
}

#[tokio::test]
async fn a_lagging_successor_catches_up_after_stock() {
    succeeds_with_a_lagging_watch(Cluster::stock, Cluster::regent, Signal::Terminate).await;
}

#[tokio::test]
async fn a_write_of_unknown_outcome_makes_the_successor_list_that_resource_alone() {
    let cluster = Cluster::dedicated().await;
    let (seat, first, second) = (cluster.stocks_seat(), cluster.proxy(), cluster.proxy());
    let leader = seat.worker(cluster.regent(), GLACIAL).via(&first).start().await;
    leader.leads().await;
    let successor = warm(seat.worker(cluster.regent(), GLACIAL).via(&second)).await;
    let listed = lists(&cluster, &second).await.len();
    let lost = first.inject(Match::write("/pods").times(1), Fault::CutReply);
    cluster.ask_for_a_pod().await;
    lost.hit().await;
    leader.signal(Signal::Terminate);
    assert!(successor.logged("leading").await.contains("relisted=1"));
    assert_eq!(lists(&cluster, &second).await[listed..], ["/api/v1/pods"]);
}

#[tokio::test]
async fn in_a_rolling_replacement_no_stopping_standby_sits_on_the_lease() {
    // A Lease that was left held would not expire while this test runs.
    let seat = Seat::new(Cluster::shared().await);
    let mut leader = seat.regent(GLACIAL).start().await;
    leader.leads().await;
    for gap in 0..12 {
        let (stopping, staying) = (seat.regent(GLACIAL).start().await, seat.regent(GLACIAL).start().await);
        for standby in [&stopping, &staying] {
            standby.logged("standing by").await;
        }
        leader.signal(Signal::Terminate);
        // Moves the second signal across the moment at which the Lease falls free.
        tokio::time::sleep(Duration::from_millis(gap * 3)).await;
        stopping.signal(Signal::Terminate);
        assert_eq!((leader.exit_code().await, stopping.exit_code().await), (Some(0), Some(0)));
        staying.leads().await;
        leader = staying;
    }
}
