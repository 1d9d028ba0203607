//! What a process is started with.

use std::os::unix::fs::PermissionsExt;

use super::rig::Rig;

#[tokio::test]
async fn the_environment_is_layered_stripped_and_read_at_each_start() {
    let rig = Rig::new(
        r#"processes:
  - name: a
    command: [sh, -c, 'env; printf "<%s>" "$@"; echo; exec sleep 1000', sh, $WORDS, "x=${WORDS}", $UNSET, "${LEVEL}", '; touch y']
    env: {FROM: env, KEPT: env, LEVEL: plain}
    envFile: [one, -missing, two]
    stripEnvPrefix: APP_
    log: {file: out}"#,
    );
    rig.write("one", "\u{feff}FROM=one\r\nWORDS=a 'b c' $(d)\r\n");
    rig.write("two", b"# later files win, whatever their comments' encoding: \xe9\nFROM=two\n");
    let mut command = rig.command(&[]);
    command.envs([
        ("APP_LEVEL", "prefixed"),
        ("KEPT", "inherited"),
        ("NOTIFY_SOCKET", "nowhere"),
        ("WATCHDOG_USEC", "9000000"),
    ]);
    let supervisor = rig.spawn(command);

    rig.shows("out", "<a><b c><$(d)><x=a 'b c' $(d)><prefixed><; touch y>\n").await;
    let out = rig.read("out");
    let value = |name: &str| out.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    assert_eq!(["FROM", "KEPT", "LEVEL"].map(value), ["two", "env", "prefixed"].map(Some));
    assert_eq!(["APP_LEVEL", "NOTIFY_SOCKET", "WATCHDOG_USEC"].map(value), [None; 3]);

    rig.write("missing", "WORDS=new");
    rig.order("restart a").await;
    rig.shows("out", "<new><x=new>").await;
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn no_value_reaches_the_log_the_status_or_a_metric() {
    let rig = Rig::new(
        r#"x-base: &base {env: {S: hunter2, URL: "hunter2 ://", PATH: "/hunter2:/usr/bin:/bin"}, restartDelay: 1h}
processes:
  - {<<: *base, name: exits, command: ['false', $S]}
  - {<<: *base, name: prepares, command: [sleep, 1000], preStart: [['false', $S]]}
  - {<<: *base, name: garbled, command: [sleep, 1000], envFile: [garbled]}
  - {<<: *base, name: exec, command: [sleep, 1000], probe: {exec: [sh, -c, 'echo ${S}; echo $S >&2; exit 1']}}
  - {<<: *base, name: refused, command: [sleep, 1000], probe: {http: "http://127.0.0.1:${PORT}/${S}"}, envFile: [port]}
  - {<<: *base, name: url, command: [sleep, 1000], probe: {http: $URL}}
  - {<<: *base, name: tcp, command: [sleep, 1000], probe: {tcp: $URL}}
  - {<<: *base, name: tls, command: [sleep, 1000], probe: {http: "https://127.0.0.1:1", tls: {ca: "/${S}"}}}"#,
    );
    let closed = regent::sandbox::Port::reserve().unwrap();
    rig.write("port", format!("PORT={}", closed.number()));
    rig.write("garbled", "export S=hunter2\nhunter2\n");
    let supervisor = rig.start();
    for name in ["exits", "prepares"] {
        rig.reaches(name, "backoff").await;
    }
    for name in ["exec", "refused", "url", "tcp", "tls"] {
        rig.until(name, |entry| {
            entry["detail"].as_str().is_some_and(|detail| detail.starts_with("the probe"))
        })
        .await;
    }
    rig.shows("log", "garbled:1: ignoring a line").await;

    let mut seen =
        vec![rig.ask("status").await.text, rig.ask("status -o json").await.text, rig.ask("check").await.text];
    for path in ["/metrics", "/readyz?verbose", "/readyz/url"] {
        seen.push(rig.get(path).await.unwrap().1);
    }
    rig.stop(&supervisor).await;
    for text in seen.into_iter().chain([rig.read("log")]) {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn files_are_waited_for_and_pre_start_commands_run_in_turn() {
    let rig = Rig::new(
        "processes:
  - name: a
    command: [./child, '${MADE}']
    waitFor: [kubeconfig]
    envFile: [-made]
    preStart:
      - [sh, -c, 'echo first >>events; echo MADE=by-pre-start >made']
      - ['-false']
      - [test, -e, allowed]
    restartDelay: 1h",
    );
    let supervisor = rig.start();
    let waiting = format!("for {}", rig.path("kubeconfig").display());
    rig.until("a", |entry| entry["detail"] == waiting).await;
    assert_eq!(rig.read("events"), "");

    rig.write("kubeconfig", "");
    assert_eq!(rig.reaches("a", "backoff").await["lastExit"], "preStart \"test\" ended with exit status: 1");
    rig.write("allowed", "");
    rig.order("restart a").await;

    assert_eq!(rig.events(3).await, "first, first, start by-pre-start");
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn a_start_that_was_under_way_waits_again_for_a_hold_or_a_dependency() {
    let rig = Rig::new(
        "processes:
  - {name: base, command: [sleep, 1000]}
  - {name: dependant, command: [./child, dependant], after: [base], waitFor: [go]}
  - {name: held, command: [./child, held], waitFor: [go]}",
    );
    let supervisor = rig.start();
    for name in ["dependant", "held"] {
        rig.until(name, |entry| entry["detail"].as_str().is_some_and(|it| it.ends_with("/go"))).await;
    }
    rig.order("hold --stop base").await;
    rig.order("hold held").await;

    rig.write("go", "");

    rig.until("dependant", |entry| entry["detail"] == "for base").await;
    rig.reaches("held", "stopped").await;
    assert_eq!(rig.read("events"), "");
    rig.order("resume base").await;
    rig.runs("dependant", 0).await;
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn limits_oom_score_and_directory_apply_or_the_start_fails_with_the_cause() {
    let rig = Rig::new(
        "processes:
  - name: a
    command: [sh, -c, 'echo $(ulimit -Sn) $(ulimit -Hn) $(ulimit -c) $(cat /proc/self/oom_score_adj) >seen; sleep 1000']
    limits: {nofile: '100:200', core: 0}
    oomScoreAdjust: 1000
    workingDir: work
  - {name: greedy, command: [sleep, 1000], limits: {core: 0, nofile: 4Gi}}
  - {name: lost, command: [sleep, 1000], workingDir: nowhere}
  - {name: unset, command: [sleep, 1000], envFile: [nowhere]}",
    );
    rig.write("work/seen", "");
    let supervisor = rig.start();
    rig.shows("work/seen", "100 200 0 1000\n").await;
    for (name, cause) in
        [("greedy", "the limit nofile"), ("lost", "not a directory"), ("unset", "cannot read the envFile")]
    {
        rig.until(name, |entry| entry["lastExit"].as_str().is_some_and(|exit| exit.contains(cause))).await;
    }
    rig.stop(&supervisor).await;
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_process_and_its_probe_run_as_the_user_who_cannot_reach_the_socket() {
    let rig = Rig::new(
        "processes:
  - name: a
    command: [sh, -c, 'echo $(id -un) $(id -G) $USER; sleep 1000']
    user: nobody:12345
    probe: {exec: [sh, -c, 'test $(id -un) = nobody']}
  - {name: b, command: [./regent, host, status, --state-dir=state], user: nobody, restartDelay: 1h}",
    );
    std::fs::set_permissions(rig.directory(), PermissionsExt::from_mode(0o755)).unwrap();
    // The build directory may be closed to that user. Another process copies, so that we never hold it open.
    assert!(
        std::process::Command::new("cp")
            .arg(super::rig::REGENT)
            .arg(rig.directory())
            .status()
            .unwrap()
            .success()
    );
    let supervisor = rig.start();

    rig.shows("log", "[a] nobody 12345 nobody\n").await;
    rig.runs("a", 0).await;
    rig.shows("log", "run this as the supervisor's user").await;

    supervisor.signal(regent::sandbox::Signal::Kill).unwrap();
    rig.is_deserted().await;
}
