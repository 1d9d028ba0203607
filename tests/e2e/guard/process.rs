//! The ends of a guard and of its program.

use std::path::Path;
use std::time::{Duration, Instant};

use regent::sandbox::{Signal, User};
use serde_json::json;
use tokio::process::Command;

use super::{IDLE, Puppet, admin, code, ends, shell, signal_program};
use crate::harness::{Cluster, Fault, Match, eventually, holds, throughout};
use crate::host::rig::Rig;
use crate::lifecycle::Seat;

const A_WHILE: Duration = Duration::from_secs(1);

#[tokio::test]
async fn the_lease_is_released_only_when_the_writes_of_a_stopped_or_crashed_program_are_answered() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("guard").await;
    for (crashes, exit_code) in [(false, 0), (true, 137)] {
        let (seat, proxy) = (Seat::new(cluster), cluster.proxy());
        let script = "trap 'echo told to stop; exit' TERM; echo ready; /bin/sleep 1000 & wait";
        let program =
            Puppet::start(shell(cluster, &seat, proxy.kubeconfig(&User::admin()), script), &seat).await;
        program.guard.logged("ready").await;
        program.lead(1000).await;
        let delay = proxy.inject(Match::write("/configmaps"), Fault::DelayRequest);
        let mut write = tokio::task::JoinSet::new();
        write.spawn(program.write(&namespace));
        delay.hit().await;

        if crashes {
            write.abort_all();
            signal_program(&program.guard, rustix::process::Signal::KILL).await;
        } else {
            program.guard.signal(Signal::Terminate);
            program.guard.logged("told to stop").await;
        }
        throughout(A_WHILE, "the Lease is held", async || holds!(!seat.holder().await.is_empty())).await;
        delay.release();
        assert_eq!(program.guard.exit_code().await, Some(exit_code));
        assert_eq!(seat.holder().await, "");
    }
    let maps =
        cluster.api::<k8s_openapi::api::core::v1::ConfigMap>(&namespace).list(&Default::default()).await;
    assert_eq!(maps.unwrap().iter().filter(|map| map.metadata.generate_name.is_some()).count(), 2);
}

#[tokio::test]
async fn a_write_whose_answer_was_lost_keeps_the_lease_for_as_long_as_an_expiry_would() {
    let cluster = Cluster::shared().await;
    let (namespace, seat, proxy) = (cluster.namespace("guard").await, Seat::new(cluster), cluster.proxy());
    let launch = shell(cluster, &seat, proxy.kubeconfig(&User::admin()), IDLE).flag("--takeover-after=5s");
    let program = Puppet::start(launch, &seat).await;
    program.lead(1000).await;
    proxy.inject(Match::write("/configmaps"), Fault::CutReply);
    let sent = Instant::now();
    assert_eq!(code(program.write(&namespace).await), 504);
    signal_program(&program.guard, rustix::process::Signal::KILL).await;
    eventually("the Lease is released", async || holds!(seat.holder().await.is_empty())).await;
    assert!(sent.elapsed() >= Duration::from_secs(5));
    assert_eq!(program.guard.exit_code().await, Some(137));
}

#[tokio::test]
async fn a_host_mode_child_can_be_guarded() {
    let (cluster, regent) = (Cluster::shared().await, env!("CARGO_BIN_EXE_regent"));
    let seat = Seat::new(cluster);
    let scheduler = cluster.scheduler(admin(cluster)).await;
    let scheduler = scheduler.flag(format!("--leader-elect-resource-name={}", seat.name));
    let rig = Rig::new("");
    let link = rig.path("link").display().to_string();
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": link},
        // The cluster is shared, so it must bind nobody's pods.
        "profiles": [{"schedulerName": "idle"}],
    });
    rig.write("scheduler.yaml", config.to_string());
    let scheduler = scheduler.flag(format!("--config={}", rig.path("scheduler.yaml").display()));
    let guard = scheduler.guarded(&seat.name).await.flag(format!("--kubeconfig-link={link}"));
    let command = [vec![regent.to_owned()], guard.arguments()].concat();
    rig.configure(&format!("processes:\n  - {}\n", json!({"name": "scheduler", "command": command})));
    let supervisor = rig.start();
    let mut holder = String::new();
    for restarts in 0..2 {
        let guard = rig.runs("scheduler", restarts).await;
        let is_new = async || {
            Ok(Some(seat.holder().await).filter(|now| !now.is_empty() && *now != holder).ok_or("not yet")?)
        };
        holder = eventually("a new guard leads", is_new).await;
        assert!(std::fs::read_link(&link).unwrap().starts_with(format!("/proc/{guard}")));
        if restarts == 0 {
            rig.order("restart scheduler").await;
        }
    }
    rig.stop(&supervisor).await;
    assert_eq!(seat.holder().await, "");
}

