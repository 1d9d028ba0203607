//! Runs many scenarios side by side on two new clusters, one under stock and one under the candidate.
//!
//! In a round, each scenario that has settled in the same state on both takes one step. One that differs waits, and
//! goes on if the slower side catches up. So the speed of neither side is a part of the verdict.

mod faults;
mod run;
mod takeover;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use regent::sandbox::Signal;
use tokio::sync::OnceCell;

use super::author::Schemas;
use super::kind::Kind;
use super::outcome::Outcome;
use super::script::{Action, Fault, Step};
use super::stage::{Mode, Program, Slot, Stage};
use crate::harness::{Launch, Proxy, Replica};
pub use run::Source;
use run::{Run, Standing};

const AT_ONCE: usize = 8;
const TICK: Duration = Duration::from_millis(100);
/// Stock gathers the changes of a Job's pods for a second.
const QUIET: Duration = Duration::from_millis(1300);
/// From 100 nodes on, the ttl controller writes to them all, with a value that depends on the order of its work.
const MOST_NODES_WITH_TTL: usize = 95;

/// What is judged, and how.
#[derive(Clone)]
pub struct Setup {
    pub candidate: Program,
    /// How long a scenario may differ without a change.
    pub patience: Duration,
    pub plant: Plant,
}

/// Bugs, to show that the judges can fail.
#[derive(Clone, Copy)]
pub struct Plant {
    pub in_traffic: fn(&Proxy),
    pub after_kill: fn(Launch<'_>) -> Launch<'_>,
    pub in_successor: for<'a> fn(Launch<'a>, &Stage) -> Launch<'a>,
}

impl Plant {
    pub const NONE: Self = Self { in_traffic: |_| {}, after_kill: |it| it, in_successor: |it, _| it };
}

impl Setup {
    /// Stock collects pods every 20 s.
    pub fn of(candidate: Program) -> Self {
        Self { candidate, patience: Duration::from_secs(23), plant: Plant::NONE }
    }

    /// `faults` has an entry for each round in which generated scenarios take a step. Scripts bring their own.
    pub async fn run(&self, sources: Vec<Source>, faults: &[Option<Fault>]) -> Vec<Outcome> {
        let first = Stage::start(None).await;
        let second = Stage::start(Some(&first.0)).await;
        let (stock, candidate) =
            tokio::join!(Stage::furnish(first, sources.len()), Stage::furnish(second, sources.len()));
        static SCHEMAS: OnceCell<Schemas> = OnceCell::const_new();
        let mut runs =
            Vec::from_iter(sources.into_iter().enumerate().map(|(at, source)| Run::new(Slot(at), source)));
        let schemas = SCHEMAS.get_or_init(|| Schemas::fetch(&stock.server)).await;
        each(runs.iter_mut().map(|run| run.open(schemas, [&stock, &candidate]))).await;

        let proxy = candidate.cluster.proxy();
        (self.plant.in_traffic)(&proxy);
        let nodes: usize = runs.iter().map(Run::most_nodes).sum();
        let controllers = if nodes > MOST_NODES_WITH_TTL { "-ttl," } else { "" };
        // It grows with the batch, so that the load of what waits does not.
        let period = Duration::from_secs(2 + runs.len() as u64 / 200);
        let flags = vec![
            format!("--controllers={controllers}*,bootstrapsigner,tokencleaner"),
            format!("--horizontal-pod-autoscaler-sync-period={period:?}"),
            format!("--pvclaimbinder-sync-period={period:?}"),
        ];
        let launches = (
            stock.launch(&Program::Stock).flags(&flags),
            candidate.launch(&self.candidate).flags(&flags).via(&proxy),
        );
        let managers = tokio::join!(stock.run(&launches.0), candidate.run(&launches.1)).into();
        let mut batch = Batch {
            setup: self,
            stock: &stock,
            candidate: &candidate,
            proxy: &proxy,
            flags,
            period,
            managers,
            disturbed_at: Instant::now(),
        };
        Box::pin(batch.play(&mut runs, schemas, faults)).await;
        Box::pin(batch.conclude(runs)).await
    }
}

