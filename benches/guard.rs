//! What the guard gains and costs, against the same programs without it.
//!
//! `cargo bench --bench guard [-- PART... --NAME=N...]`. `docs/testing.md` gives the parts, the options and the method.

#![allow(clippy::unwrap_used, clippy::expect_used, unreachable_pub)]

#[path = "../tests/e2e/harness/mod.rs"]
mod harness;
#[path = "stock/options.rs"]
mod options;
#[allow(dead_code, reason = "the cost benchmark uses the rest")]
#[path = "stock/usage.rs"]
mod usage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt, stream};
use harness::{Cluster, Launch, MANAGER_LEASE, Replica, SCHEDULER_LEASE, pod_for, scheduler_user, unique};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use kube::Api;
use kube::api::{ListParams, WatchEvent, WatchParams};
use parking_lot::Mutex;
use regent::sandbox::{ControlPlane, Signal, User};
use serde_json::json;
use tokio::time::sleep;
use usage::Usage;

const NODES: u32 = 100;
const MOST_BATCHES: u32 = 20;
const ACQUIRED: &str = "successfully acquired lease";
const BOUND: &str = "spec.nodeName!=";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Build {
    Bare,
    Guarded,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let defaults = [("--rounds", 5), ("--requests", 2000), ("--pods", 10_000)];
    let Some((parts, [rounds, requests, pods])) =
        options::read_with_parts(&["scheduler", "stock", "latency", "throughput"], defaults)
    else {
        return;
    };
    println!("| | bare | guarded | ratio |\n|---|---|---|---|");
    for part in parts {
        let cluster = Cluster::unaudited(ControlPlane::builder().roomy()).await;
        cluster.create::<ServiceAccount>("default", json!({"metadata": {"name": "default"}})).await;
        match part {
            "scheduler" => schedulers_gap(&cluster, rounds).await,
            "stock" => stocks_gap(&cluster).await,
            "latency" => latency(&cluster, requests).await,
            _ => throughput(&cluster, pods).await,
        }
    }
}

fn row(name: &str, [bare, guarded]: [f64; 2]) {
    println!("| {name} | {bare:.2} | {guarded:.2} | {:.3} |", guarded / bare);
}

fn medians(samples: [Vec<f64>; 2]) -> [f64; 2] {
    samples.map(|mut samples| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    })
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.
}

async fn start(launch: Launch<'_>, build: Build, lease: &str) -> Replica {
    let launch = if build == Build::Guarded { launch.guarded(lease).await } else { launch };
    let replica = launch.start().await;
    replica.logged("attempting to acquire leader lease").await;
    replica
}

async fn scheduler(cluster: &Cluster, build: Build) -> Replica {
    let launch = cluster.scheduler(cluster.kubeconfig(&scheduler_user()).unwrap()).await;
    start(launch.flags(["--kube-api-qps=5000", "--kube-api-burst=5000"]), build, SCHEDULER_LEASE).await
}

/// An item for each pod in `default` that comes to match `fields`.
async fn arrivals(cluster: &Cluster, fields: &str) -> impl Stream<Item = ()> + Unpin + use<> {
    let pods = cluster.api::<Pod>("default");
    let version =
        pods.list_metadata(&ListParams::default().limit(1)).await.unwrap().metadata.resource_version;
    let (position, fields) = (Arc::new(Mutex::new(version.unwrap())), WatchParams::default().fields(fields));
    // The server ends a watch whose reader falls behind in a burst.
    let watches = stream::repeat((pods, fields, position.clone())).then(async |(pods, fields, position)| {
        let from = position.lock().clone();
        pods.watch_metadata(&fields, &from).await.unwrap()
    });
    let added = watches.flatten().filter_map(move |event| {
        std::future::ready(
            match event.unwrap() {
                WatchEvent::Added(pod) => Some(pod.metadata.resource_version.unwrap()),
                WatchEvent::Error(status) => panic!("the watch of pods failed: {status}"),
                _ => None,
            }
            .map(|version| *position.lock() = version),
        )
    });
    added.boxed()
}

/// Sends SIGTERM, and returns when the program has ended, so that only its successor can do what is then asked for.
async fn terminate(leader: &Replica, build: Build) -> Instant {
    let program = if build == Build::Guarded { leader.programs_pid().await } else { leader.pid() };
    let signalled = Instant::now();
    leader.signal(Signal::Terminate);
    while std::fs::exists(format!("/proc/{program}")).unwrap() {
        sleep(Duration::from_millis(1)).await;
    }
    signalled
}

async fn schedulers_gap(cluster: &Cluster, rounds: u32) {
    cluster.install_schedulers_fence().await;
    cluster.node_for("node", 1000).await;
    let mut gaps = [Vec::new(), Vec::new()];
    for build in [Build::Bare, Build::Guarded] {
        let mut leader = scheduler(cluster, build).await;
        for _ in 0..rounds {
            leader.logged(ACQUIRED).await;
            let successor = scheduler(cluster, build).await;
            // At any point in the standby's retry period.
            sleep(Duration::from_millis(fastrand::u64(1000..4000))).await;
            let mut bound = arrivals(cluster, BOUND).await;
            let signalled = terminate(&leader, build).await;
            cluster.create::<Pod>("default", pod_for("node")).await;
            bound.next().await.unwrap();
            gaps[build as usize].push(milliseconds(signalled));
            leader = successor;
        }
        terminate(&leader, build).await;
        leader.exit_code().await;
    }
    let worst = gaps.each_ref().map(|gaps| gaps.iter().copied().fold(0., f64::max));
    row("kube-scheduler: SIGTERM to the successor's first binding, median (ms)", medians(gaps));
    row("The same, at worst (ms)", worst);
}

