//! What a change of leader costs under stock and under Regent, by the API server's audit log.
//!
//! `cargo bench --bench handover [-- PART... --NAME=N...]`. `docs/testing.md` gives the parts, the options and the method.

#![allow(clippy::unwrap_used, clippy::expect_used, unreachable_pub)]

mod gap;
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
#[path = "../stock/options.rs"]
mod options;
mod pair;
mod record;
mod report;
#[path = "../stock/rollout.rs"]
mod rollout;
mod stale;
mod stalls;
mod takeover;

use std::time::{Duration, Instant};

use harness::Cluster;
use pair::{Build, Pair, Setup, Timing};
use report::{Samples, Table};
use rollout::PODS_PER_DEPLOYMENT;
use stalls::Stall;
use takeover::Silence;

/// In fifteenths of the lease duration.
const STALLS: [f64; 2] = [2., 6.];
const NODES: u16 = 10;
/// Quick enough for several rounds, and slow enough that the signal finds most of the work undone.
const SCALE_UP_RATE: &[&str] = &["--kube-api-qps=100", "--kube-api-burst=10"];

struct Plan {
    pods: u32,
    scale: u32,
    rounds: u32,
    kill_rounds: u32,
    stock_rounds: u32,
    timing: Timing,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let defaults = [
        ("--pods", 10_000),
        ("--scale", 300),
        ("--rounds", 5),
        ("--kill-rounds", 3),
        ("--stock-rounds", 1),
        ("--lease-seconds", 15),
        ("--stall-seconds", 60),
        ("--hanging-kinds", 70),
    ];
    let Some((parts, [pods, scale, rounds, kill_rounds, stock_rounds, lease, stall, kinds])) =
        options::read_with_parts(&["gaps", "stalls"], defaults)
    else {
        return;
    };
    let timing = [15, 10, 2].map(|share| Duration::from_millis(u64::from(lease) * share * 1000 / 15));
    let pods = pods.next_multiple_of(PODS_PER_DEPLOYMENT);
    let plan = Plan { pods, scale, rounds, kill_rounds, stock_rounds, timing };

    let start = Instant::now();
    if parts.contains(&"gaps") {
        plan.changes_of_leader().await;
    }
    if parts.contains(&"stalls") {
        println!("\n{}", plan.stalls(Duration::from_secs(stall.into()), kinds).await);
    }
    println!(
        "Several rounds are given as median (worst, rounds). The run took {} s.",
        start.elapsed().as_secs()
    );
}

