//! The election under a bad network and a sick control plane.

use std::time::Duration;

use http::Method;
use regent::sandbox::Signal;

use super::seat::{BRISK, STOCK, Seat};
use crate::harness::{Auth, Cluster, Fault, Match, holds, throughout};

#[tokio::test]
async fn a_leader_outlives_a_swallowed_renewal_and_frozen_connections() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    let leader = seat.regent(STOCK).via(&proxy).start().await;
    leader.leads().await;

    proxy.inject(Match::request(Method::PUT, "/leases/").times(1), Fault::Swallow).hit().await;
    seat.is_renewed(2).await;
    proxy.freeze_connections();
    seat.is_renewed(3).await;
    assert!(leader.is_running());
}

#[tokio::test]
async fn a_standby_with_frozen_connections_still_notices_a_dead_leader() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    let leader = seat.regent(BRISK).start().await;
    leader.leads().await;
    let standby = seat.regent(BRISK).via(&proxy).start().await;
    standby.logged("standing by").await;
    proxy.freeze_connections();
    leader.signal(Signal::Kill);
    // With the client's ordinary timeout, each frozen connection would cost a minute.
    let took_over = tokio::time::timeout(Duration::from_secs(45), standby.logged("leading")).await;
    assert!(took_over.is_ok(), "the standby hangs on a frozen connection");
}

#[tokio::test]
async fn a_partitioned_leader_exits_3_before_anyone_else_can_acquire() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    let leader = seat.regent(BRISK).via(&proxy).start().await;
    leader.leads().await;
    let first = seat.holder().await;
    let standby = seat.regent(BRISK).start().await;
    standby.logged("standing by").await;

    proxy.blackhole();
    assert_eq!(leader.exit_code().await, Some(3));
    assert_eq!(seat.holder().await, first);
    standby.leads().await;
}

#[tokio::test]
async fn a_short_stall_of_etcd_is_survived_and_a_long_one_exits_3_with_the_reason() {
    let cluster = Cluster::dedicated().await;
    let seat = Seat::named(&cluster, "kube-controller-manager");
    let leader = cluster.regent().start().await;
    leader.leads().await;

    cluster.etcd().signal(Signal::Stop).unwrap();
    throughout(Duration::from_secs(4), "the leader runs", async || holds!(leader.is_running())).await;
    cluster.etcd().signal(Signal::Continue).unwrap();
    seat.is_renewed(2).await;

    cluster.etcd().signal(Signal::Stop).unwrap();
    assert_eq!(leader.exit_code().await, Some(3));
    let log = leader.log();
    let losses: Vec<_> = log.lines().filter(|line| line.contains("lost the Lease")).collect();
    assert!(matches!(losses[..], [line] if line.contains("did not answer")), "{losses:?}");
}

#[tokio::test]
async fn without_an_api_server_a_replica_waits_healthy_but_not_ready() {
    let cluster = Cluster::dedicated().await;
    cluster.stop_api_server().await.unwrap();
    let (patient, impatient) = (cluster.regent().start().await, cluster.regent().start().await);
    patient.passes("/healthz").await;
    patient.logged("cannot reach the Lease").await;
    assert_eq!(patient.get("/readyz", Auth::Anonymous).await.unwrap().status, 500);
    impatient.passes("/healthz").await;
    impatient.signal(Signal::Interrupt);
    assert_eq!(impatient.exit_code().await, Some(0));

    cluster.start_api_server().await.unwrap();
    patient.passes("/readyz").await;
    patient.leads().await;
}