async fn stocks_gap(cluster: &Cluster) {
    cluster.install_fence().await;
    let ask = async || {
        let (name, mut template) = (unique("web"), pod_for("none"));
        template["metadata"] = json!({"labels": {"app": name}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        cluster.create::<ReplicaSet>("default", json!({"metadata": {"name": name}, "spec": spec})).await;
    };
    let (mut gaps, mut starts) = ([0.; 2], [0.; 2]);
    // The last leader must leave the Lease free, which only a guarded one does.
    for build in [Build::Guarded, Build::Bare] {
        let (leader, mut made) =
            (start(cluster.stock(), build, MANAGER_LEASE).await, arrivals(cluster, "").await);
        ask().await;
        made.next().await.unwrap();
        let successor = start(cluster.stock(), build, MANAGER_LEASE).await;
        sleep(Duration::from_secs(2)).await;
        let signalled = terminate(&leader, build).await;
        ask().await;
        while !successor.log().contains(ACQUIRED) {
            sleep(Duration::from_millis(10)).await;
        }
        let acquired = Instant::now();
        made.next().await.unwrap();
        (gaps[build as usize], starts[build as usize]) = (milliseconds(signalled), milliseconds(acquired));
        terminate(&successor, build).await;
        successor.exit_code().await;
    }
    row("Stock: SIGTERM to the successor's first pod (ms)", gaps);
    row("Of that, its own start of controllers (ms)", starts);
}

/// The two ways take turns, so both meet the same machine.
async fn latency(cluster: &Cluster, requests: u32) {
    cluster.paste("regent fence manifest --lease=kube-system/latency --user=admin --group=system:masters | kubectl apply -f -").await;
    let admin = cluster.kubeconfig(&User::admin()).unwrap();
    let guard = cluster.guard(admin, "latency").running(["/bin/sleep", "infinity"]).start().await;
    let through = guard.programs_config().await;
    guard.lead_as_its_program("latency", 1000).await;
    guard.logged("the fence is live").await;
    let ways =
        [cluster.admin(), through.try_into().unwrap()].map(|it| Api::<ConfigMap>::namespaced(it, "default"));
    let mut map: ConfigMap = cluster.create("default", json!({"metadata": {"name": "probe"}})).await;
    let (mut reads, mut writes) = ([Vec::new(), Vec::new()], [Vec::new(), Vec::new()]);
    for (round, way) in (0..requests).flat_map(|round| [(round, 0), (round, 1)]) {
        let sent = Instant::now();
        ways[way].get("probe").await.unwrap();
        reads[way].push(milliseconds(sent));
        map.data = Some([("count".into(), format!("{round}.{way}"))].into());
        let sent = Instant::now();
        map = ways[way].replace("probe", &Default::default(), &map).await.unwrap();
        writes[way].push(milliseconds(sent));
    }
    row("A read, median (ms)", medians(reads));
    row("A write with its stamp, median (ms)", medians(writes));
}

/// Batches take turns on one cluster, in the order bare, guarded, guarded, bare.
async fn throughput(cluster: &Cluster, pods: u32) {
    cluster.install_schedulers_fence().await;
    for index in 0..NODES {
        cluster.node_for(&format!("node-{index}"), pods).await;
    }
    let batches = (pods / 500).next_multiple_of(4).clamp(4, MOST_BATCHES);
    let (batch, client) = (pods.div_ceil(batches).max(2), cluster.api::<Pod>("default"));
    let mut pod: Pod = serde_json::from_value(pod_for("any")).unwrap();
    pod.spec.as_mut().unwrap().node_selector = None;
    let (mut seconds, mut guards_cpu) = ([0.; 2], 0.);
    for build in
        [Build::Bare, Build::Guarded, Build::Guarded, Build::Bare].into_iter().cycle().take(batches as usize)
    {
        let create = async |_| drop(client.create(&Default::default(), &pod).await.unwrap());
        stream::iter(0..batch).for_each_concurrent(16, create).await;
        let mut bound = arrivals(cluster, BOUND).await;
        let timed = async {
            bound.next().await;
            let first = Instant::now();
            assert_eq!(bound.take(batch as usize - 1).count().await + 1, batch as usize);
            first.elapsed().as_secs_f64()
        };
        let (leader, time) = tokio::join!(scheduler(cluster, build), timed);
        seconds[build as usize] += time;
        if build == Build::Guarded {
            guards_cpu += Usage::of(leader.pid()).cpu;
        }
        terminate(&leader, build).await;
        leader.exit_code().await;
    }
    let each = f64::from((batch - 1) * batches / 2);
    row("Pods bound a second", seconds.map(|seconds| each / seconds));
    println!("| The guard's CPU for a pod, its start included (ms) | | {:.2} | |", guards_cpu * 1000. / each);
    let leader = scheduler(cluster, Build::Guarded).await;
    leader.logged(ACQUIRED).await;
    println!(
        "| The guard's peak memory, at {} pods (MiB) | | {:.1} | |",
        batch * batches,
        Usage::of(leader.pid()).peak
    );
}
