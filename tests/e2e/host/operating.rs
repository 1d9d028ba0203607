//! Checking, reloading and steering a supervisor.

use std::os::unix::fs::PermissionsExt;

use regent::sandbox::Signal;

use super::rig::{Rig, exit_code, kill};
use crate::harness::{eventually, holds};

#[tokio::test]
async fn a_bad_file_starts_nothing_and_check_says_the_same() {
    let rig = Rig::new(
        "processes:\n  - {name: a, command: [./child, a]}\n  - name: b\n    command: [no-such-program]",
    );
    let problem = "host.yaml:6: cannot find the program \"no-such-program\" on PATH";

    assert_eq!(exit_code(&rig.start()).await, Some(2));
    let check = rig.ask("check").await;
    let offline = rig.ask("check --offline").await;

    assert!(rig.read("log").contains(problem) && rig.read("log").lines().count() == 1);
    assert!(check.code == Some(2) && check.text.contains(problem), "{}", check.text);
    assert!(offline.code == Some(0) && offline.text.contains("processes: a, b"), "{}", offline.text);
    assert!(!rig.path("events").exists() && !rig.path("state").exists());
}

#[tokio::test]
async fn a_port_in_use_or_an_open_state_directory_starts_nothing() {
    let rig = Rig::new("processes: [{name: a, command: [./child, a]}]");
    let _taken = std::net::TcpListener::bind(rig.port.address()).unwrap();
    assert_eq!(exit_code(&rig.start()).await, Some(1));
    assert!(rig.read("log").contains(&format!("cannot bind {}", rig.port.address())));

    std::fs::set_permissions(rig.path("state"), PermissionsExt::from_mode(0o777)).unwrap();
    assert_eq!(exit_code(&rig.start()).await, Some(1));
    assert!(rig.read("log").contains("other users can write to it") && !rig.path("events").exists());
}

#[tokio::test]
async fn a_reload_touches_only_what_changed_and_a_bad_one_nothing() {
    let rig = Rig::new(
        "processes:
  - {name: same, command: [sleep, 1000]}
  - {name: tuned, command: [sh, -c, 'while :; do echo tick; sleep .1; done']}
  - {name: changed, command: [./child, old]}
  - {name: removed, command: [./child, removed, '', 'sleep .3; echo gone >>events']}",
    );
    let supervisor = rig.start();
    let before = [rig.runs("same", 0).await, rig.runs("tuned", 0).await];
    rig.events(2).await;
    rig.remove("events");

    rig.configure(
        "# Everything has moved.
processes:
  - {name: changed, command: [./child, new]}
  - name: tuned
    command: [sh, -c, 'while :; do echo tick; sleep .1; done']
    log: {file: tuned.log}
    probe: {exec: ['true'], period: 50ms}
  - {name: same, command: [sleep, 1000]}",
    );
    rig.write("host.yaml.d/more.yaml", "processes: [{name: added, command: [../child, added]}]");
    supervisor.signal(Signal::Hangup).unwrap();

    let events = rig.events(5).await;
    let (stops, starts) = events.split_once(", start").unwrap();
    assert!(["stop old", "stop removed", "gone"].iter().all(|event| stops.contains(event)), "{events}");
    assert!(starts.contains("new") && starts.contains("added"), "{events}");
    rig.shows("tuned.log", "tick").await;
    rig.probes("tuned", "success", 1).await;
    assert!(!rig.get("/metrics").await.unwrap().1.contains("removed"));

    rig.write("host.yaml.d/more.yaml", "processes:\n  - {name: added, comand: [x]}");
    supervisor.signal(Signal::Hangup).unwrap();
    eventually("it is refused", async || holds!(rig.metric("config_rejected").await? == 1.)).await;
    let (status, reload) = (rig.ask("status").await, rig.ask("reload").await);
    assert!(status.text.contains("more.yaml:2: unknown key `comand`"), "{}", status.text);
    assert!(reload.code == Some(2) && reload.text.contains("unknown key"), "{}", reload.text);
    assert_eq!([rig.runs("same", 0).await, rig.runs("tuned", 0).await], before);
    assert_eq!(rig.events(5).await, events);

    rig.write("host.yaml.d/more.yaml", "");
    assert!(rig.ask("reload").await.text.contains("more.yaml: it is empty"));
    rig.order("hold added").await;
    rig.remove("host.yaml.d/more.yaml");
    rig.order("reload").await;
    rig.shows("events", "stop added").await;
    rig.order("resume added").await;
    assert_eq!(rig.metric("config_rejected").await.unwrap(), 0.);
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_held_process_is_left_alone_until_resumed_even_by_the_next_supervisor() {
    let rig = Rig::new(
        "processes:
  - {name: a, command: [sleep, 1000], restartDelay: 0s, probe: {exec: [test, '!', -e, sick], period: 20ms}}
  - {name: b, command: [sleep, 1000]}",
    );
    let first = rig.start();
    let a = rig.runs("a", 0).await;

    rig.order("hold a").await;
    rig.write("sick", "");
    rig.probes("a", "failure", 5).await;
    assert_eq!(rig.reaches("a", "failing").await["pid"], a);
    kill(a);
    rig.reaches("a", "stopped").await;
    assert!(rig.ask("restart a").await.text.contains("resume it first"));
    rig.order("hold --stop b").await;
    rig.reaches("b", "stopped").await;
    rig.stop(&first).await;
    assert_eq!(rig.read("state/holds.json"), r#"{"format":1,"holds":{"a":"as-it-is","b":"stopped"}}"#);

    rig.remove("sick");
    let second = rig.start();
    rig.reaches("b", "stopped").await;
    rig.order("resume a").await;
    rig.runs("a", 0).await;
    let table = rig.ask("status").await.text;
    assert!(table.lines().any(|line| line.starts_with("b ") && line.contains("stopped,held")), "{table}");
    assert_eq!(rig.metric(r#"held{name="b"}"#).await.unwrap(), 1.);
    assert_eq!(rig.metric(r#"state{name="a",state="ready"}"#).await.unwrap(), 1.);
    rig.stop(&second).await;
}

#[tokio::test]
async fn the_socket_is_private_works_at_any_depth_and_bad_requests_get_a_remedy() {
    let rig = Rig::new("");
    let deep = "d".repeat(150);
    rig.write(
        "host.yaml",
        format!("listen: off\nstateDir: {deep}\nprocesses: [{{name: a, command: [sleep, 1000]}}]"),
    );
    let early = rig.ask("status").await;
    assert!(early.code == Some(1) && early.text.contains("start it"), "{}", early.text);
    let supervisor = rig.start();
    rig.runs("a", 0).await;

    let mode = |name: &str| std::fs::metadata(rig.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&deep), mode(&format!("{deep}/control.sock"))], [0o700, 0o600]);
    for (words, remedy) in [
        ("restart b", "`regent host status` lists them"),
        ("hold", "<NAME>"),
        ("resume a/b", "a name starts"),
    ] {
        let answer = rig.ask(words).await;
        assert!(
            answer.code == Some(2) && answer.text.contains(remedy) && answer.text.lines().count() == 1,
            "{}",
            answer.text
        );
    }
    rig.stop(&supervisor).await;
}
