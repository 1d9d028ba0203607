//! `--takeover-after`: a silent leader is replaced, and a stall that hits everyone deposes nobody.

use std::time::Duration;

use http::Method;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use regent::sandbox::Signal;
use serde_json::json;
use tokio::time::sleep;

use super::warm;
use crate::controllers::objects::workload;
use crate::harness::{Cluster, Fault, Launch, Match, Proxy, Replica, eventually, holds, throughout};
use crate::lifecycle::{GLACIAL, Seat};

const QUICK: &str = "--takeover-after=2s";
/// For a leader that must outlive a test on a busy machine, which can starve it for two seconds.
const STEADY: &str = "--takeover-after=5s";

/// Without the flag, nobody would take over while the test runs.
fn quick(cluster: &Cluster) -> Launch<'_> {
    cluster.stocks_seat().worker(cluster.regent(), GLACIAL).unless_given(QUICK)
}

fn renewals() -> Match {
    Match::request(Method::PUT, "/leases/")
}

/// Only the requests for the Lease fail, so the leader writes for as long as its gate lets it.
pub async fn loses_the_lease_unawares(seat: &Seat<'_>, leader: &Replica, proxy: &Proxy) {
    let (holder, cut) =
        (seat.holder().await, proxy.inject(Match::any().path("/leases/"), Fault::Unavailable));
    eventually("another leads", async || holds!(seat.holder().await != holder)).await;
    sleep(Duration::from_secs(1)).await;
    cut.release();
    assert_eq!(leader.exit_code().await, Some(3));
}

/// The lists that fill a cache, by the size of their pages.
fn full_lists(proxy: &Proxy, path: &str) -> usize {
    let is_page = |query: &str| query.split('&').any(|pair| matches!(pair, "limit=500" | "limit=2000"));
    proxy.seen(&Match::request(Method::GET, path).and(move |request| is_page(&request.query))).len()
}

#[tokio::test]
async fn a_killed_frozen_or_cut_off_leader_is_replaced_without_a_relist_and_exits_3() {
    let cluster = Cluster::dedicated().await;
    cluster.install_fence().await;
    let proxies: [Proxy; 4] = std::array::from_fn(|_| cluster.proxy());
    let launch = |proxy| quick(&cluster).flag("--controllers=replicaset").flag(STEADY).via(proxy);
    let mut leader = launch(&proxies[0]).start().await;
    // Enough for the large caches' way.
    let crowded = cluster.inhabitable("crowded").await;
    cluster.create::<ReplicaSet>(&crowded, workload("web", 510)).await;
    cluster.has_pods(&crowded, 510).await;

    for (pair, signal) in proxies.windows(2).zip([Some(Signal::Kill), Some(Signal::Stop), None]) {
        let successor = warm(launch(&pair[1])).await;
        successor.fence_is("live").await;
        match signal {
            Some(signal) => leader.signal(signal),
            None => pair[0].blackhole(),
        }
        let line = successor.logged("leading").await;
        assert!(line.contains("cause=Expired"), "{line}");
        assert!(cluster.gets_a_pod().await);
        assert_eq!(full_lists(&pair[1], "/api/v1/pods"), 1, "{line}");
        pair[0].restore();
        if signal == Some(Signal::Stop) {
            leader.signal(Signal::Continue);
        }
        assert_eq!(leader.exit_code().await, (signal != Some(Signal::Kill)).then_some(3));
        leader = successor;
    }
    assert_eq!(cluster.pod_creations(&crowded).len(), 510);
}

#[tokio::test]
async fn a_cache_whose_watch_passes_the_servers_version_is_asked_for_one_object() {
    let cluster = Cluster::dedicated().await;
    let (namespace, proxy) = (cluster.inhabitable("busy").await, cluster.proxy());
    let launch = || quick(&cluster).flags(["--controllers=replicaset", STEADY]);
    let leader = launch().start().await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 510)).await;
    cluster.has_pods(&namespace, 510).await;
    let successor = warm(launch().via(&proxy)).await;

    let one = Match::request(Method::GET, "/api/v1/pods").and(|request| request.query == "limit=1");
    let (answer, before) =
        (proxy.inject(one, Fault::HoldReply), proxy.seen(&Match::any().query("limit=")).len());
    leader.signal(Signal::Kill);
    answer.hit().await;
    // The answer is held until a later pod has reached the standby's watch.
    let is_answered = async || holds!(cluster.audit().iter().any(|it| it.uri == "/api/v1/pods?limit=1"));
    eventually("the server has answered", is_answered).await;
    let pod =
        json!({"metadata": {"name": "later"}, "spec": {"containers": [{"name": "app", "image": "web"}]}});
    cluster.create::<Pod>(&namespace, pod).await;
    sleep(Duration::from_secs(1)).await;
    answer.release();
    successor.logged("leading").await;
    let lists = proxy.seen(&Match::any().query("limit=")).split_off(before);
    let of_pods =
        Vec::from_iter(lists.iter().filter(|list| list.path == "/api/v1/pods").map(|list| &list.query));
    assert_eq!(of_pods, ["limit=1"]);
}

