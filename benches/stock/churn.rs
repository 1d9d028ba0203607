//! A small mix, over and over under new names, so that whatever is kept for a name shows as growth.

use std::time::{Duration, Instant};

use crate::mix;
use crate::report::Table;
use crate::rollout::PODS_PER_DEPLOYMENT;
use crate::stage::{Build, Stage};
use crate::usage::Usage;

const NODES: u16 = 20;
const DEPLOYMENTS: u32 = 8;
const PERIODS: u32 = 6;

pub async fn run(seconds: u32) -> Table {
    let mut table =
        Table::new(format!("Churn of {} pods, for {seconds} s", DEPLOYMENTS * PODS_PER_DEPLOYMENT));
    let stage = Stage::new(NODES).await;
    let leader = stage.leader(Build::Regent).await;
    let (start, mut rounds) = (Instant::now(), 0);
    for end in (1..=PERIODS).map(|period| seconds * period / PERIODS) {
        while start.elapsed() < Duration::from_secs(end.into()) {
            mix::play(&stage, &leader, NODES, DEPLOYMENTS).await;
            rounds += 1;
        }
        let (usage, when) =
            (Usage::of(leader.pid()), format!("{} s and {rounds} rounds", start.elapsed().as_secs()));
        table.put(Build::Regent, format!("Memory not backed by a file, after {when} (MiB)"), usage.anonymous);
        table.put(
            Build::Regent,
            format!("Peak memory of the period that ends after {when} (MiB)"),
            usage.peak,
        );
        Usage::reset_peak(leader.pid());
    }
    table
}
