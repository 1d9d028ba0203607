//! The staged stop, and the ways in which it is cut short.

use std::net::TcpStream;
use std::time::Duration;

use regent::sandbox::Signal;

use super::drill::Drill;
use super::seat::{BRISK, Seat};
use crate::harness::{Auth, Cluster, Match};

#[tokio::test]
async fn a_slow_drain_keeps_everything_else_running_and_the_release_comes_last() {
    let drill = Drill::start(300).await;
    let Drill { operator, proxy, seat, .. } = &drill;
    operator.passes("/readyz").await;
    drill.provoke("slow").await;
    let informers = || proxy.seen(&Match::watch("/configmaps")).len();
    let (watches, opened) = (proxy.open_watches(), informers());

    operator.signal(Signal::Terminate);
    operator.logged("stopping").await;
    seat.is_renewed(3).await;
    let readiness = operator.get("/readyz", Auth::Anonymous).await.unwrap();
    assert_eq!(readiness.status, 500);
    assert!(readiness.body.contains("[-]shutdown failed"), "{}", readiness.body);
    assert_eq!(operator.get("/healthz", Auth::Anonymous).await.unwrap().status, 200);
    assert_eq!(operator.metric("leader_election_master_status", &[]).await.unwrap(), 1.0);
    assert_eq!((proxy.open_watches(), informers()), (watches, opened));

    drill.finish_slow();
    assert_eq!(operator.exit_code().await, Some(0));
    assert!(drill.is_done("slow").await);
    assert_eq!(seat.holder().await, "");
    assert!(proxy.seen(&Match::write("/namespaces/")).last().unwrap().path.contains("/leases/"));
    assert!(TcpStream::connect(operator.port().address()).is_err());
    let log = operator.log();
    let stages: Vec<_> =
        log.lines().filter_map(|line| line.split_once("stage=")?.1.split_once(" took=")).collect();
    let stages: Vec<_> = stages.into_iter().map(|(stage, _)| stage).collect();
    assert_eq!(stages, ["Workers", "Events", "Lease", "Informers", "Servers"]);
}

#[tokio::test]
async fn a_reconcile_that_never_returns_is_named_and_the_lease_is_not_released() {
    let drill = Drill::start(2).await;
    drill.provoke("stuck").await;
    let holder = drill.seat.holder().await;
    drill.operator.signal(Signal::Terminate);
    assert_eq!(drill.operator.exit_code().await, Some(4));
    let line = drill.operator.logged("the drain overran").await;
    assert!(line.contains(&format!("[drill on {}/stuck]", drill.namespace)), "{line}");
    assert_eq!(drill.seat.holder().await, holder);
}

#[tokio::test]
async fn a_second_signal_exits_at_once() {
    let drill = Drill::start(300).await;
    drill.provoke("stuck").await;
    drill.operator.signal(Signal::Terminate);
    drill.operator.logged("stopping").await;
    // Signals that come closer together count as one.
    tokio::time::sleep(Duration::from_millis(500)).await;
    drill.operator.signal(Signal::Interrupt);
    assert_eq!(drill.operator.exit_code().await, Some(4));
    assert!(drill.operator.logged("second signal").await.contains("/stuck"));
    assert_ne!(drill.seat.holder().await, "");
}

#[tokio::test]
async fn losing_the_lease_during_a_drain_waits_for_nothing() {
    let drill = Drill::start(300).await;
    drill.provoke("stuck").await;
    drill.operator.signal(Signal::Terminate);
    drill.operator.logged("stopping").await;
    drill.proxy.refuse();
    assert_eq!(drill.operator.exit_code().await, Some(3));
}

#[tokio::test]
async fn a_blocked_runtime_is_not_healthy_and_loses_the_lease() {
    let drill = Drill::start(300).await;
    drill.provoke("blocking").await;
    let probe =
        tokio::time::timeout(Duration::from_secs(2), drill.operator.get("/healthz", Auth::Anonymous)).await;
    assert!(!matches!(probe, Ok(Ok(ref reply)) if reply.status == 200), "{probe:?}");
    assert_eq!(drill.operator.exit_code().await, Some(3));
    assert!(drill.operator.logged("lost the Lease").await.contains("runtime is blocked"));
}

#[tokio::test]
async fn a_leader_frozen_past_its_term_sends_no_write_when_it_wakes() {
    let drill = Drill::start(300).await;
    drill.provoke("slow").await;
    drill.operator.signal(Signal::Stop);
    let successor = drill.seat.regent(BRISK).start().await;
    successor.leads().await;
    drill.finish_slow();
    drill.operator.signal(Signal::Continue);
    assert_eq!(drill.operator.exit_code().await, Some(3));
    assert!(drill.proxy.seen(&Match::write("/configmaps")).is_empty());
}

#[tokio::test]
async fn a_hangup_does_not_stop_the_leader() {
    let seat = Seat::new(Cluster::shared().await);
    let leader = seat.regent(BRISK).start().await;
    leader.leads().await;
    leader.signal(Signal::Hangup);
    seat.is_renewed(2).await;
    leader.passes("/readyz").await;
}
