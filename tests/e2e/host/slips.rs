//! Files that are accepted and cannot work, and what a reload and the status say.

use super::rig::{REGENT, Rig};

#[tokio::test]
async fn check_finds_each_slip_and_a_reload_stops_no_healthy_child_for_it() {
    let healthy = "processes:\n  - name: a\n    command: [sleep, 1000]\n";
    let rig = Rig::new(healthy);
    rig.write("export.env", "A=1\nexport B=hunter2\n");
    rig.write("quote.env", "A=1\n\nB='hunter2\nC=3\n");
    let supervisor = rig.start();
    let pid = rig.runs("a", 0).await;
    let manager = |flags: &str| format!("processes:\n  - name: a\n    command: [{REGENT}, {flags}]\n");
    let other =
        format!("  - name: b\n    command: [{REGENT}, --controllers=job, --leader-elect-resource-name=b]\n");
    let cases = [
        (manager("--token=hunter2"), "host.yaml:5: a would refuse its arguments: Regent has no flag --token"),
        (
            manager("--secure-port=hunter2"),
            "host.yaml:5: a would refuse its arguments: --secure-port has a value",
        ),
        (
            manager("--controllers=job,hunter2"),
            "host.yaml:5: a would refuse its arguments: a word after --controllers is no flag; YAML splits",
        ),
        (manager("--controllers=ttl") + &other, "host.yaml:7: a and b would serve on one port"),
        (
            manager(&format!("--secure-port={}", rig.port.number())),
            "host.yaml:5: a would serve on the port of `listen`",
        ),
        (manager("--controllers=*,-ttl"), "a word after --controllers is no flag"),
        (manager("--kubeconfig=hunter2"), "the file of a's --kubeconfig is missing"),
        (manager("--v=1"), "a has no API server"),
        (manager("guard, --lease=a/b, --leese=c, --, sleep"), "Regent has no flag --leese"),
        (manager("guard, --lease=a/b"), "no program to guard"),
        (
            format!(
                "{healthy}    after: [z]\n    workingDir: absent\n  - {{name: z, command: [sleep, 1000]}}"
            ),
            "host.yaml:7: the workingDir",
        ),
        (format!("{healthy}    envFile: [absent.env]"), "host.yaml:6: the envFile"),
        (format!("{healthy}    workingDir: absent"), "host.yaml:6: the workingDir"),
        (format!("{healthy}    envFile: [export.env]"), "export.env:2: ignoring a line"),
        (format!("{healthy}    envFile: [-quote.env]"), "quote.env:3: this quote is never closed"),
        (
            healthy.replace("name: a", "name: renamed") + "    workingDir: absent",
            "host.yaml:6: the workingDir",
        ),
    ];
    for (entries, slip) in cases {
        rig.configure(&entries);
        let (check, reload) = (rig.ask("check").await, rig.ask("reload").await);
        assert!(
            check.code == Some(0) && check.text.contains(slip) && !check.text.contains("is valid"),
            "{}",
            check.text
        );
        assert!(reload.code == Some(2) && reload.text.contains(slip), "{}", reload.text);
        assert!(![check.text, reload.text, rig.read("log")].concat().contains("hunter2"), "{slip}");
        assert_eq!(rig.runs("a", 0).await, pid);
    }

    rig.configure(&(healthy.replace("1000", "2000") + "    waitFor: [absent]"));
    assert!(rig.ask("reload").await.text.contains("a would wait for"));
    rig.configure(&healthy.replace("1000", "--mode=Node,RBAC"));
    assert!(rig.ask("check").await.text.contains("host.yaml:5: YAML splits argument 1 of a at its comma"));

    // It stops nothing, so it is taken.
    rig.configure(&format!("{healthy}  - {{name: b, command: [sleep, 1000], workingDir: absent}}"));
    let reload = rig.ask("reload").await;
    assert!(reload.code == Some(0) && reload.text.contains("starting b; warning: "), "{}", reload.text);
    rig.stop(&supervisor).await;

    rig.configure(&format!(
        "{healthy}    envFile: [export.env]\n  - {{name: b, command: [sleep, 1000], workingDir: absent}}"
    ));
    let supervisor = rig.start();
    rig.runs("a", 0).await;
    rig.shows("log", "host.yaml:7: the workingDir").await;
    // It has run with that line all along.
    rig.configure(&(healthy.replace("1000", "2000") + "    envFile: [export.env]"));
    rig.order("reload").await;
    rig.runs("a", 1).await;
    rig.stop(&supervisor).await;

    rig.configure(&format!(
        "{healthy}    workingDir: late\n    envFile: [late/env, -absent.env]\n    waitFor: [late/env]"
    ));
    assert!(rig.ask("check").await.text.starts_with("The configuration is valid."));
}

#[tokio::test]
async fn a_reload_says_what_it_restarts_and_what_still_needs_a_restart() {
    let entries = |seconds| {
        format!(
            "processes:
  - {{name: a, command: [sleep, {seconds}]}}
  - {{name: b, command: [sleep, 1000], restartWith: a}}
  - {{name: c, command: [sleep, 1000], envFile: [c.env]}}"
        )
    };
    let rig = Rig::new(&entries(1000));
    rig.write("c.env", "A=1\n");
    let supervisor = rig.start();
    let (_, c) = (rig.runs("b", 0).await, rig.runs("c", 0).await);
    rig.write("c.env", "# The same.\nA='1'\n");
    assert_eq!(rig.ask("reload").await.text, "reloaded the configuration; no process needs a restart\n");

    rig.write("c.env", "A=2\n");
    rig.configure(&entries(2000));
    let stale = "still running with the old envFile or nodeIP: c, until `regent host restart NAME`";
    assert_eq!(
        rig.ask("reload").await.text,
        format!("reloaded the configuration; restarting a, b; {stale}\n")
    );
    rig.runs("b", 1).await;
    assert_eq!(rig.runs("c", 0).await, c);

    rig.order("restart c").await;
    rig.runs("c", 1).await;
    assert!(rig.ask("reload").await.text.contains("no process needs a restart"));
    rig.stop(&supervisor).await;
}

#[tokio::test]
async fn the_status_of_a_child_that_keeps_exiting_has_the_time_and_its_last_line() {
    let rig = Rig::new(
        r#"processes: [{name: a, restartDelay: 50ms, command: [sh, -c, 'printf "first\nbad \033[2Jflag\n\n"; exit 2']}]"#,
    );
    let (started, supervisor) = (jiff::Timestamp::now(), rig.start());
    let entry = rig.reaches("a", "crash-loop").await;
    let time: jiff::Timestamp = entry["lastExitTime"].as_str().unwrap().parse().unwrap();
    assert!(time > started && entry["lastExit"] == "exit status: 2", "{entry}");
    let table = rig.ask("status").await.text;
    assert!(table.contains("s ago; its last line: bad \\u001b[2Jflag"), "{table}");
    rig.stop(&supervisor).await;
}
