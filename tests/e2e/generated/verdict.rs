//! Tells a fault from chance. A difference counts only if it comes again in every copy of its scenario, and in no copy
//! when stock stands in for the candidate and suffers the same faults.

use std::collections::BTreeSet;

use super::batch::{Setup, Source};
use super::outcome::{Outcome, Symptom};
use super::stage::Program;

const COPIES: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Find,
    Unrepeatable,
    StockVaries,
}

/// A find is left with the differences that count.
pub async fn judge(setup: &Setup, suspects: &mut [&mut Outcome]) -> Vec<Verdict> {
    let again = copies(setup, suspects.iter().map(|it| &**it)).await;
    let mut repeated = Vec::from_iter(
        suspects
            .iter()
            .zip(again)
            .map(|(suspect, copies)| copies.iter().fold(suspect.symptoms(), |common, copy| &common & copy)),
    );
    let mut verdicts = vec![Verdict::Unrepeatable; suspects.len()];
    let open = Vec::from_iter((0..suspects.len()).filter(|at| !repeated[*at].is_empty()));
    let control = Setup { patience: setup.patience, ..Setup::of(Program::Stock) };
    let under_stock = copies(&control, open.iter().map(|at| &*suspects[*at])).await;
    for (at, copies) in open.into_iter().zip(under_stock) {
        repeated[at].retain(|symptom| !copies.iter().any(|copy| copy.contains(symptom)));
        verdicts[at] = if repeated[at].is_empty() { Verdict::StockVaries } else { Verdict::Find };
        if verdicts[at] == Verdict::Find {
            suspects[at].keep(&repeated[at]);
        }
    }
    verdicts
}

async fn copies(setup: &Setup, suspects: impl Iterator<Item = &Outcome>) -> Vec<Vec<BTreeSet<Symptom>>> {
    let sources =
        Vec::from_iter(suspects.flat_map(|it| [(); COPIES].map(|()| Source::from(it.script.clone()))));
    if sources.is_empty() {
        return Vec::new();
    }
    setup
        .run(sources, &[])
        .await
        .chunks(COPIES)
        .map(|copies| copies.iter().map(Outcome::symptoms).collect())
        .collect()
}
