//! The real kube-scheduler, guarded and bare.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use regent::sandbox::Signal;
use rustix::process::Signal as Raw;

use super::signal_program;
use crate::harness::{
    AuditEvent, Cluster, Fault, Launch, Match, Proxy, Replica, SCHEDULER_LEASE, eventually, holds, pod_for,
    scheduler_user, throughout,
};
use crate::lifecycle::{BRISK, GLACIAL, Seat, Timing};

const PODS: usize = 5;

struct Stage {
    cluster: Cluster,
    namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Build {
    Bare,
    Guarded,
}

impl Stage {
    async fn new() -> Self {
        let cluster = Cluster::dedicated().await;
        cluster.install_schedulers_fence().await;
        cluster.node_for("roomy", 100).await;
        Self { namespace: cluster.inhabitable("scheduled").await, cluster }
    }

    fn seat(&self) -> Seat<'_> {
        Seat::named(&self.cluster, SCHEDULER_LEASE)
    }

    async fn launch(&self, build: Build, timing: Timing, proxy: &Proxy) -> Launch<'_> {
        let scheduler = self.cluster.scheduler(proxy.kubeconfig(&scheduler_user())).await;
        let launch =
            if build == Build::Guarded { scheduler.guarded(SCHEDULER_LEASE).await } else { scheduler };
        self.seat().worker(launch, timing)
    }

    /// Returns once it competes.
    async fn start(&self, build: Build, timing: Timing) -> (Replica, Proxy) {
        let proxy = self.cluster.proxy();
        let replica = self.launch(build, timing, &proxy).await.start().await;
        replica.logged("attempting to acquire leader lease").await;
        if build == Build::Guarded {
            replica.passes("/readyz").await;
            replica.fence_is("live").await;
        }
        (replica, proxy)
    }

    async fn ask(&self, node: &str, pods: usize) {
        for _ in 0..pods {
            self.cluster.create::<Pod>(&self.namespace, pod_for(node)).await;
        }
    }

    async fn bound_to(&self, node: &str) -> usize {
        let pods = self.cluster.pods(&self.namespace).await;
        pods.iter().filter(|pod| pod.spec.as_ref().unwrap().node_name.as_deref() == Some(node)).count()
    }

    async fn binds(&self, node: &str, pods: usize) {
        eventually("the pods are bound", async || holds!(self.bound_to(node).await == pods)).await;
    }

    /// All of its writes but the election's.
    fn work_of(&self, proxy: &Proxy) -> Vec<AuditEvent> {
        let is_its =
            |it: &AuditEvent| it.source() == proxy.source() && it.is_work() && it.object.resource != "leases";
        self.cluster.audit().into_iter().filter(is_its).collect()
    }

    fn bindings_of(&self, proxy: &Proxy) -> Vec<AuditEvent> {
        self.work_of(proxy).into_iter().filter(|write| write.object.subresource == "binding").collect()
    }

    /// Returns the leader's bindings, which reach the server after its successor has taken the Lease.
    async fn delay_past_a_takeover(&self, build: Build) -> Vec<AuditEvent> {
        let (leader, link) = self.start(build, BRISK).await;
        leader.logged("successfully acquired lease").await;
        let (successor, other_link) = self.start(build, BRISK).await;
        // Or it would bind them first, and the late ones would fail for that reason.
        other_link.inject(Match::write("/binding"), Fault::Swallow);
        let delay = link.inject(Match::write("/binding"), Fault::DelayRequest);
        self.ask("roomy", PODS).await;
        eventually("the bindings have left", async || holds!(delay.hits() == PODS)).await;
        link.inject(Match::any().path("/leases"), Fault::Unavailable);
        successor.logged("successfully acquired lease").await;
        assert_eq!(leader.exit_code().await, Some(if build == Build::Guarded { 3 } else { 1 }));
        delay.release();
        eventually("the server has answered", async || holds!(self.bindings_of(&link).len() == PODS)).await;
        self.bindings_of(&link)
    }
}

