//! Repairing units, and leaving them alone.

use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use regent::sandbox::Program;

use super::machine::Machine;
use crate::harness::{eventually, holds, throughout};
use crate::host::rig::Rig;

const A_WHILE: Duration = Duration::from_secs(3);

/// A unit that is healthy while the file NAME.up exists. It removes that when it starts, runs `setup`, and exits
/// with 0 on SIGUSR1.
fn service(rig: &Rig, name: &str, setup: &str) -> String {
    let script =
        format!("trap 'exit 0' TERM USR1; rm -f {name}.up; echo >>{name}.starts; {setup}; sleep 1000 & wait");
    rig.write(&format!("{name}.sh"), script);
    format!("ExecStartPre=rm -f {name}.up\nExecStart=sh {name}.sh")
}

fn monitor(name: &str, warm_up: &str, more: &str) -> String {
    format!(
        "  - {{unit: {name}, probe: {{exec: [test, -e, {name}.up], period: 200ms, warmUp: {warm_up}}}, {more}}}\n"
    )
}

fn starts(machine: &Machine, name: &str) -> usize {
    machine.rig.read(&format!("{name}.starts")).len()
}

#[tokio::test]
#[ignore = "needs root, systemd and containerd"]
async fn the_shipped_monitors_repair_a_frozen_containerd_and_etcd() {
    let rig = Rig::new("");
    let shipped = [
        ("containerd", include_str!("../../../../manifests/host/monitors/containerd.yaml")),
        ("etcd", include_str!("../../../../manifests/host/monitors/etcd.yaml")),
    ];
    for (name, text) in shipped {
        let brisk = text.replace("period: 10s", "period: 200ms").replace("timeout: 30s", "timeout: 3s");
        let brisk = brisk.replace("timeout: 15s", "timeout: 1s").replace("/etc/kubernetes/pki/etcd/", "../");
        rig.write(&format!("host.yaml.d/{name}.yaml"), brisk);
    }
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "etcd-ca");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    rig.write("ca.crt", authority.pem());
    for name in ["server", "healthcheck-client"] {
        let (key, address) =
            (KeyPair::generate().unwrap(), CertificateParams::new(["10.77.0.2".into()]).unwrap());
        rig.write(&format!("{name}.crt"), address.signed_by(&key, &authority).unwrap().pem());
        rig.write(&format!("{name}.key"), key.serialize_pem());
    }
    rig.write("containerd.toml", "version = 2\ndisabled_plugins = ['io.containerd.grpc.v1.cri']");
    let etcd = format!(
        "Type=notify\nExecStart={} --data-dir=/var/lib/etcd --client-cert-auth --trusted-ca-file=ca.crt \
         --cert-file=server.crt --key-file=server.key --listen-client-urls=https://10.77.0.2:2379 \
         --advertise-client-urls=https://10.77.0.2:2379",
        Program::Etcd.locate().await.unwrap().display()
    );
    let containerd = "Type=notify\nKillMode=process\nExecStart=containerd --config=containerd.toml";
    let machine = Machine::boot(rig, &[("containerd", containerd), ("etcd", &etcd)]).await;

    let units = ["containerd.service", "etcd.service"];
    let mut lives = Vec::new();
    for unit in units {
        machine.rig.runs(unit, 0).await;
        lives.push(machine.property(unit, "InvocationID").await.unwrap());
        machine.run(&format!("systemctl kill --kill-who=main --signal=STOP {unit}")).await;
    }

    for (unit, before) in units.into_iter().zip(lives) {
        machine.rig.runs(unit, 1).await;
        assert_ne!(machine.property(unit, "InvocationID").await.unwrap(), before);
        machine.logs("--unit=regent", &format!("repaired: it is healthy again name={unit}")).await;
    }
    // The signal waited until the restart had thawed it.
    machine.logs("--unit=etcd", "goroutine ").await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_unit_that_ends_by_itself_is_started_and_one_that_was_stopped_is_not() {
    let monitors = [
        monitor("sick", "1h", "repair: {signal: SIGUSR1, signalWait: 1h}"),
        monitor("killed", "1h", ""),
        monitor("crashed", "1h", ""),
        monitor("revived", "1h", "repair: {signal: SIGUSR1, signalWait: 1h}"),
        monitor("stopped", "0s", "repair: {backoff: 0s}"),
        monitor("deaf", "0s", "repair: {backoff: 0s}"),
        monitor("absent", "0s", ""),
    ];
    let rig = Rig::new(&format!("monitors:\n{}", monitors.concat()));
    let healthy = |name: &str| service(&rig, name, &format!("touch {name}.up"));
    let [sick, killed, crashed] = ["sick", "killed", "crashed"].map(healthy);
    let revived = healthy("revived") + "\nRestart=always";
    let (stopped, deaf) =
        ("ExecStart=sleep 1000", "ExecStart=sh -c 'trap \"\" TERM; sleep 1000'\nTimeoutStopSec=1");
    rig.write("stopped.up", "");
    rig.write("deaf.up", "");
    let units = [
        ("sick", &*sick),
        ("killed", &killed),
        ("crashed", &crashed),
        ("revived", &revived),
        ("stopped", stopped),
        ("deaf", deaf),
    ];
    let machine = Machine::boot(rig, &units).await;
    for (name, _) in units {
        machine.rig.runs(name, 0).await;
    }

    // One that has to be killed is left failed, but an administrator stopped it all the same.
    machine.run("systemctl stop stopped deaf").await;
    ["stopped.up", "deaf.up", "sick.up", "revived.up"].into_iter().for_each(|file| machine.rig.remove(file));
    machine.run("systemctl kill --kill-who=main --signal=TERM killed").await;
    machine.run("systemctl kill --kill-who=main --signal=KILL crashed").await;

    for name in ["sick", "killed", "crashed", "revived"] {
        machine.rig.runs(name, 1).await;
        assert_eq!(starts(&machine, name), 2, "{name}");
    }
    machine.is("deaf", "ActiveState", "failed").await;
    throughout(A_WHILE, "the stopped ones are left alone", async || {
        let states = [machine.rig.entry("stopped").await?, machine.rig.entry("deaf").await?];
        holds!(states.iter().all(|entry| entry["restarts"] == 0), "{states:?}")
    })
    .await;
    machine.rig.reaches("deaf", "stopped").await;
    assert_eq!(
        machine.rig.reaches("absent", "unknown").await["detail"],
        "there is no such unit, or it is masked"
    );
    machine.rig.write("stopped.up", "");
    machine.rig.order("restart stopped").await;
    machine.rig.runs("stopped", 1).await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_slow_starter_gets_its_warm_up_after_every_start_whoever_made_it() {
    let monitors = [monitor("slow", "2m", "repair: {backoff: 0s}"), monitor("activating", "0s", "")];
    let rig = Rig::new(&format!("monitors:\n{}", monitors.concat()));
    let slow = service(&rig, "slow", "(sleep 20; touch slow.up) & :");
    let activating = service(&rig, "activating", ":") + "\nType=notify\nTimeoutStartSec=infinity";
    let machine = Machine::boot(rig, &[("slow", &slow), ("activating", &activating)]).await;
    machine.rig.runs("slow", 0).await;

    machine.run("systemctl restart slow").await;

    machine.rig.reaches("slow", "starting").await;
    machine.rig.runs("slow", 0).await;
    assert_eq!(machine.rig.reaches("activating", "starting").await["restarts"], 0);
    assert_eq!([starts(&machine, "slow"), starts(&machine, "activating")], [2, 1]);
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn repairs_stop_at_the_budget_and_spare_dependants_and_held_units() {
    let monitors = [
        monitor("runtime", "1s", "repair: {backoff: 100ms, budget: 2}"),
        monitor("agent", "1s", "after: [runtime]"),
        monitor("held", "1h", ""),
    ];
    let rig = Rig::new(&format!("monitors:\n{}", monitors.concat()));
    let plain = |name: &str| format!("ExecStart=sh -c 'echo >>{name}.starts; sleep 1000'");
    let (runtime, agent, held) = (plain("runtime"), plain("agent"), service(&rig, "held", "touch held.up"));
    rig.write("runtime.up", "");
    std::os::unix::fs::symlink("runtime.up", rig.path("agent.up")).unwrap();
    let machine = Machine::boot(rig, &[("runtime", &runtime), ("agent", &agent), ("held", &held)]).await;
    let rig = &machine.rig;
    for name in ["runtime", "agent", "held"] {
        rig.runs(name, 0).await;
    }
    rig.order("hold held").await;

    rig.remove("runtime.up");
    rig.remove("held.up");

    assert_eq!(rig.reaches("runtime", "gave-up").await["restarts"], 2);
    throughout(A_WHILE, "nothing more is restarted", async || {
        let counts = ["runtime", "agent", "held"].map(|name| starts(&machine, name));
        holds!(counts == [3, 1, 1], "{counts:?}")
    })
    .await;
    let page = format!("bash {}", rig.path("scrape").display());
    rig.write(
        "scrape",
        format!(
            "exec 3<>/dev/tcp/127.0.0.1/{}; printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3",
            rig.port.number()
        ),
    );
    assert!(
        machine.run(&page).await.contains(r#"regent_host_repairs_total{name="runtime",result="failure"} 2"#)
    );

    rig.order("resume runtime").await;
    eventually("the budget is renewed", async || holds!(starts(&machine, "runtime") > 3)).await;
}
