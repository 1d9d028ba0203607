//! With `--takeover-after`, a leader that fails frees the Lease unless a write may be in flight. One that is only
//! blocked keeps it for a while.

use http::Method;
use regent::sandbox::Signal;

use super::drill::Drill;
use crate::harness::{Fault, Match, eventually, holds};

/// A drain that ran its course would outlast the test. The takeover is slow, since the waits are shares of it.
async fn drill(failure: &str) -> Drill {
    let on_hangup = format!("--on-hangup={failure}");
    let flags = [
        "--takeover-after=2m",
        "--leader-elect-lease-duration=1h",
        "--leader-elect-renew-deadline=1m",
        "--controller-shutdown-timeout=1h",
        &on_hangup,
    ];
    let drill = Drill::with(&flags).await;
    let has_announced = async || holds!(!drill.proxy.seen(&Match::write("/events")).is_empty());
    eventually("it has recorded its election", has_announced).await;
    drill.seat.is_renewed(1).await;
    drill
}

#[tokio::test]
async fn a_failed_task_or_a_panic_frees_the_lease_without_waiting_for_a_stuck_reconcile() {
    for failure in ["fail-task", "panic-task", "panic-main"] {
        let drill = drill(failure).await;
        drill.provoke("stuck").await;
        drill.operator.signal(Signal::Hangup);
        assert_eq!(drill.operator.exit_code().await, Some(1), "{failure}");
        assert_eq!(drill.seat.holder().await, "", "{failure}");
        let line = drill.operator.logged("not waiting for").await;
        assert!(line.contains(&format!("drill on {}/stuck", drill.namespace)), "{line}");
    }
}

#[tokio::test]
async fn the_release_waits_for_the_answer_to_a_write_and_no_other_write_follows() {
    let drill = drill("fail-task").await;
    let held = drill.proxy.inject(Match::request(Method::PATCH, "/configmaps/"), Fault::DelayRequest);
    drill.provoke("plain").await;
    drill.provoke("slow").await;
    held.hit().await;
    drill.operator.signal(Signal::Hangup);
    drill.operator.logged("stopping").await;
    drill.seat.is_renewed(3).await;
    drill.finish_slow();
    held.release();
    assert_eq!(drill.operator.exit_code().await, Some(1));
    assert_eq!(drill.seat.holder().await, "");
    assert!(drill.is_done("plain").await && !drill.is_done("slow").await);
}

#[tokio::test]
async fn a_panic_with_a_write_of_unknown_outcome_leaves_the_lease_to_expire() {
    let drill = drill("panic-main").await;
    let cut = drill.proxy.inject(Match::request(Method::PATCH, "/configmaps/").times(1), Fault::CutReply);
    drill.provoke("plain").await;
    cut.hit().await;
    drill.provoke("stuck").await;
    let holder = drill.seat.holder().await;
    drill.operator.signal(Signal::Hangup);
    assert_eq!(drill.operator.exit_code().await, Some(1));
    drill.operator.logged("left to expire").await;
    assert_eq!(drill.seat.holder().await, holder);
}

#[tokio::test]
async fn blocked_workers_cost_the_lease_only_after_half_of_the_renew_deadline() {
    let drill = Drill::with(&["--takeover-after=2s"]).await;
    drill.provoke("blocking").await;
    let renewals = || drill.proxy.seen(&Match::request(Method::PUT, "/leases/")).len();
    let before = renewals();
    assert_eq!(drill.operator.exit_code().await, Some(3));
    drill.operator.logged("the workers' runtime is blocked").await;
    assert!(renewals() >= before + 2, "{} renewals followed", renewals() - before);
}