#[tokio::test]
async fn a_guarded_scheduler_commits_no_binding_that_was_delayed_past_a_takeover() {
    let stage = Stage::new().await;
    let late = stage.delay_past_a_takeover(Build::Guarded).await;
    assert!(late.iter().all(AuditEvent::is_refused_by_the_fence), "{late:#?}");
    assert_eq!(stage.bound_to("roomy").await, 0);
}

#[tokio::test]
async fn a_bare_scheduler_commits_every_binding_that_was_delayed_past_a_takeover() {
    let stage = Stage::new().await;
    assert!(stage.delay_past_a_takeover(Build::Bare).await.iter().all(AuditEvent::succeeded));
}

#[tokio::test]
async fn a_guarded_scheduler_that_was_frozen_past_a_takeover_writes_nothing_and_is_ended() {
    let stage = Stage::new().await;
    let (leader, link) = stage.start(Build::Guarded, BRISK).await;
    leader.logged("successfully acquired lease").await;
    let (successor, other_link) = stage.start(Build::Guarded, BRISK).await;
    other_link.inject(Match::write("/binding"), Fault::Swallow);
    signal_program(&leader, Raw::STOP).await;
    stage.ask("roomy", PODS).await;
    leader.signal(Signal::Stop);
    successor.logged("successfully acquired lease").await;

    let taken = stage.seat().writes().into_iter().find(|it| it.source() == other_link.source()).unwrap();
    // The program first, so that its bindings are waiting when the guard wakes.
    signal_program(&leader, Raw::CONT).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    leader.signal(Signal::Continue);
    assert_eq!(leader.exit_code().await, Some(3));
    super::ends(leader.programs_pid().await).await;
    assert!(stage.work_of(&link).iter().all(|write| write.received < taken.received));
    assert_eq!(stage.bound_to("roomy").await, 0);
}

#[tokio::test]
async fn a_successor_whose_watch_lags_neither_binds_a_pod_twice_nor_overfills_a_node() {
    let stage = Stage::new().await;
    let (leader, _link) = stage.start(Build::Guarded, GLACIAL).await;
    leader.logged("successfully acquired lease").await;
    stage.ask("small", 2 * PODS).await;
    let (successor, link) = stage.start(Build::Guarded, GLACIAL).await;
    let lag = link.inject(Match::watch("/api/v1/pods"), Fault::HoldEvents);
    stage.cluster.node_for("small", PODS as u32).await;
    stage.binds("small", PODS).await;

    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    successor.leads().await;
    let waits = async || holds!(!successor.log().contains("successfully acquired lease"));
    throughout(Duration::from_secs(2), "the scheduler waits", waits).await;
    lag.release();
    stage.ask("roomy", 1).await;
    stage.binds("roomy", 1).await;
    assert_eq!(stage.bound_to("small").await, PODS);
    assert_eq!(link.seen(&Match::write("/binding")).len(), 1);
    assert!(!successor.log().contains("may lag"), "{}", successor.log());
}

#[tokio::test]
async fn guarded_and_bare_schedulers_take_turns_on_one_lease() {
    let (stage, timing) = (Stage::new().await, [60, 50, 1]);
    let mut leader = stage.start(Build::Bare, timing).await;
    for (round, build) in [(1, Build::Guarded), (2, Build::Bare)] {
        leader.0.logged("successfully acquired lease").await;
        let standby = stage.start(build, timing).await;
        stage.ask("roomy", 1).await;
        stage.binds("roomy", round).await;
        assert!(standby.1.seen(&Match::write("/binding")).is_empty());
        leader.0.signal(Signal::Terminate);
        assert_eq!(leader.0.exit_code().await, Some(0));
        leader = standby;
    }
    stage.ask("roomy", 1).await;
    stage.binds("roomy", 3).await;
}
