//! Children's output.

use regent::sandbox::Process;

use super::rig::Rig;

fn peak_kibibytes(supervisor: &Process) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", supervisor.id())).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[tokio::test]
async fn every_line_is_tagged_whatever_its_bytes_and_the_last_is_not_lost() {
    let rig = Rig::new(
        r#"processes:
  - name: a
    command:
      - ./child
      - a
      - echo out; echo err >&2; printf '\377\0\n'; head -c 40000 /dev/zero | tr '\0' x; echo; echo done
      - printf farewell"#,
    );
    let supervisor = rig.start();
    rig.shows("log", "[a] done").await;
    rig.stop(&supervisor).await;

    let log = rig.read("log");
    let lines: Vec<_> =
        log.lines().filter_map(|line| line.strip_prefix("[a] ")).filter(|it| *it != "Terminated").collect();
    assert_eq!(lines[..3], ["out", "err", "\u{fffd}\0"]);
    assert_eq!(lines[3..].concat(), "x".repeat(40000) + "donefarewell");
}

#[tokio::test]
async fn a_burst_reaches_rotated_files_whole() {
    let rig = Rig::new(
        "processes:
  - {name: a, command: [sh, -c, 'seq 300000; exec sleep 1000'], log: {file: logs/a.log, maxSize: 1Mi, keep: 3}}",
    );
    let supervisor = rig.start();
    rig.shows("logs/a.log", "\n300000\n").await;
    rig.stop(&supervisor).await;

    let files = ["logs/a.log.1", "logs/a.log"].map(|name| rig.read(name));
    assert!(files.iter().all(|file| file.len() <= 1 << 20 && file.ends_with('\n')));
    assert!(files.concat() == (1..=300_000).map(|number| format!("{number}\n")).collect::<String>());
    assert!(!rig.read("log").contains("[a]"));
}

#[tokio::test]
async fn a_flood_is_drained_in_bounded_memory_when_nothing_can_be_written() {
    let flood =
        "[./child, x, 'until [ -e go ]; do sleep .05; done; head -c 300M /dev/zero; echo through >>events']";
    let rig = Rig::new(&format!(
        "processes:
  - {{name: unread, command: {flood}}}
  - {{name: full, command: {flood}, log: {{file: /dev/full}}}}"
    ));
    let (_unread, stderr) = std::io::pipe().unwrap();
    let mut command = rig.command(&[]);
    command.stderr(stderr);
    let supervisor = Process::spawn_as_is(command, rig.path("log")).unwrap();
    rig.events(2).await;
    let before = peak_kibibytes(&supervisor);

    rig.write("go", "");

    assert_eq!(rig.events(4).await, "start x, start x, through, through");
    // A bound on what is kept of 600 MiB, and no measure of size.
    assert!(peak_kibibytes(&supervisor) - before < 30 << 10);
    for name in ["unread", "full"] {
        assert!(rig.metric(&format!(r#"output_dropped_bytes_total{{name="{name}"}}"#)).await.unwrap() > 3e8);
    }
    rig.stop(&supervisor).await;
}
