//! Makes a find's script short. One batch tries every single cut of every find, and the next as many as possible together.

use super::batch::{Setup, Source};
use super::outcome::Outcome;
use super::script::{Action, Script};

const PASSES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Step(usize),
    Fault(usize),
    Edit(usize, usize),
}

fn cuts(script: &Script) -> Vec<Cut> {
    let steps = script.0.iter().enumerate().rev().filter(|(_, step)| step.action != Action::Start);
    let each = steps.flat_map(|(at, step)| {
        let edits = if let Action::Create { edits, .. } = &step.action { edits.len() } else { 0 };
        [Cut::Step(at)]
            .into_iter()
            .chain(step.fault.map(|_| Cut::Fault(at)))
            .chain((0..edits).map(move |edit| Cut::Edit(at, edit)))
    });
    each.collect()
}

fn without(script: &Script, cuts: &[Cut]) -> Script {
    let kept = script.0.iter().cloned().enumerate().filter(|(at, _)| !cuts.contains(&Cut::Step(*at)));
    Script(Vec::from_iter(kept.map(|(at, mut step)| {
        step.fault.take_if(|_| cuts.contains(&Cut::Fault(at)));
        if let Action::Create { edits, .. } = &mut step.action {
            let mut indexes = 0..;
            edits.retain(|_| !cuts.contains(&Cut::Edit(at, indexes.next().unwrap())));
        }
        step
    })))
}

/// For each find and each of its sets of cuts, the outcome if it still has a symptom of the find.
async fn attempt(setup: &Setup, finds: &[&mut Outcome], sets: &[Vec<Vec<Cut>>]) -> Vec<Vec<Option<Outcome>>> {
    let scripts =
        finds.iter().zip(sets).flat_map(|(find, sets)| sets.iter().map(|cuts| without(&find.script, cuts)));
    let sources = Vec::from_iter(scripts.map(Source::from));
    let mut outcomes =
        if sources.is_empty() { Vec::new() } else { setup.run(sources, &[]).await }.into_iter();
    let of_find = |(find, sets): (&&mut Outcome, &Vec<_>)| {
        let check = |mut outcome: Outcome| {
            outcome.keep(&find.symptoms());
            Some(outcome).filter(|it| !it.differences.is_empty())
        };
        outcomes.by_ref().take(sets.len()).map(check).collect()
    };
    finds.iter().zip(sets).map(of_find).collect()
}

pub async fn shrink(setup: &Setup, mut finds: Vec<&mut Outcome>) {
    for _ in 0..PASSES {
        let singles = Vec::from_iter(
            finds.iter().map(|it| Vec::from_iter(cuts(&it.script).into_iter().map(|cut| vec![cut]))),
        );
        let harmless =
            attempt(setup, &finds, &singles).await.into_iter().zip(singles).map(|(outcomes, singles)| {
                let cuts = Vec::from_iter(
                    singles.concat().into_iter().zip(outcomes).filter_map(|(cut, it)| it.map(|_| cut)),
                );
                Vec::from_iter((1..=cuts.len()).rev().map(|count| cuts[..count].to_vec()))
            });
        let longest_first = Vec::from_iter(harmless);
        let outcomes = attempt(setup, &finds, &longest_first).await;
        // A find that bore all its harmless cuts at once has none left.
        let unfinished = finds.into_iter().zip(outcomes).filter_map(|(find, outcomes)| {
            let (at, shorter) = outcomes.into_iter().enumerate().find_map(|(at, it)| Some((at, it?)))?;
            *find = shorter;
            (at > 0).then_some(find)
        });
        finds = unfinished.collect();
    }
}
