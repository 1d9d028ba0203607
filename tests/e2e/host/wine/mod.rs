//! The Windows build, under Wine. Each test pays for a Windows of its own, so each shows several things.

mod prefix;

use std::time::Duration;

use regent::sandbox::Port;

use self::prefix::Windows;
use super::rig::{Rig, exit_code, kill};
use crate::harness::{eventually, holds, throughout};

const SUPERVISOR: &str = "host service run";

/// Four children: a slow one, one with a grandchild, one that ignores the request to stop, and a plain one.
fn node() -> (Windows, [Port; 5]) {
    let ports = [(); 5].map(|()| Port::reserve().unwrap());
    let [a, b, shim, c, d] = ports.each_ref().map(Port::number);
    let rig = Rig::new(&format!(
        "x-here: &here {{workingDir: ., restartDelay: 100ms}}
processes:
  - {{<<: *here, name: runtime, command: [./daemon, runtime, {a}, slow], probe: {{tcp: '127.0.0.1:{a}'}}, waitFor: [go], stop: {{grace: 1m}}}}
  - {{<<: *here, name: kubelet, command: [./daemon, kubelet, {b}, parent, {shim}], after: [runtime], probe: {{tcp: '127.0.0.1:{shim}'}}, stop: {{grace: 2s}}}}
  - {{<<: *here, name: proxy, command: [./daemon, proxy, {c}, deaf], after: [runtime], stop: {{grace: 500ms}}}}
  - {{<<: *here, name: cni, command: [./daemon, cni, {d}], restartWith: kubelet, log: {{file: cni.log}}}}"
    ));
    (Windows::boot(rig), ports)
}

impl Windows {
    /// Repeats the command, since a service takes none in its first moments, and since Wine's service manager
    /// now and then fails a call that meets another.
    async fn control(&self, verb: &str, name: &str, state: &str) {
        eventually(&format!("{name} is {state}"), async || {
            let _ = self.attempt(&format!("sc {verb} {name}")).await;
            holds!(self.service(name).await?.0 == state)
        })
        .await;
    }

    /// Wine forgets a process a moment before Linux does.
    async fn has_no(&self, text: &str) {
        eventually(&format!("no {text} is left"), async || {
            holds!(self.processes(text).is_empty(), "{:?}", self.processes(text))
        })
        .await;
    }

