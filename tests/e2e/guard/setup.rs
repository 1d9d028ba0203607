//! A wrong set-up is named, and such a replica never takes the Lease.

use regent::sandbox::Program;
use tokio::process::Command;

use super::admin;
use crate::harness::{Auth, Cluster, scheduler_user};
use crate::lifecycle::Seat;

#[tokio::test]
async fn a_program_that_bypasses_the_proxy_uses_another_lease_or_never_campaigns_is_named() {
    let cluster = Cluster::dedicated().await;
    let (seat, own) = (Seat::new(&cluster), cluster.kubeconfig(&scheduler_user()).unwrap());
    let bypass = format!("--kubeconfig={}", own.display());
    let scheduler = Program::Scheduler.locate().await.unwrap().display().to_string();
    let cases = [
        (&*bypass, "has sent nothing through the guard"),
        ("--leader-elect=true", "asks for the Lease kube-system/kube-scheduler, and not for"),
        ("--leader-elect=false", "has not asked for the Lease"),
    ];
    let named = cases.map(async |(flag, problem)| {
        let launch = match flag == bypass {
            true => {
                cluster.guard(admin(&cluster), &seat.name).running([&*scheduler, flag, "--secure-port=0"])
            }
            false => cluster.scheduler(admin(&cluster)).await.flag(flag).guarded(&seat.name).await,
        };
        let guard = launch.start().await;
        guard.logged(problem).await;
        guard.passes("/healthz").await;
        let readiness = guard.get("/readyz", Auth::Anonymous).await.unwrap();
        assert!(readiness.status == 500 && readiness.body.contains("[-]program"), "{readiness:?}");

        let mut status = Command::new(env!("CARGO_BIN_EXE_regent"));
        status.args(["status", &format!("--url=https://{}", guard.port().address()), "--kubeconfig"]);
        let status = String::from_utf8(status.arg(admin(&cluster)).output().await.unwrap().stdout).unwrap();
        assert!(status.contains("standby") && status.contains(problem), "{status}");
    });
    futures::future::join_all(named).await;
    assert_eq!(seat.holder().await, "");
}
