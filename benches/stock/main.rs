//! Runs stock and Regent in turn, each on a fresh control plane, and compares what a big rollout costs them.
//!
//! `cargo bench --bench stock [-- --deployments=N --pods=N]`. It reads `/proc`, so it needs Linux.

#![allow(clippy::unwrap_used, clippy::expect_used, unreachable_pub)]

#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod options;
mod rollout;
mod usage;

use harness::{Cluster, Launch};
use regent::sandbox::ControlPlane;
use rollout::{NODES, UNTHROTTLED, roll_out};
use usage::Usage;

const ROWS: [&str; 3] = ["peak memory (MiB)", "CPU (s)", "rollout time (s)"];

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Some(size) = options::read([("--deployments", 500), ("--pods", 20)]) else { return };
    let stock = measure("stock", Cluster::stock, size).await;
    let regent = measure("Regent", Cluster::regent, size).await;

    println!("\n{} Deployments of {} pods", size[0], size[1]);
    println!("{:<20}{:>10}{:>10}{:>16}", "", "stock", "Regent", "Regent / stock");
    for (row, name) in ROWS.iter().enumerate() {
        let [stock, regent] = [stock[row], regent[row]];
        println!("{name:<20}{stock:>10.1}{regent:>10.1}{:>16.2}", regent / stock);
    }
}

/// The figures of [`ROWS`]. Memory and CPU include the start-up.
async fn measure(name: &str, launch: fn(&Cluster) -> Launch<'_>, [deployments, pods]: [u32; 2]) -> [f64; 3] {
    eprintln!("{name}: starting on a fresh control plane");
    let cluster = Cluster::unaudited(ControlPlane::builder()).await.with_nodes(NODES).await;
    let manager = launch(&cluster).flags(UNTHROTTLED).flag("--allocate-node-cidrs=false").start().await;
    let time = roll_out(&cluster, &manager, deployments, pods).await;
    let usage = Usage::of(manager.pid()).expect("cannot read the manager's usage from /proc");
    [usage.peak_mebibytes, usage.cpu_seconds, time.as_secs_f64()]
}