impl Plan {
    fn setup<'a>(&self, cluster: &'a Cluster, build: Build) -> Setup<'a> {
        Setup { cluster, build, timing: self.timing, flags: &[] }
    }

    async fn changes_of_leader(&self) {
        let cluster = Cluster::dedicated().await;
        cluster.install_fence().await;
        let mut gaps =
            Table::new(format!("Gaps, with Lease timings {:?}", self.timing), &["stock", "Regent"])
                .with_ratio();
        self.gaps(&cluster, "small cluster", &mut gaps).await;
        self.scale_ups(&cluster, &mut gaps).await;
        let stale = self.stale_writes(&cluster).await;
        let leases = self.leases(&cluster).await;
        let mut quick =
            Table::new("With --takeover-after=2s".into(), &["to the first pod (ms)", "caches listed again"]);
        self.takeovers(&cluster, "small cluster", &mut quick).await;
        let cluster = cluster.with_nodes(NODES).await;
        self.fill(&cluster).await;
        self.gaps(&cluster, &format!("{} pods", self.pods), &mut gaps).await;
        self.takeovers(&cluster, &format!("{} pods", self.pods), &mut quick).await;
        println!("\n{gaps}\n{stale}\n{quick}\n{leases}");
    }

    async fn stalls(&self, limit: Duration, kinds: u32) -> Table {
        let cluster = Cluster::dedicated().await;
        cluster.install_fence().await;
        let title = format!("Stalls until the first pod (ms); inf is over {limit:?}");
        let mut table = Table::new(title, &["stock", "Regent"]).with_ratio();
        let setups = [Build::Stock, Build::Regent].map(|build| self.setup(&cluster, build));
        for (stall, row) in Stall::ALL {
            for setup in setups {
                table.put(row, Samples::one(stall.provoke(setup, limit).await));
            }
        }
        let _webhook = stalls::hanging_kinds(&cluster, kinds).await;
        for setup in setups {
            let row = format!("a takeover, while {kinds} kinds' conversions hang");
            table.put(row, Samples::one(stalls::after_takeover(setup).await));
        }
        table
    }

    async fn gaps(&self, cluster: &Cluster, size: &str, table: &mut Table) {
        let stock = (Build::Stock, self.stock_rounds, self.stock_rounds);
        for (build, rounds, kill_rounds) in [stock, (Build::Regent, self.rounds, self.kill_rounds)] {
            eprintln!("{build:?}: SIGTERM and SIGKILL, {size}");
            let mut pair = Pair::start(self.setup(cluster, build)).await;
            let [mut terminated, mut expired] = <[Samples; 2]>::default();
            for _ in 0..rounds {
                terminated.add(gap::after_sigterm(&mut pair).await);
            }
            for _ in 0..kill_rounds {
                expired.add(gap::after_sigkill(&mut pair).await);
            }
            table.put(format!("SIGTERM to first pod, {size} (ms)"), terminated);
            table.put(format!("Lease expiry to first pod, {size} (ms)"), expired);
        }
    }

    async fn scale_ups(&self, cluster: &Cluster, table: &mut Table) {
        for (build, rounds) in [(Build::Stock, self.stock_rounds), (Build::Regent, self.rounds)] {
            eprintln!("{build:?}: SIGTERM during a scale-up");
            let mut pair = Pair::start(Setup { flags: SCALE_UP_RATE, ..self.setup(cluster, build) }).await;
            let [mut gaps, mut surplus, mut exits] = <[Samples; 3]>::default();
            for _ in 0..rounds {
                let outcome = gap::during_scale_up(&mut pair, self.scale).await;
                gaps.add(outcome.gap);
                surplus.add(outcome.surplus as f64);
                exits.add(outcome.exit);
            }
            table.put(format!("SIGTERM to first pod, scaling to {} (ms)", self.scale), gaps);
            table.put("  pods created twice", surplus);
            table.put("  SIGTERM to exit (ms)", exits);
        }
    }

    async fn stale_writes(&self, cluster: &Cluster) -> Table {
        let title = format!("Stale writes during a scale-up to {}", self.scale);
        let mut table = Table::new(title, &["stock", "Regent", "--fencing=off"]);
        for build in [Build::Stock, Build::Regent, Build::Unfenced] {
            for (fault, name) in [(stale::Fault::Freeze, "frozen"), (stale::Fault::Delay, "delayed")] {
                eprintln!("{build:?}: a {name} leader");
                let writes = stale::provoke(self.setup(cluster, build), fault, self.scale).await;
                table.put(format!("{name} leader: committed"), Samples::one(writes.committed as f64));
                table
                    .put(format!("{name} leader: refused by the fence"), Samples::one(writes.refused as f64));
            }
        }
        table
    }

    async fn takeovers(&self, cluster: &Cluster, size: &str, table: &mut Table) {
        for silence in [Silence::Kill, Silence::Freeze, Silence::CutLink] {
            let [mut gaps, mut relisted] = <[Samples; 2]>::default();
            for _ in 0..self.kill_rounds {
                let (gap, caches) = takeover::after(self.setup(cluster, Build::Quick), silence).await;
                gaps.add(gap);
                relisted.add(caches);
            }
            [gaps, relisted].into_iter().for_each(|cell| table.put(format!("{silence:?}, {size}"), cell));
        }
    }

    async fn leases(&self, cluster: &Cluster) -> Table {
        let mut table = Table::new("Regent with a standby".into(), &["by default", "quick takeover"]);
        let stalls = STALLS.map(|share| share * self.timing[0].as_secs_f64() / 15.);
        for build in [Build::Regent, Build::Quick] {
            let mut pair = Pair::start(self.setup(cluster, build)).await;
            table.put("Lease requests a second", Samples::one(takeover::request_rate(&mut pair).await));
            for (name, server) in
                [("etcd", cluster.etcd()), ("the API server", &cluster.api_server().unwrap())]
            {
                let stall = takeover::longest_stall(&pair, server, &stalls).await;
                table
                    .put(format!("longest stall of {name} survived, of {stalls:?} (s)"), Samples::one(stall));
            }
        }
        table
    }

    async fn fill(&self, cluster: &Cluster) {
        eprintln!("creating {} pods", self.pods);
        let manager = cluster.regent().flags(rollout::UNTHROTTLED).flag("--leader-elect=false").start().await;
        rollout::roll_out(cluster, &manager, 0..self.pods / PODS_PER_DEPLOYMENT, |_| {}).await;
        rollout::report(cluster, &manager, ("default", self.pods), |status| status.available_replicas).await;
    }
}
