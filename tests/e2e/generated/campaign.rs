//! Runs scenarios, judges what differs, and counts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;

use fastrand::Rng;

use super::author::{Pick, STEPS};
use super::batch::{Setup, Source};
use super::kind::Kind;
use super::outcome::{Ending, Outcome};
use super::script::{Action, Fault};
use super::shrink::shrink;
use super::verdict::{Verdict, judge};

/// Seeds that share their clusters and their faults.
const BATCH: u64 = 1000;

#[derive(Default)]
pub struct Campaign {
    endings: BTreeMap<Ending, usize>,
    verdicts: BTreeMap<Verdict, usize>,
    steps: usize,
    faults: BTreeMap<Fault, usize>,
    /// That a step has changed, without indexes.
    fields: BTreeSet<(Kind, String)>,
    /// With their names.
    pub suspects: Vec<(String, Outcome)>,
    pub finds: Vec<(String, Outcome)>,
    pub dismissed: Vec<(String, Verdict, Outcome)>,
    /// The names of those that were not played to their end, with every step taking effect.
    pub incomplete: Vec<String>,
}

/// A kill, and other faults. Two batches in a row have every fault.
pub fn schedule(batch: u64) -> [Option<Fault>; STEPS] {
    let mut rng = Rng::with_seed(batch).fork();
    let lagging = Fault::Lagging(rng.pick(&[
        Kind::Pod,
        Kind::Pod,
        Kind::ReplicaSet,
        Kind::Job,
        Kind::Node,
        Kind::PersistentVolumeClaim,
        Kind::PersistentVolume,
        Kind::EndpointSlice,
        Kind::ServiceAccount,
    ]));
    let others = match batch % 2 {
        0 => [Fault::Cut, Fault::Expired, Fault::Restarted, lagging],
        _ => [Fault::Frozen, Fault::Refused, Fault::Restored, lagging],
    };
    let mut faults = [Some(Fault::Killed(0)), None, None, None, None, None, None];
    faults[2..6].copy_from_slice(&others.map(Some));
    rng.shuffle(&mut faults[..6]);
    faults
}

impl Campaign {
    pub async fn run_seeds(&mut self, setup: &Setup, seeds: Range<u64>) {
        for batch in seeds.start / BATCH..seeds.end.div_ceil(BATCH) {
            let seeds = seeds.start.max(batch * BATCH)..seeds.end.min((batch + 1) * BATCH);
            let start = std::time::Instant::now();
            self.run(
                setup,
                seeds.clone().map(|it| (format!("seed {it}"), it.into())).collect(),
                &schedule(batch),
            )
            .await;
            eprintln!(
                "seeds {seeds:?} took {:.0?}; suspects so far: {}",
                start.elapsed(),
                self.suspects.len()
            );
        }
    }

    pub async fn run(&mut self, setup: &Setup, sources: Vec<(String, Source)>, faults: &[Option<Fault>]) {
        let (names, sources): (Vec<_>, _) = sources.into_iter().unzip();
        for (name, outcome) in names.into_iter().zip(setup.run(sources, faults).await) {
            self.count(&outcome);
            if outcome.has_void_step || matches!(outcome.ending, Ending::Restless | Ending::Excused(_)) {
                self.incomplete.push(name.clone());
            }
            if !outcome.differences.is_empty() {
                self.suspects.push((name, outcome));
            }
        }
    }

    fn count(&mut self, outcome: &Outcome) {
        *self.endings.entry(outcome.ending).or_default() += 1;
        for step in &outcome.script.0 {
            let kind = match &step.action {
                Action::Start => continue,
                Action::Create { object, .. } => Kind::of(object),
                Action::Update { target, .. } | Action::Delete { target, .. } => target.0,
                Action::Kubelet { .. } => Kind::Pod,
            };
            self.steps += 1;
            step.fault.iter().for_each(|fault| *self.faults.entry(fault.class()).or_default() += 1);
            self.fields.extend(
                step.action.edits().iter().map(|it| (kind, it.0.replace(|c: char| c.is_ascii_digit(), ""))),
            );
        }
    }

    pub async fn judge(&mut self, setup: &Setup) {
        let mut suspects = std::mem::take(&mut self.suspects);
        let mut verdicts = Vec::new();
        for some in suspects.chunks_mut(BATCH as usize / 4) {
            verdicts.extend(judge(setup, &mut Vec::from_iter(some.iter_mut().map(|it| &mut it.1))).await);
        }
        for ((name, outcome), verdict) in suspects.into_iter().zip(verdicts) {
            *self.verdicts.entry(verdict).or_default() += 1;
            match verdict {
                Verdict::Find => self.finds.push((name, outcome)),
                _ => self.dismissed.push((name, verdict, outcome)),
            }
        }
    }

    /// Keeps the shortest find of each set of symptoms, and shrinks it.
    pub async fn shrink(&mut self, setup: &Setup) {
        self.finds.sort_by_cached_key(|(_, it)| (it.symptoms(), it.script.0.len()));
        self.finds.dedup_by_key(|(_, it)| it.symptoms());
        for some in self.finds.chunks_mut(BATCH as usize / 20) {
            shrink(setup, some.iter_mut().map(|it| &mut it.1).collect()).await;
        }
    }

    pub fn assert_clean(&self) {
        let finds =
            String::from_iter(self.finds.iter().map(|(name, outcome)| format!("\n# {name}\n{outcome}")));
        assert!(
            finds.is_empty(),
            "Save each of these in tests/e2e/generated/scripts to make it a test.\n{finds}"
        );
    }
}

impl fmt::Display for Campaign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scenarios: usize = self.endings.values().sum();
        writeln!(
            f,
            "{scenarios} scenarios, {} steps, {} different fields changed",
            self.steps,
            self.fields.len()
        )?;
        writeln!(f, "steps under a fault: {:?}", self.faults)?;
        writeln!(f, "endings: {:?}", self.endings)?;
        write!(f, "verdicts on those that differed: {:?}", self.verdicts)
    }
}
