//! What is left when a child or the supervisor ends.

use std::process::Command;
use std::time::Duration;

use regent::sandbox::{Process, Signal};

use super::rig::{Rig, exists, exit_code, kill};
use crate::harness::{eventually, holds};

const PLAIN: &str = "sleep 1001";
const SHIM: &str = "sleep 1002";
const DAEMON: &str = "sleep 1003";
const MAIN: &str = "sleep 1004";
/// What each scope lets live.
const SCOPES: [(&str, &[&str]); 3] =
    [("process", &[PLAIN, SHIM, DAEMON]), ("group", &[SHIM, DAEMON]), ("tree", &[])];

/// The daemon sheds its parent, its session, its variables and its output. The main process sheds the
/// parent-death signal, as one does by changing its user.
fn family(scope: &str) -> Rig {
    Rig::new(&format!(
        "processes:
  - name: a
    command: [sh, -c, '{PLAIN} & setsid {SHIM} & (setsid env -i {DAEMON} >&- 2>&- &); exec setpriv --pdeathsig clear {MAIN}']
    stop: {{scope: {scope}}}
    restartDelay: 1h"
    ))
}

fn sleepers(rig: &Rig) -> Vec<String> {
    let mut all: Vec<_> =
        rig.survivors().into_iter().map(|(_, line)| line).filter(|it| it.starts_with("sleep")).collect();
    all.sort();
    all
}

async fn left(rig: &Rig, expected: &[&str]) {
    eventually(&format!("{expected:?} run"), async || {
        holds!(sleepers(rig) == expected, "{:?}", sleepers(rig))
    })
    .await;
}

async fn grown(scope: &str) -> (Rig, Process) {
    let rig = family(scope);
    let supervisor = rig.start();
    left(&rig, &[PLAIN, SHIM, DAEMON, MAIN]).await;
    (rig, supervisor)
}

#[tokio::test]
async fn the_scope_decides_what_survives_a_stop() {
    for (scope, spared) in SCOPES {
        let (rig, supervisor) = grown(scope).await;
        let ids = [PLAIN, SHIM, DAEMON, MAIN].map(|command| rig.running(command)[0]);
        supervisor.signal(Signal::Terminate).unwrap();
        assert_eq!(exit_code(&supervisor).await, Some(0));
        assert_eq!(sleepers(&rig), spared, "{scope}");
        assert_eq!(ids.into_iter().filter(|id| exists(*id)).count(), spared.len(), "a zombie under {scope}");
    }
}

#[tokio::test]
async fn the_scope_decides_what_survives_a_crash_of_the_child() {
    for (scope, spared) in SCOPES {
        let (rig, _supervisor) = grown(scope).await;
        kill(rig.runs("a", 0).await);
        rig.reaches("a", "backoff").await;
        assert_eq!(sleepers(&rig), spared, "{scope}");
    }
}

#[tokio::test]
async fn the_scope_decides_what_survives_a_killed_supervisor() {
    for (scope, spared) in SCOPES {
        let (rig, supervisor) = grown(scope).await;
        // The warden that does the work is not the first.
        kill(rig.running("regent host warden")[0]);
        rig.shows("log", "starting another").await;
        eventually("there is a warden", async || holds!(rig.running("regent host warden").len() == 1)).await;

        supervisor.signal(Signal::Kill).unwrap();

        eventually("only the spared run", async || holds!(rig.survivors().len() == spared.len())).await;
        assert_eq!(sleepers(&rig), spared, "{scope}");
    }
}

#[tokio::test]
async fn the_next_start_clears_what_a_killed_supervisor_and_warden_left() {
    for (scope, spared) in SCOPES {
        let (rig, first) = grown(scope).await;
        let old = [PLAIN, SHIM, DAEMON, MAIN].map(|command| (command, rig.running(command)[0]));
        first.signal(Signal::Stop).unwrap();
        kill(rig.running("regent host warden")[0]);
        first.signal(Signal::Kill).unwrap();
        exit_code(&first).await;
        assert_eq!(sleepers(&rig).len(), 4);

        let _second = rig.start();

        rig.runs("a", 0).await;
        let living = old.iter().filter(|(command, id)| rig.running(command).contains(id));
        assert_eq!(living.map(|(command, _)| *command).collect::<Vec<_>>(), spared, "{scope}");
    }
}