struct Batch<'a> {
    setup: &'a Setup,
    stock: &'a Stage,
    candidate: &'a Stage,
    /// In front of the candidate.
    proxy: &'a Proxy,
    flags: Vec<String>,
    /// Of the autoscaler and the volume binder.
    period: Duration,
    /// Stock, then the candidate.
    managers: [Replica; 2],
    /// When the last fault ended.
    disturbed_at: Instant,
}

type Steps = [(Slot, Step)];

impl Batch<'_> {
    async fn play(&mut self, runs: &mut [Run], schemas: &Schemas, faults: &[Option<Fault>]) {
        let mut faults = faults.iter().copied();
        quiet(&[self.stock, self.candidate], QUIET).await;
        let mut quiet_at = Instant::now();
        loop {
            self.managers.iter().for_each(|it| assert!(it.is_running(), "a manager has ended"));
            if faults.len() == 0 {
                runs.iter_mut().for_each(Run::make_up_no_more);
            }
            let (mut ready, mut is_resting, mut is_differing) = (Vec::new(), false, false);
            for run in runs.iter_mut() {
                match run.standing(self).await {
                    Standing::Ready => ready.push(run),
                    Standing::Resting => is_resting = true,
                    Standing::Differing => is_differing = true,
                    Standing::Over => {}
                }
            }
            if ready.is_empty() || is_resting && quiet_at.elapsed() < self.period - QUIET / 2 {
                match is_resting || is_differing {
                    true => tokio::time::sleep(3 * TICK).await,
                    false => return,
                }
                continue;
            }
            let fault =
                faults.next().unwrap_or_else(|| commonest(ready.iter().map(|run| run.wanted_fault())));
            let steps = each(ready.into_iter().map(|run| run.next(schemas, self.stock, fault))).await;
            let steps = Vec::from_iter(steps.into_iter().flatten());
            if !steps.is_empty() {
                self.round(&steps, fault).await;
                quiet(&[self.stock, self.candidate], QUIET).await;
                quiet_at = Instant::now();
            }
        }
    }

    async fn take_on_both(&self, steps: &Steps) {
        tokio::join!(
            take(self.stock, &self.managers[0], steps),
            take(self.candidate, &self.managers[1], steps)
        );
    }
}

/// The manager is held meanwhile, so that it does not race with the writes of one step.
async fn take(stage: &Stage, manager: &Replica, steps: &Steps) {
    manager.signal(Signal::Stop);
    each(steps.iter().map(async |(slot, step)| {
        stage.mirror.with(*slot, |it| it.begin_step());
        stage.actor(*slot).perform(&step.action, Mode::Real).await
    }))
    .await;
    manager.signal(Signal::Continue);
}

async fn each<T>(work: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(work).buffered(AT_ONCE).collect().await
}

/// Counts ticks, so that a pause of this process is not taken for rest.
async fn quiet(stages: &[&Stage], period: Duration) {
    let (mut last, mut rested) = (None, Duration::ZERO);
    while rested < period {
        tokio::time::sleep(TICK).await;
        let now = stages.iter().filter_map(|it| it.mirror.changed_at()).max();
        rested = if std::mem::replace(&mut last, now) == now { rested + TICK } else { Duration::ZERO };
    }
}

/// Steps without a fault go first, so that as many as possible share each fault.
fn commonest(faults: impl Iterator<Item = Option<Fault>>) -> Option<Fault> {
    let mut counts = BTreeMap::<_, usize>::new();
    faults.for_each(|fault| *counts.entry(fault).or_default() += 1);
    counts.into_iter().max_by_key(|(fault, count)| (fault.is_none(), *count))?.0
}

fn namespace() -> Action {
    Action::Create { object: Kind::Namespace.object("{ns}"), edits: Vec::new() }
}