#[tokio::test]
async fn a_successor_waits_for_its_servers_fence_but_not_for_long() {
    let cluster = Cluster::dedicated().await;
    cluster.install_fence().await;
    let (launch, proxy) = (|| quick(&cluster).flags(["--controllers=replicaset", STEADY]), cluster.proxy());
    let leader = launch().start().await;
    leader.leads().await;
    let successor = warm(launch().via(&proxy)).await;
    successor.fence_is("live").await;

    proxy.inject(Match::request(Method::POST, "/leases").query("dryRun"), Fault::Swallow);
    leader.signal(Signal::Kill);
    let line = successor.logged("leading").await;
    let waited = line.split(' ').find_map(|field| field.strip_prefix("awaiting_fence=")).unwrap();
    let waited: jiff::SignedDuration = waited.parse().unwrap();
    assert!(waited.as_millis() >= 240, "{line}");
    assert!(cluster.gets_a_pod().await);
}

#[tokio::test]
async fn a_stall_of_etcd_or_of_the_api_server_costs_no_term() {
    let cluster = Cluster::dedicated().await;
    let seat = cluster.stocks_seat();
    cluster.install_fence().await;
    let launch = || {
        seat.worker(cluster.regent(), [30, 20, 2]).flags(["--takeover-after=4s", "--controllers=replicaset"])
    };
    let leader = launch().start().await;
    leader.leads().await;
    let standby = warm(launch()).await;
    let term = seat.spec().await;

    for (stalls, server) in [1., 2.].into_iter().zip([cluster.etcd(), &cluster.api_server().unwrap()]) {
        server.signal(Signal::Stop).unwrap();
        sleep(Duration::from_secs(6)).await;
        server.signal(Signal::Continue).unwrap();
        seat.is_renewed(6).await;
        assert!(leader.metric("regent_lease_pauses_total", &[]).await.unwrap() >= stalls);
        assert!(cluster.gets_a_pod().await);
    }
    let now = seat.spec().await;
    assert_eq!((now.holder_identity, now.lease_transitions), (term.holder_identity, term.lease_transitions));
    assert!(leader.is_running() && standby.is_running());
}

#[tokio::test]
async fn writes_wait_while_the_lease_has_lapsed_and_the_renew_deadline_still_ends_the_term() {
    let cluster = Cluster::dedicated().await;
    let (namespace, seat, proxy) =
        (cluster.inhabitable("pause").await, cluster.stocks_seat(), cluster.proxy());
    let launch = seat.worker(cluster.regent(), [15, 12, 2]).flags([QUICK, "--controllers=replicaset"]);
    let leader = launch.via(&proxy).start().await;
    leader.logged("controller started").await;

    let refused = proxy.inject(renewals(), Fault::Unavailable);
    sleep(Duration::from_secs(2)).await;
    cluster.create::<ReplicaSet>(&namespace, workload("web", 1)).await;
    let writes = || proxy.seen(&Match::write(&namespace)).len();
    throughout(Duration::from_secs(2), "no write is sent", async || holds!(writes() == 0)).await;
    refused.release();
    cluster.has_pods(&namespace, 1).await;
    let errors = leader.metric("regent_reconcile_errors_total", &[]).await.unwrap();
    assert_eq!(errors, 0., "a write that waits has not failed");

    proxy.inject(renewals(), Fault::Unavailable);
    assert_eq!(leader.exit_code().await, Some(3));
    leader.logged("no renewal succeeded within the renew deadline").await;
}

#[tokio::test]
async fn stock_leaves_a_quick_leader_alone_and_takes_over_only_when_its_writes_have_paused() {
    let cluster = Cluster::dedicated().await;
    let (namespace, seat, proxy) =
        (cluster.inhabitable("beside").await, cluster.stocks_seat(), cluster.proxy());
    let leader = quick(&cluster)
        .flags(["--controllers=replicaset", "--fencing=off", "--kube-api-qps=20", "--takeover-after=4s"])
        .via(&proxy)
        .start()
        .await;
    leader.leads().await;
    let eager = [3_000, 2_000, 100].map(Duration::from_millis);
    let stock = cluster.stock().flag("--controllers=-ttl").timing(eager).start().await;
    stock.logged("attempting to acquire leader lease").await;
    seat.is_renewed(6).await;

    cluster.create::<ReplicaSet>(&namespace, workload("web", 400)).await;
    eventually("pods are being made", async || holds!(!cluster.pod_creations(&namespace).is_empty())).await;
    loses_the_lease_unawares(&seat, &leader, &proxy).await;
    let claims = seat.writes().into_iter().filter(|write| write.source() != proxy.source());
    let (taken, pods) =
        (claims.map(|write| write.stage_time).min().unwrap(), cluster.pod_creations(&namespace));
    assert!(pods.len() < 400 && pods.iter().all(|pod| pod.received < taken), "{} pods", pods.len());

    // Stock's Lease is its own length.
    let regent = quick(&cluster).flag("--controllers=-ttl").start().await;
    regent.logged("standing by").await;
    stock.signal(Signal::Kill);
    regent.leads().await;
}

#[tokio::test]
async fn without_the_flag_the_lease_keeps_its_duration() {
    let seat = Seat::new(Cluster::shared().await);
    for (flags, seconds) in
        [(&[][..], 3000), (&["--takeover-after=0"], 3000), (&["--takeover-after=1h"], 3000), (&[STEADY], 5)]
    {
        let leader = seat.regent(GLACIAL).flags(flags.iter().copied()).start().await;
        leader.leads().await;
        assert_eq!(seat.spec().await.lease_duration_seconds, Some(seconds), "{flags:?}");
        leader.signal(Signal::Terminate);
        assert_eq!(leader.exit_code().await, Some(0));
    }
}