    async fn makes_progress_in(&self, state: &str) {
        self.is("regent", state).await;
        let (_, first, _) = self.service("regent").await.unwrap();
        eventually("its checkpoint grows", async || {
            let now = self.service("regent").await?;
            holds!(now.0 == state && now.1 > first + 1, "{now:?}")
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs Wine and mingw-w64"]
async fn the_service_is_pending_until_its_children_are_ready_and_until_they_are_gone() {
    let (windows, _ports) = node();
    let rig = &windows.rig;
    rig.order("service install").await;
    assert!(rig.ask("service install").await.text.contains("it already exists"));
    windows.run(r"reg query HKLM\SYSTEM\CurrentControlSet\Services\EventLog\Application\regent").await;
    windows.run("sc start regent").await;
    windows.makes_progress_in("start-pending").await;
    rig.write("go", "");
    windows.is("regent", "running").await;
    assert_eq!(rig.get("/readyz").await.unwrap().0, 200);
    rig.shows("cni.log", "hello from cni").await;
    rig.shows("state/logs/runtime.log", "hello from runtime").await;
    rig.shows("log", "started name=runtime").await;

    rig.shows("events", "start proxy").await;
    kill(windows.processes("daemon.exe proxy")[0].0);
    rig.runs("proxy", 1).await;
    rig.shows("events", "start cni").await;
    rig.order("restart kubelet").await;
    rig.runs("cni", 1).await;
    rig.shows("state/logs/kubelet.log", "hello from kubelet").await;
    eventually("all have started", async || {
        let events = rig.read("events");
        holds!(
            ["start cni", "start proxy"].iter().all(|event| events.matches(event).count() == 2),
            "{events}"
        )
    })
    .await;
    assert!(!rig.read("events").contains("clash"));
    rig.remove("events");

    rig.write("linger", "");
    windows.run("sc stop regent").await;
    rig.shows("events", "stop runtime").await;
    windows.makes_progress_in("stop-pending").await;
    rig.remove("linger");
    windows.is("regent", "stopped").await;
    let events = rig.read("events").replace("stop proxy\n", "").replace("stop kubelet-shim\n", "");
    assert_eq!(events, "stop cni\nstop kubelet\nstop runtime\ngone runtime\n");
    windows.has_no("daemon.exe").await;

    rig.configure("processes: [{name: a, command: [missing]}]");
    let _ = windows.attempt("sc start regent").await;
    rig.shows("log", "cannot find the program").await;
    eventually("it has failed", async || {
        holds!(windows.service("regent").await? == ("stopped".into(), 0, 2))
    })
    .await;
    rig.order("service uninstall").await;
    assert!(rig.ask("service uninstall").await.text.contains("it does not exist"));
}

/// `REGENT_WINE_STOPS` sets the number of stops.
#[tokio::test]
#[ignore = "needs Wine and mingw-w64"]
async fn stops_at_random_moments_and_a_killed_supervisor_leave_no_process() {
    let stops = std::env::var("REGENT_WINE_STOPS").map_or(4, |count| count.parse().unwrap());
    let (windows, ports) = node();
    let rig = &windows.rig;
    let stop_and_bind = ports
        .iter()
        .fold("daemon.exe --stop regent".to_owned(), |line, port| format!("{line} {}", port.number()));
    rig.order("service install").await;
    // Without the file that the first child waits for, this one comes while the start is pending.
    windows.run("sc start regent").await;
    windows.run(&stop_and_bind).await;
    windows.has_no("regent.exe").await;
    rig.write("go", "");
    for stop in 0..stops {
        windows.run("sc start regent").await;
        if stop % 2 == 0 {
            windows.is("regent", "running").await;
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..1000))).await;
        windows.run(&stop_and_bind).await;
        windows.has_no("daemon.exe").await;
        windows.has_no("regent.exe").await;
    }
    windows.run("sc start regent").await;
    windows.is("regent", "running").await;
    eventually("all five run", async || holds!(windows.processes("daemon.exe").len() == 5)).await;

    kill(windows.processes(SUPERVISOR)[0].0);

    windows.has_no("daemon.exe").await;
    // Wine goes on calling a killed service running, so the next start is made under another name.
    rig.order("service install --name again").await;
    windows.run("sc start again").await;
    windows.is("again", "running").await;
    rig.order("service uninstall --name again").await;
    windows.has_no("daemon.exe").await;
    assert!(!rig.read("events").contains("clash"), "{}", rig.read("events"));
}

#[tokio::test]
#[ignore = "needs Wine and mingw-w64"]
async fn in_a_console_arguments_and_scopes_hold_and_ctrl_c_stops_it() {
    let windows = Windows::boot(Rig::new(""));
    let rig = &windows.rig;
    let refused = [
        ("processes: [{name: a, command: [cmd], user: x}]", "remove `user` from a"),
        ("processes: [{name: a, command: [cmd], oomScoreAdjust: 1}]", "Windows has no OOM killer"),
        ("processes: [{name: a, command: [cmd], limits: {core: 0}}]", "no such resource limits"),
        ("monitors: [{unit: a, probe: {exec: [cmd]}, repair: {signal: SIGABRT}}]", "Windows has no signals"),
    ];
    for (entries, reason) in refused {
        rig.configure(entries);
        let answer = rig.ask("check --offline").await;
        assert!(answer.code == Some(2) && answer.text.contains(reason), "{}", answer.text);
    }
    rig.configure(
        r#"x-here: &here {workingDir: ., restartDelay: 1h}
processes:
  - {<<: *here, name: process, command: [./daemon, process, 0, parent], stop: {scope: process}}
  - {<<: *here, name: group, command: [./daemon, group, 0, parent], stop: {grace: 2s}}
  - {<<: *here, name: leaver, command: [./daemon, leaver, 0, breakaway]}
  - {<<: *here, name: tree, command: [./daemon, tree, 0, breakaway], stop: {scope: tree}}
  - {<<: *here, name: whole, command: [./daemon, whole, 0, parent], stop: {scope: tree, grace: 2s}}
  - <<: *here
    name: echo
    command: [./daemon.exe, --echo, 'a b', '', 'q"uote', 'c:\dir name\', '\\"', '${mixed}', '& x', '%PATH%']
    env: {MIXED: value}
    log: {file: echo.log, maxSize: 1k}"#,
    );
    let console =
        rig.spawn(windows.command(&["daemon.exe", "--ctrl-c", "regent.exe host --config host.yaml"]));
    rig.shows("echo.log", r#"<a b><><q"uote><c:\dir name\><\\"><value><& x><%PATH%>value"#).await;
    for event in [
        "process-shim",
        "group-shim",
        "leaver-shim",
        "process",
        "group",
        "leaver",
        "tree",
        "whole",
        "whole-shim",
    ] {
        rig.shows("events", &format!("start {event}\n")).await;
    }

    assert!(rig.read("echo.log.1").starts_with("filler 0") && rig.read("events").contains("refused tree"));

    rig.write("press", "");

    assert_eq!(exit_code(&console).await, Some(0));
    let events = rig.read("events");
    let mut asked: Vec<_> = events.lines().filter_map(|line| line.strip_prefix("stop ")).collect();
    asked.sort();
    assert_eq!(asked, ["group", "group-shim", "leaver", "process", "tree", "whole", "whole-shim"]);
    eventually("only the shims that may survive do", async || {
        let left = windows.processes("daemon.exe");
        let survives = |name: &str| left.iter().any(|(_, line)| line.contains(name));
        holds!(left.len() == 2 && survives("process-shim") && survives("leaver-shim"), "{left:?}")
    })
    .await;
}

#[tokio::test]
#[ignore = "needs Wine and mingw-w64"]
async fn a_monitor_restarts_a_sick_service_and_leaves_a_stopped_one() {
    let port = Port::reserve().unwrap();
    let probe = "{exec: [./daemon, --exists, 'Z:${RIG}/up'], period: 200ms}";
    let windows = Windows::boot(Rig::new(&format!(
        "monitors:\n  - {{unit: patient, probe: {probe}, repair: {{backoff: 0s}}}}\n  - {{unit: absent, probe: {{exec: [cmd], period: 2s}}}}"
    )));
    let rig = &windows.rig;
    let child = format!("{{name: a, command: [./daemon, a, {}], workingDir: .}}", port.number());
    rig.write("patient.yaml", format!("listen: off\nstateDir: patient\nprocesses: [{child}]"));
    rig.write("up", "");
    windows.run("regent.exe host service install --name patient --config patient.yaml").await;
    let _supervisor = rig.spawn(windows.command(&["regent.exe", "host", "--config", "host.yaml"]));
    rig.reaches("patient", "stopped").await;
    rig.until("absent", |entry| entry["detail"].as_str().is_some_and(|it| it.contains("no such unit"))).await;
    windows.control("start", "patient", "running").await;
    rig.runs("patient", 0).await;
    rig.events(1).await;

    rig.remove("up");
    assert_eq!(rig.events(3).await, "start a, stop a, start a");
    rig.reaches("patient", "starting").await;
    rig.write("up", "");
    rig.runs("patient", 1).await;

    windows.control("stop", "patient", "stopped").await;
    rig.reaches("patient", "stopped").await;
    throughout(Duration::from_secs(3), "it stays stopped", async || {
        holds!(rig.read("events").lines().count() == 4)
    })
    .await;
}