#[tokio::test]
async fn a_program_may_write_while_it_stops_and_is_killed_when_its_time_is_up() {
    let cluster = Cluster::shared().await;
    let (namespace, seat) = (cluster.namespace("guard").await, Seat::new(cluster));
    // The wrapper dies at once.
    let script =
        r#"/bin/sh -c "trap 'echo told to stop' TERM; echo ready; while :; do /bin/sleep 1; done"; exit"#;
    let launch = shell(cluster, &seat, admin(cluster), script).flag("--shutdown-timeout=5s");
    let program = Puppet::start(launch, &seat).await;
    program.guard.logged("ready").await;
    program.lead(1000).await;
    program.guard.signal(Signal::Terminate);
    program.guard.logged("told to stop").await;
    program.write(&namespace).await.unwrap();
    assert_eq!(program.guard.exit_code().await, Some(0));
    program.guard.logged("after SIGTERM; killing it").await;
    assert_eq!(seat.holder().await, "");
}

#[tokio::test]
async fn the_guard_exits_with_its_programs_status_and_names_one_that_it_cannot_run() {
    let cluster = Cluster::shared().await;
    let seat = Seat::new(cluster);
    let script = r#"test "$0" = "a$KUBECONFIG,$KUBECONFIG" && test -s "$KUBECONFIG" && exit 42"#;
    let guard = || cluster.guard(admin(cluster), &seat.name);
    let launch = guard().running(["/bin/sh", "-c", script, "a{kubeconfig},{kubeconfig}"]);
    assert_eq!(launch.start().await.exit_code().await, Some(42));

    for (launch, complaint) in [
        (guard().running(["/no/such/program"]), r#"cannot run "/no/such/program""#),
        (
            guard().flag(format!("--kubeconfig-link={}", admin(cluster).display())).running(["/bin/true"]),
            "File exists",
        ),
        (guard(), "no program to guard"),
        (guard().without("--lease").running(["/bin/true"]), "--lease: name the program's Lease"),
        (guard().flag("--lease=kube-scheduler").running(["/bin/true"]), "use NAMESPACE/NAME"),
        (guard().flag("--controllers=job").running(["/bin/true"]), "unexpected argument '--controllers'"),
    ] {
        let refused = launch.start().await;
        assert_eq!(refused.exit_code().await, Some(2));
        assert!(refused.log().contains(complaint), "{}", refused.log());
    }
}

#[tokio::test]
async fn install_leaves_a_copy_that_runs() {
    let folder = tempfile::tempdir().unwrap();
    let install =
        |program: &Path, folder: &Path| Command::new(program).args(["guard", "install"]).arg(folder).output();
    let copy = folder.path().join("regent");
    for program in [Path::new(env!("CARGO_BIN_EXE_regent")), &copy] {
        assert!(install(program, folder.path()).await.unwrap().status.success());
    }
    let refusal = install(&copy, &folder.path().join("missing")).await.unwrap();
    assert_eq!(refusal.status.code(), Some(1));
    assert!(String::from_utf8(refusal.stderr).unwrap().contains("name a folder that can be written"));
}

#[tokio::test]
async fn neither_the_program_nor_its_daemon_outlives_a_guard_that_is_killed_or_loses_the_lease() {
    let cluster = Cluster::shared().await;
    for exit_code in [None, Some(3)] {
        let seat = Seat::new(cluster);
        let script = "trap '' TERM; /usr/bin/setsid /bin/sleep 1000 & echo daemon $!; wait";
        let program = Puppet::start(shell(cluster, &seat, admin(cluster), script), &seat).await;
        let daemon = program.guard.logged("daemon ").await.rsplit_once(' ').unwrap().1.parse().unwrap();
        program.lead(1000).await;
        match exit_code {
            None => program.guard.signal(Signal::Kill),
            Some(_) => seat.patch(json!({"spec": {"holderIdentity": "a usurper"}})).await,
        }
        assert_eq!(program.guard.exit_code().await, exit_code);
        ends(program.guard.programs_pid().await).await;
        ends(daemon).await;
    }
}

#[tokio::test]
async fn a_program_that_stops_renewing_loses_the_real_lease_to_a_standby_that_could_not_write_before() {
    let cluster = Cluster::shared().await;
    let (namespace, seat) = (cluster.namespace("guard").await, Seat::new(cluster));
    let start = || Puppet::start(shell(cluster, &seat, admin(cluster), IDLE), &seat);
    let (hung, standby) = (start().await, start().await);
    hung.lead(2).await;
    assert_eq!(code(standby.write(&namespace).await), 503);
    standby.lead(1000).await;
    standby.write(&namespace).await.unwrap();
    assert_eq!(hung.guard.exit_code().await, Some(1));
    hung.guard.logged("has not renewed its Lease in 2s").await;
    ends(hung.guard.programs_pid().await).await;
}
