//! Starting, restarting and stopping.

use std::time::Duration;

use regent::sandbox::Signal;

use super::rig::{Rig, exists, exit_code, kill};
use crate::harness::{holds, throughout};

#[tokio::test]
async fn starts_in_order_gated_on_readiness_and_stops_in_reverse() {
    let rig = Rig::new(
        "processes:
  - {name: c, command: [./child, c, '', 'sleep .3; echo gone c >>events'], after: [b]}
  - {name: b, command: [./child, b, touch b.up], after: [a], probe: {exec: [test, -e, b.up]}}
  - {name: a, command: [./child, a], probe: {exec: [test, -e, a.up]}}",
    );
    let supervisor = rig.start();
    rig.probes("a", "failure", 3).await;
    assert_eq!(
        (rig.events(1).await.as_str(), &rig.reaches("c", "waiting").await["pid"]),
        ("start a", &().into())
    );
    assert_eq!([rig.get("/healthz").await.unwrap().0, rig.get("/readyz").await.unwrap().0], [200, 500]);

    rig.write("a.up", "");

    assert_eq!(rig.events(3).await, "start a, start b, start c");
    rig.runs("c", 0).await;
    assert_eq!(rig.get("/readyz").await.unwrap(), (200, "ok".into()));
    rig.stop(&supervisor).await;
    assert_eq!(rig.events(7).await, "start a, start b, start c, stop c, gone c, stop b, stop a");
}

