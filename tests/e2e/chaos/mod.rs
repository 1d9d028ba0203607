//! Seeded faults under a steady workload, judged from the audit logs. `docs/testing.md` gives the method.

mod arena;
mod fault;
mod judge;
mod schedule;
mod scheduling;
mod summary;
mod witness;
mod workload;

use std::path::Path;
use std::time::{Duration, Instant};

use regent::sandbox::{ControlPlane, Signal};

use crate::harness::{Check, Cluster, eventually, holds};
use arena::{Arena, Build, Component};
use judge::{Outcome, Verdict, Writer};
use summary::Summary;
use workload::Workload;

/// A number from the environment.
fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(
        text.parse().unwrap_or_else(|error| panic!("cannot use {name}={text}: {error}; give a whole number")),
    )
}

async fn fenced_cluster(component: Component, extra_api_servers: u8) -> Cluster {
    let cluster = Cluster::start(ControlPlane::builder().extra_api_servers(extra_api_servers)).await;
    if component == Component::Scheduler {
        scheduling::prepare(&cluster).await;
        return cluster;
    }
    cluster.install_fence().await;
    cluster.with_nodes(1).await
}

/// Runs `faults` while the workload changes and the witness probes.
async fn under_load<T>(
    cluster: &Cluster,
    workload: &Workload,
    seed: u64,
    faults: impl Future<Output = T>,
) -> T {
    tokio::select! {
        outcome = faults => outcome,
        never = workload.churn(seed) => match never {},
        never = witness::follow(cluster) => match never {},
    }
}

#[tokio::test]
async fn no_stale_write_commits_and_the_workload_converges() {
    run(Component::ControllerManager).await;
}

#[tokio::test]
async fn a_guarded_scheduler_commits_no_stale_write_and_binds_every_pod() {
    run(Component::Scheduler).await;
}

async fn run(component: Component) {
    let seed = setting("REGENT_CHAOS_SEED").unwrap_or_else(|| fastrand::u64(..));
    let (faults, part) = (setting("REGENT_CHAOS_FAULTS"), setting("REGENT_CHAOS_PART"));
    let earlier = faults.zip(part).map_or(0, |(faults, part)| faults * part) as usize;
    let schedule = schedule::draw(seed, faults.map(|faults| earlier + faults as usize)).split_off(earlier);
    println!("REGENT_CHAOS_SEED={seed} REGENT_CHAOS_FAULTS={}", schedule.len());
    let cluster = fenced_cluster(component, 1).await;
    let workload = Workload::create(&cluster, component).await;
    let mut arena = Arena::new(&cluster, component, seed ^ earlier as u64);
    let (start, mut summary) = (Instant::now(), Summary::default());
    under_load(&cluster, &workload, seed, async {
        arena.enter(&[Build::Regent; 3]).await;
        // Whatever the seed, the fence is put to the test at least once.
        arena.deliver_a_stale_create().await;
        arena.enter(&[Build::Stock]).await;
        for (index, step) in schedule.iter().enumerate() {
            let leader = arena.inflict(step).await;
            let seconds = start.elapsed().as_secs();
            println!(
                "{seconds:>5} s {:>4}/{}  {:?}, while {leader:?} led",
                index + 1,
                schedule.len(),
                step.fault
            );
            summary.count(format!("faults: {:?}", step.fault), 1);
        }
    })
    .await;
    arena.lengthen_leases();
    let pods = workload.converge(&mut arena).await;

    let verdict = Verdict::of(&arena.audit_logs());
    verdict.add_to(&mut summary);
    summary.count("faults", schedule.len());
    summary.count("seconds", start.elapsed().as_secs() as usize);
    arena.exits.iter().for_each(|((build, code), count)| {
        summary.count(format!("exits of {build:?} with {code:?}"), *count)
    });
    summary.count("needless takeovers", arena.needless.values().sum());
    for ((build, fault), count) in &arena.needless {
        summary.count(format!("needless takeovers: by {build:?}, during or after {fault:?}"), *count);
    }
    println!(
        "
{summary}
{verdict}"
    );
    println!(
        "{}",
        pods.as_ref().map_or_else(ToString::to_string, |pods| format!("converged on {pods} pods"))
    );
    assert_eq!(verdict.count(Writer::is_regent, Outcome::Violation), 0, "a stale write committed");
    assert_eq!(verdict.count(Writer::is_regent, Outcome::Termless), 0, "a replica wrote without a term");
    assert_ne!(verdict.count(Writer::is_regent, Outcome::Refused), 0, "no stale write was provoked");
    assert!(arena.crashes.is_empty(), "Regent failed:\n{}", arena.crashes.join("\n\n"));
    pods.unwrap();
    if let Some((part, run)) = part.zip(std::env::var_os("REGENT_CHAOS_RUN")) {
        println!("all parts so far:\n{}", summary.add_to_run(Path::new(&run), part));
    }
}

async fn is_caught(build: Build, writer: Writer) {
    let cluster = fenced_cluster(Component::ControllerManager, 0).await;
    let workload = Workload::create(&cluster, Component::ControllerManager).await;
    let mut arena = Arena::new(&cluster, Component::ControllerManager, 0);
    let is_caught = |arena: &Arena<'_>| -> Check {
        let verdict = Verdict::of(&arena.audit_logs());
        holds!(verdict.count(|other| other == writer, Outcome::Violation) > 0, "{verdict}")
    };
    under_load(&cluster, &workload, 0, async {
        arena.enter(&[build; 2]).await;
        // The server may refuse a late create for reasons of its own, and then there is nothing to catch.
        for _ in 0..5 {
            arena.deliver_a_stale_create().await;
            arena.within(Duration::from_secs(2), |_| None::<()>).await;
            if is_caught(&arena).is_ok() {
                break;
            }
        }
    })
    .await;
    eventually("the judge finds a violation", async || is_caught(&arena)).await;
}

#[tokio::test]
async fn the_judge_catches_stock() {
    is_caught(Build::Stock, Writer::Stock).await;
}

#[tokio::test]
async fn the_judge_catches_regent_with_fencing_off() {
    is_caught(Build::Unfenced, Writer::Unstamped).await;
}

#[tokio::test]
async fn a_takeover_that_no_fault_explains_is_counted_as_needless() {
    let cluster = Cluster::dedicated().await;
    let mut arena = Arena::new(&cluster, Component::ControllerManager, 0);
    arena.enter(&[Build::Regent; 2]).await;
    let leader = arena.leader().await;
    leader.replica.signal(Signal::Kill);
    arena.successor(&leader).await;
    assert!(arena.needless.contains_key(&(Build::Regent, None)), "{:?}", arena.needless);
}
