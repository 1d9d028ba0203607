//! Kubernetes' stated limit, in running pods and their nodes. Only Regent fills it, since stock's CPU grows with the
//! square of a Namespace's pods.

use std::path::Path;
use std::time::Duration;

use regent::sandbox::{Nodes, Signal};

use crate::harness::{Fault, Match, Replica, eventually_within, holds};
use crate::plot::{self, Curve};
use crate::report::Table;
use crate::rollout::{self, PODS_PER_DEPLOYMENT};
use crate::stage::{Build, Stage};
use crate::usage::Usage;

const STEPS: u32 = 10;
const PODS_PER_NODE: u32 = 30;
/// At the usual 10 s, the heartbeats of 5,000 nodes are 500 writes a second, which is most of what two cores can serve.
const HEARTBEAT: Duration = Duration::from_secs(600);
const PATIENT: &str = "--node-monitor-grace-period=30m";

pub async fn run(pods: u32, plot: &Path) -> Table {
    let step = pods.div_ceil(STEPS * PODS_PER_DEPLOYMENT);
    let (pods, nodes) = (STEPS * step * PODS_PER_DEPLOYMENT, pods.div_ceil(PODS_PER_NODE));
    let mut table = Table::new(format!("{pods} pods on {nodes} nodes"));
    let stage = Stage::new(0).await.with_flag(PATIENT);
    let nodes = nodes.try_into().expect("--large calls for too many nodes");
    let _nodes = Nodes::start_with_heartbeat(&stage, nodes, HEARTBEAT).await.unwrap();
    let (leader, mut curve) = (stage.leader(Build::Regent).await, Curve::new());
    curve.push((0, Usage::of(leader.pid())));
    for done in (0..STEPS).map(|it| it * step) {
        rollout::roll_out(&stage, &leader, done..done + step, |_| {}).await;
        // Otherwise the nodes would fall so far behind that their watch is lost.
        let goal = ("default", (done + step) * PODS_PER_DEPLOYMENT);
        rollout::report(&stage, &leader, goal, |status| status.available_replicas).await;
        curve.push(((done + step) * PODS_PER_DEPLOYMENT, Usage::of(leader.pid())));
    }
    let filled = stage.comes_to_rest(&leader).await.manager;
    let cpu_of = |step: usize| curve[step].1.cpu - curve[step - 1].1.cpu;
    table.put(Build::Regent, "Peak memory while creating them (MiB)", filled.peak);
    table.put(Build::Regent, "CPU for the first tenth (s)", cpu_of(1));
    table.put(Build::Regent, "CPU for the last tenth (s)", cpu_of(STEPS as usize));
    plot::draw(plot, &[(Build::Regent, curve)]);
    let standby = stage.standby(Build::Regent).await;
    let gap = stage.time_to_succeed(&leader, Signal::Kill).await;
    table.put(Build::Regent, "SIGKILL to the successor's first pod (s)", gap.as_secs_f64());
    drop((leader, standby));

    for (build, name) in [(Build::Regent, "regent"), (Build::Stock, "stock")] {
        let (manager, seconds) = stage.cold_start(stage.launch(build), name).await;
        table.put(build, "Cold start to the first pod (s)", seconds);
        table.put(build, "Peak memory until then (MiB)", Usage::of(manager.pid()).peak);
    }
    relist(&stage, &mut table).await;
    table
}

/// A proxy ends the watch of pods with 410 Gone.
async fn relist(stage: &Stage, table: &mut Table) {
    let (proxy, watches) = (stage.proxy(), Match::watch("/api/v1/pods"));
    let (manager, _): (Replica, _) =
        stage.cold_start(stage.launch(Build::Regent).via(&proxy), "relist").await;
    table.put(
        Build::Regent,
        "Memory before a relist of the pods (MiB)",
        stage.comes_to_rest(&manager).await.manager.memory,
    );
    let lists = Match::request(http::Method::GET, "/api/v1/pods").and(|it| !it.is_watch());
    let last = |requests| proxy.seen(requests).last().unwrap().at;
    let watched = last(&watches);
    Usage::reset_peak(manager.pid());
    proxy.inject(watches.clone(), Fault::HoldEvents).expire();
    let is_done = async || holds!(watched < last(&lists) && last(&lists) < last(&watches));
    eventually_within(Duration::from_secs(600), "it has listed them again", is_done).await;
    table.put(Build::Regent, "Peak memory during it (MiB)", Usage::of(manager.pid()).peak);
}