#[tokio::test]
async fn a_stop_waits_for_the_slow_kills_the_deaf_and_restarts_nobody() {
    let rig = Rig::new(
        "processes:
  - {name: slow, command: [./child, slow, '', 'until [ -e go ]; do sleep .05; done'], stop: {grace: forever}}
  - {name: deaf, command: [./child, deaf, \"trap '' TERM; echo deaf >>events\"], stop: {grace: 300ms}}
  - {name: frozen, command: [./child, frozen, 'kill -STOP $$$$'], stop: {grace: forever}}
  - {name: failing, command: [sh, -c, 'echo >>starts; exit 1'], restartDelay: 500ms}",
    );
    let supervisor = rig.start();
    rig.events(4).await;
    let frozen = rig.runs("frozen", 0).await;
    rig.shows(&format!("/proc/{frozen}/status"), "T (stopped)").await;
    rig.until("failing", |entry| entry["lastExit"] == "exit status: 1").await;

    supervisor.signal(Signal::Terminate).unwrap();

    assert_eq!(rig.reaches("deaf", "stopped").await["lastExit"], "signal: 9 (SIGKILL)");
    assert_eq!(rig.reaches("frozen", "stopped").await["lastExit"], "exit status: 0");
    rig.reaches("failing", "stopped").await;
    let starts = rig.read("starts");
    throughout(Duration::from_secs(3), "it waits, and starts nothing", async || {
        holds!(rig.entry("slow").await?["state"] == "stopping" && rig.read("starts") == starts)
    })
    .await;
    assert_eq!([rig.get("/healthz").await.unwrap().0, rig.get("/readyz").await.unwrap().0], [200, 500]);
    rig.write("go", "");
    assert_eq!((exit_code(&supervisor).await, rig.survivors()), (Some(0), vec![]));
}

#[tokio::test]
async fn a_second_signal_cuts_the_stop_short_and_still_leaves_nothing() {
    let rig = Rig::new(
        "processes: [{name: deaf, command: [./child, deaf, '', 'sleep 1000'], stop: {grace: forever}}]",
    );
    let supervisor = rig.start();
    rig.events(1).await;
    supervisor.signal(Signal::Terminate).unwrap();
    rig.events(2).await;
    rig.reaches("deaf", "stopping").await;
    // Signals that come closer together count as one.
    tokio::time::sleep(Duration::from_millis(500)).await;

    supervisor.signal(Signal::Interrupt).unwrap();

    assert_eq!(exit_code(&supervisor).await, Some(4));
    rig.is_deserted().await;
}

#[tokio::test]
async fn a_child_that_keeps_ending_is_in_a_crash_loop_and_harms_nobody() {
    let rig = Rig::new(
        "processes:
  - {name: bad, command: [./child, bad, '[ -e cured ] || exit 7'], restartDelay: 100ms}
  - {name: good, command: [./child, good]}",
    );
    let supervisor = rig.start();
    let good = rig.runs("good", 0).await;
    assert_eq!(rig.reaches("bad", "crash-loop").await["lastExit"], "exit status: 7");
    rig.shows("log", "in a crash loop; the next start is due in 800ms").await;
    assert!(rig.metric(r#"restarts_total{name="bad"}"#).await.unwrap() >= 3.);
    assert_eq!(rig.get("/healthz").await.unwrap().0, 200);

    rig.write("cured", "");

    rig.reaches("bad", "ready").await;
    assert_eq!(rig.runs("good", 0).await, good);
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_helper_shares_its_parents_life_and_a_dependant_does_not() {
    let rig = Rig::new(
        "processes:
  - name: parent
    command: [./child, parent, 'echo $$$$ >pid']
    probe: {exec: [sh, -c, 'kill -0 $(cat pid)'], period: 1h}
    restartDelay: 100ms
  - {name: helper, command: [./child, helper], restartWith: parent}
  - {name: dependant, command: [sleep, 1000], after: [parent]}",
    );
    let supervisor = rig.start();
    let (parent, dependant) = (rig.runs("parent", 0).await, rig.runs("dependant", 0).await);
    rig.events(2).await;
    rig.remove("events");

    kill(parent);
    assert_eq!(rig.events(3).await, "stop helper, start parent, start helper");
    rig.remove("events");
    rig.order("restart parent").await;
    assert_eq!(rig.events(4).await, "stop helper, stop parent, start parent, start helper");

    assert_eq!(rig.runs("dependant", 0).await, dependant);
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_restarted_child_outlives_the_threads_that_helped_to_start_it() {
    let rig = Rig::new("processes: [{name: a, command: [sleep, 1000], restartDelay: 0s}]");
    let supervisor = rig.start();
    kill(rig.runs("a", 0).await);
    let second = rig.runs("a", 1).await;

    throughout(Duration::from_secs(30), "the child lives", async || holds!(exists(second))).await;

    rig.stop(&supervisor).await;
}

#[tokio::test]
#[ignore = "needs user namespaces"]
async fn as_pid_1_it_reaps_orphans_and_stops_on_sigterm() {
    let entries = "processes:
  - {name: a, command: [./child, a, '(sleep 1001 &); (sleep 1002 &)'], stop: {scope: tree}, restartDelay: 0s}";
    // The second way leaves it the /proc of another namespace.
    for own_proc in [&["--mount-proc"][..], &[]] {
        let rig = Rig::new(entries);
        let unshare = rig.spawn(rig.command(&[&["unshare", "-Urpf", "--kill-child"], own_proc].concat()));
        let only = async |command| {
            crate::harness::eventually(command, async || Ok(*rig.running(command).first().ok_or("none")?))
                .await
        };
        let (orphan, other) = (only("sleep 1001").await, only("sleep 1002").await);
        assert!(rig.ask("status -o json").await.text.contains("\"pid\": 1,"));

        kill(orphan);
        crate::harness::eventually("it is reaped", async || holds!(!exists(orphan))).await;
        rig.order("restart a").await;
        rig.runs("a", 1).await;
        assert!(!exists(other));

        rig.events(3).await;
        let supervisor = rustix::process::Pid::from_raw(only(super::rig::REGENT).await).unwrap();
        rustix::process::kill_process(supervisor, rustix::process::Signal::TERM).unwrap();
        assert_eq!(exit_code(&unshare).await, Some(0));
        assert_eq!(rig.events(4).await, "start a, stop a, start a, stop a");
    }
}
