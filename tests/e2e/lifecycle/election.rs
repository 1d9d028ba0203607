//! Regent against Regent, and against hands on the Lease.

use http::Method;
use jiff::SignedDuration;
use regent::sandbox::Signal;
use serde_json::json;

use super::seat::{BRISK, GLACIAL, STOCK, Seat};
use crate::harness::{Cluster, Fault, Match, Proxy, Verb, ensure, eventually};

async fn watches_the_lease(proxy: &Proxy) {
    eventually("the replica watches the Lease", async || {
        ensure!(!proxy.seen(&Match::watch("/leases")).is_empty());
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn two_replicas_on_one_host_elect_one_leader_and_the_standby_sees_the_release() {
    let seat = Seat::new(Cluster::shared().await);
    let leader = seat.regent(GLACIAL).start().await;
    leader.leads().await;
    let first = seat.holder().await;
    let standby = seat.regent(GLACIAL).start().await;
    assert!(standby.logged("standing by").await.contains(&first));
    standby.passes("/healthz").await;
    standby.passes("/readyz").await;
    assert_eq!(standby.metric("leader_election_master_status", &[("name", &seat.name)]).await.unwrap(), 0.0);

    seat.patch(json!({"metadata": {"annotations": {"theirs": "kept"}}})).await;
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    standby.leads().await;
    let lease = seat.api().get(&seat.name).await.unwrap();
    let spec = lease.spec.unwrap();
    let second = spec.holder_identity.unwrap();
    assert_ne!(second, first);
    assert_eq!(second.rsplit_once('_').unwrap().0, first.rsplit_once('_').unwrap().0);
    assert_eq!((spec.lease_transitions, spec.lease_duration_seconds), (Some(1), Some(3000)));
    assert_eq!(lease.metadata.annotations.unwrap()["theirs"], "kept");
}

#[tokio::test]
async fn a_foreign_holder_is_fatal_at_once() {
    let seat = Seat::new(Cluster::shared().await);
    let leader = seat.regent(GLACIAL).start().await;
    leader.leads().await;
    seat.patch(json!({"spec": {"holderIdentity": "usurper"}})).await;
    assert_eq!(leader.exit_code().await, Some(3));
    assert!(leader.logged("lost the Lease").await.contains("usurper"));
    assert_eq!(seat.holder().await, "usurper");
}

#[tokio::test]
async fn a_standby_waits_out_the_term_of_a_deleted_lease() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    // Blind to the deletion, the leader goes on until its next renewal.
    proxy.inject(Match::watch("/leases"), Fault::HoldEvents);
    let leader = seat.regent(BRISK).via(&proxy).start().await;
    leader.leads().await;
    let standby = seat.regent(BRISK).start().await;
    standby.logged("standing by").await;
    seat.is_renewed(1).await;

    seat.api().delete(&seat.name, &Default::default()).await.unwrap();
    assert_eq!(leader.exit_code().await, Some(3));
    leader.logged("it was deleted").await;
    standby.leads().await;
    seat.is_renewed(1).await;
    let writes = seat.writes();
    let last_renewal = writes.iter().rfind(|write| write.source() == proxy.source()).unwrap();
    let recreation = writes.iter().rfind(|write| write.verb == Verb::Create).unwrap();
    assert_ne!(recreation.source(), proxy.source(), "a renewal brought the Lease back");
    assert!(
        recreation.received.duration_since(last_renewal.received)
            >= SignedDuration::from_secs(BRISK[1] as i64)
    );
}

#[tokio::test]
async fn the_release_succeeds_while_a_renewals_reply_is_held_back() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    let leader = seat.regent(STOCK).via(&proxy).start().await;
    leader.leads().await;
    let held = proxy.inject(Match::request(Method::PUT, "/leases/").times(1), Fault::HoldReply);
    held.hit().await;
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    assert_eq!(seat.holder().await, "");
}

#[tokio::test]
async fn the_release_clears_no_holder_but_us() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    proxy.inject(Match::watch("/leases"), Fault::HoldEvents);
    let leader = seat.regent(GLACIAL).via(&proxy).start().await;
    leader.leads().await;
    watches_the_lease(&proxy).await;
    seat.patch(json!({"spec": {"holderIdentity": "usurper"}})).await;
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    assert_eq!(seat.holder().await, "usurper");
}

#[tokio::test]
async fn a_standby_stopped_just_as_it_wins_starts_nothing_and_leaves_the_lease_free() {
    let cluster = Cluster::shared().await;
    let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
    let leader = seat.regent(GLACIAL).start().await;
    leader.leads().await;
    let first = seat.holder().await;
    // Only as a leader would it touch the shared cluster, and that is what must not happen.
    let standby = seat.regent(GLACIAL).flag("--controllers=replicaset").via(&proxy).start().await;
    standby.logged("standing by").await;
    let won = proxy.inject(Match::request(Method::PUT, "/leases/").times(1), Fault::HoldReply);
    leader.signal(Signal::Terminate);
    eventually("the standby's claim is stored", async || {
        ensure!(![first.as_str(), ""].contains(&seat.holder().await.as_str()));
        Ok(())
    })
    .await;

    standby.signal(Signal::Terminate);
    standby.logged("stopping").await;
    won.release();
    assert_eq!(standby.exit_code().await, Some(0));
    assert_eq!(seat.holder().await, "");
    assert!(!standby.log().contains("controller started"));
    assert!(proxy.seen(&Match::write("/namespaces/")).iter().all(|write| write.path.contains("/leases/")));
}

#[tokio::test]
async fn the_workers_are_batch_threads_and_the_election_is_not() {
    let replica = Seat::new(Cluster::shared().await).regent(BRISK).start().await;
    replica.leads().await;
    let policies = |name: &str| {
        let threads = procfs::process::Process::new(replica.pid() as i32).unwrap().tasks().unwrap();
        let stats =
            threads.filter_map(|thread| thread.ok()?.stat().ok()).filter(|stat| stat.comm.starts_with(name));
        std::collections::BTreeSet::from_iter(stats.map(|stat| stat.policy.unwrap() as i32))
    };
    assert_eq!(policies("tokio"), [nix::libc::SCHED_BATCH].into());
    assert_eq!(policies("regent-control"), [nix::libc::SCHED_OTHER].into());
}
