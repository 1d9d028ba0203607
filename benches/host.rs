//! What an idle supervisor of ten children costs, and how soon it replaces one that is killed.
//!
//! `cargo bench --bench host [-- --seconds=N]`. It reads `/proc`, so it needs Linux.

#![allow(clippy::unwrap_used, unreachable_pub)]

#[path = "stock/options.rs"]
mod options;

use std::fs;
use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use regent::sandbox::{Port, Process};
use rustix::process::{Pid, Signal, kill_process};

const CHILDREN: usize = 10;
/// Longer than a pool keeps an idle thread, whose counts would vanish with it.
const SETTLE: Duration = Duration::from_secs(12);

fn main() {
    let Some([seconds]) = options::read([("--seconds", 60)]) else { return };
    let (directory, port) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
    let entry = |number| {
        format!("- {{name: c{number}, command: [sh, -c, 'echo up; exec sleep 1d'], restartDelay: 0s}}\n")
    };
    let entries: String = (0..CHILDREN).map(entry).collect();
    let config = directory.path().join("host.yaml");
    fs::write(&config, format!("listen: {}\nstateDir: state\nprocesses:\n{entries}", port.address()))
        .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_regent"));
    command.args(["host", "--config"]).arg(config);
    let supervisor = Process::spawn(command, directory.path().join("log")).unwrap();
    sleep(SETTLE);

    let id = supervisor.id() as i32;
    let (sleepers, warden) = (children(id, "sleep"), children(id, "regent-warden"));
    assert_eq!((sleepers.len(), warden.len()), (CHILDREN, 1), "{}", supervisor.log_tail(20));
    let both = [id, warden[0]];
    let before = both.map(activity);
    sleep(Duration::from_secs(seconds.into()));
    let after = both.map(activity);

    println!("{CHILDREN} children without probes, idle for {seconds} s");
    println!("{:<28}{:>12}{:>12}{:>12}", "", "supervisor", "warden", "both");
    let row = |name, [one, two]: [f64; 2]| println!("{name:<28}{one:>12.1}{two:>12.1}{:>12.1}", one + two);
    row("resident memory (MiB)", both.map(|id| mebibytes(id, "Rss:")));
    row("  of that, anonymous", both.map(|id| mebibytes(id, "Anonymous:")));
    row("CPU (ms)", [0, 1].map(|index| (after[index].0 - before[index].0) / 1e6));
    row("wake-ups", [0, 1].map(|index| after[index].1 - before[index].1));

    let mut gaps: Vec<_> = sleepers.into_iter().map(|child| replace(&supervisor, child)).collect();
    gaps.sort();
    let mut scrape = TcpStream::connect(port.address()).unwrap();
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    assert!(io::read_to_string(scrape).unwrap().contains("regent_host_state"));
    row("after restarts and a scrape", both.map(|id| mebibytes(id, "Rss:")));
    println!(
        "SIGKILL to the next run's first output: median {:.1?}, worst {:.1?}",
        gaps[CHILDREN / 2],
        gaps[CHILDREN - 1]
    );
}

fn replace(supervisor: &Process, child: i32) -> Duration {
    let runs = || supervisor.log_tail(usize::MAX).matches("] up").count();
    let (before, killed) = (runs(), Instant::now());
    kill_process(Pid::from_raw(child).unwrap(), Signal::KILL).unwrap();
    while runs() == before {
        assert!(supervisor.exit_status().is_none(), "{}", supervisor.log_tail(20));
        sleep(Duration::from_micros(200));
    }
    killed.elapsed()
}

fn children(parent: i32, name: &str) -> Vec<i32> {
    let all = procfs::process::all_processes().unwrap().flatten().filter_map(|process| process.stat().ok());
    all.filter(|stat| stat.ppid == parent && stat.comm == name).map(|stat| stat.pid).collect()
}

fn mebibytes(id: i32, field: &str) -> f64 {
    let totals = fs::read_to_string(format!("/proc/{id}/smaps_rollup")).unwrap();
    totals.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.
}

/// Nanoseconds on a CPU and turns on one, over all its threads.
fn activity(id: i32) -> (f64, f64) {
    let threads = procfs::process::Process::new(id).unwrap().tasks().unwrap().flatten();
    let counts = threads.map(|thread| thread.schedstat().unwrap());
    counts.fold((0., 0.), |(time, turns), each| {
        (time + each.sum_exec_runtime as f64, turns + each.pcount as f64)
    })
}