#[tokio::test]
async fn a_stale_record_never_gets_a_bystander_signalled() {
    let rig = Rig::new("processes: [{name: a, command: [sleep, 1000]}]");
    let mut sleep = Command::new("sleep");
    sleep.arg("1000");
    let bystander = Process::spawn(sleep, rig.path("bystander.log")).unwrap();
    for scope in ["process", "group", "tree"] {
        let record = format!(r#"{{"format":1,"name":"a","scope":"{scope}","mark":4611686018427387905}}"#);
        rig.write(&format!("state/running/1/{scope}"), format!("{record}\n{}\n", bystander.id()));
    }
    rig.write("state/running/1/cut-short", "{\"form");

    let supervisor = rig.start();
    rig.runs("a", 0).await;
    rig.stop(&supervisor).await;

    assert_eq!(bystander.exit_status(), None);
    assert_eq!(std::fs::read_dir(rig.path("state/running")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_second_supervisor_is_refused_and_touches_nothing() {
    let rig = Rig::new("processes: [{name: a, command: [sleep, 1000]}]");
    let first = rig.start();
    let child = rig.runs("a", 0).await;

    assert_eq!(exit_code(&rig.start()).await, Some(1));

    assert!(rig.read("log").contains("another supervisor is using it"));
    assert_eq!(rig.runs("a", 0).await, child);
    rig.stop(&first).await;
}

/// Each child takes a lock that its descendants inherit, so a second instance beside any of them would show.
#[tokio::test]
async fn two_hundred_stops_and_kills_at_random_moments_leave_nothing() {
    let rig = Rig::new(
        "x-base: &base {restartDelay: 10ms, stop: {grace: 50ms, scope: tree}}
processes:
  - <<: *base
    name: forking
    command: [sh, -c, 'exec 9>a; flock -nE 9 9; [ $? = 9 ] && echo >twice; while :; do (setsid sleep 9 &); sleep .02; done']
    probe: {exec: [sh, -c, 'sleep 1000 & sleep .01'], period: 10ms}
  - name: deaf
    command: [sh, -c, 'trap \"\" TERM; exec 9>b; flock -nE 9 9; [ $? = 9 ] && echo >twice; echo >>deep; sleep 1000']
    preStart: [[sh, -c, 'sleep 1000 & sleep .01']]
    after: [forking]
    stop: {grace: 50ms}
  - {<<: *base, name: crashing, command: [sh, -c, 'setsid sleep 1000 & exit 1']}",
    );
    let seed = fastrand::u64(..);
    let mut random = fastrand::Rng::with_seed(seed);
    for cycle in 0..200 {
        let (supervisor, starts) = (rig.start(), rig.read("deep").len());
        // Some cycles wait for the last child, so that a slow machine does not only test the start-up.
        if cycle % 4 == 0 {
            eventually("all have started", async || holds!(rig.read("deep").len() > starts)).await;
        }
        tokio::time::sleep(Duration::from_micros(random.u64(..150_000))).await;
        if random.u8(..3) == 0 {
            // The next cycle begins at once, and races with the warden.
            supervisor.signal(Signal::Kill).unwrap();
            if random.bool() {
                rig.is_deserted().await;
            }
            continue;
        }
        supervisor.signal(Signal::Terminate).unwrap();
        // A signal that comes before the program's first instructions ends it, with nothing started.
        match exit_code(&supervisor).await {
            None => rig.is_deserted().await,
            code => {
                let mut left = rig.survivors();
                left.retain(|(_, line)| !line.is_empty() && !line.starts_with("regent host warden"));
                assert_eq!((code, left), (Some(0), vec![]), "cycle {cycle} of seed {seed}");
            }
        }
    }
    rig.is_deserted().await;
    assert!(!rig.path("twice").exists(), "two instances ran at once with seed {seed}");
}
