//! Makes up a scenario from a seed, step by step. A step is kept only if the API server's dry run accepts it.

mod metadata;
mod schema;
mod themes;
mod words;

use std::collections::VecDeque;

use fastrand::Rng;
use serde_json::Value;

use super::kind::Kind;
use super::script::{Action, Deletion, Edit, Fault, Part, Step, Target, Which};
use super::stage::{Actor, Mode};
use crate::differential::text;
pub use schema::Schemas;
pub use themes::THEME_COUNT;
use themes::Theme;

/// The most steps after the start.
pub const STEPS: usize = 7;
/// How many proposals are made for one change before it is given up.
const TRIES: usize = 5;

/// Kubelets, drivers and the scheduler write the status of these. Others have one only from a backup, before the start.
const REPORTED: &[Kind] =
    &[Kind::Pod, Kind::Node, Kind::VolumeAttachment, Kind::ResourceClaim, Kind::Service];

pub trait Pick {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T;
    fn chance(&mut self, percent: usize) -> bool;
}

impl Pick for Rng {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.usize(..100) < percent
    }
}

pub struct Author {
    rng: Rng,
    /// None stands for a step that is made up when its turn comes.
    plan: VecDeque<Option<Action>>,
    moves: Vec<Action>,
    /// What the scenario has created.
    named: Vec<(Kind, String)>,
    has_started: bool,
}

impl Author {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let Theme { mut opening, moves } = themes::theme(seed, &mut rng);
        let start =
            opening.iter().position(|it| *it == Action::Start).inspect(|at| drop(opening.remove(*at)));
        let late = opening.split_off(start.unwrap_or(opening.len().saturating_sub(rng.pick(&[0, 0, 1, 2]))));
        let before = opening.into_iter().map(Some).chain(vec![None; rng.pick(&[0, 0, 1, 2])]);
        let after = late.into_iter().map(Some).chain(std::iter::repeat(None)).take(rng.usize(3..=STEPS));
        let plan = before.chain([Some(Action::Start)]).chain(after).collect();
        Self { rng, plan, moves, named: Vec::new(), has_started: false }
    }

    pub fn is_done(&self) -> bool {
        self.plan.is_empty()
    }

    /// The next step, for the cluster as `actor` now finds it, in a round that has `fault`.
    pub async fn next(&mut self, schemas: &Schemas, actor: &Actor<'_>, fault: Option<Fault>) -> Option<Step> {
        let allowance = self.rng.pick(&[0, 1, 1, 2, 2, 3, 4, 6]);
        let fault = fault.map(|it| if let Fault::Killed(_) = it { Fault::Killed(allowance) } else { it });
        if let Some(action) = attacher(actor).filter(|_| self.has_started) {
            return Some(Step { action, fault });
        }
        loop {
            let planned = self.plan.pop_front()?;
            self.has_started |= planned == Some(Action::Start);
            let action = match planned {
                Some(action) => Some(self.varied(action, schemas, actor).await),
                None => self.invent(schemas, actor).await,
            };
            if let Some(action) = action {
                return Some(Step { action, fault });
            }
        }
    }

    async fn varied(&mut self, action: Action, schemas: &Schemas, actor: &Actor<'_>) -> Action {
        let Action::Create { object, mut edits } = action else { return action };
        let (mut edited, wanted) = (object.clone(), self.rng.pick(&[0, 1, 1, 2, 3]));
        for _ in 0..TRIES {
            if edits.len() >= wanted {
                break;
            }
            let edit = self.edit(schemas, &edited, Part::Object);
            // If its owner were absent, the garbage collector would race with the object's own controller.
            if edit.0.starts_with("/metadata/ownerReferences") {
                continue;
            }
            let proposal = Action::Create { object: edited.clone(), edits: vec![edit.clone()] };
            if actor.perform(&proposal, Mode::DryRun).await {
                edit.apply(&mut edited);
                edits.push(edit);
            }
        }
        self.named.push((Kind::of(&object), text(&object["metadata"]["name"]).into()));
        Action::Create { object, edits }
    }

    fn edit(&mut self, schemas: &Schemas, object: &Value, part: Part) -> Edit {
        let share = if Kind::of(object) == Kind::Secret { 20 } else { 72 };
        let from_schema = part == Part::Status || self.rng.chance(share);
        let edit = from_schema.then(|| schemas.edit(&mut self.rng, object, part)).flatten();
        edit.unwrap_or_else(|| metadata::of_object(&mut self.rng, object, &self.named))
    }

    async fn invent(&mut self, schemas: &Schemas, actor: &Actor<'_>) -> Option<Action> {
        let roll = self.rng.u8(..100);
        for attempt in 0..TRIES {
            let action = match roll {
                0..50 if attempt < 3 && !self.moves.is_empty() => self.rng.pick(&self.moves),
                50..62 => {
                    use Deletion::{Background, Forced, Foreground, Orphan};
                    let how = self.rng.pick(&[Background, Background, Foreground, Orphan, Forced]);
                    Action::Delete { target: self.target(actor)?.0, how }
                }
                _ => {
                    let (target, object) = self.target(actor)?;
                    let may_report =
                        object.get("status").is_some() && (REPORTED.contains(&target.0) || !self.has_started);
                    let part = if may_report && self.rng.chance(40) { Part::Status } else { Part::Object };
                    let edit = self.edit(schemas, &object, part);
                    let is_early_owner = !self.has_started && edit.0.starts_with("/metadata/ownerReferences");
                    // The server would accept it, but nobody reports a status without these.
                    let is_blank =
                        edit.1.is_null() && (edit.0.ends_with("/phase") || edit.0.ends_with("/status"));
                    // Its own controller would race with the Deployment's, which puts the number back.
                    let is_contested = target.0 == Kind::ReplicaSet
                        && edit.0 == "/spec/replicas"
                        && object["metadata"]["ownerReferences"].is_array();
                    if is_early_owner || is_blank || is_contested {
                        continue;
                    }
                    Action::Update { target, part, edits: vec![edit] }
                }
            };
            if actor.perform(&action, Mode::DryRun).await {
                return Some(self.varied(action, schemas, actor).await);
            }
        }
        None
    }

    /// Mostly an object that the scenario made, else one that a controller made.
    fn target(&mut self, actor: &Actor<'_>) -> Option<(Target, Value)> {
        let named =
            self.rng.choice(&self.named).map(|(kind, name)| Target(*kind, Which::Named(name.clone())));
        let mut kinds = actor.kinds();
        // Every scenario has these, and the themes that are about them name them.
        kinds.retain(|kind| ![Kind::Namespace, Kind::ConfigMap, Kind::ServiceAccount].contains(kind));
        let any = self.rng.choice(kinds).map(|kind| Target(kind, Which::Nth(self.rng.usize(..4))));
        let order = if self.rng.chance(70) { [named, any] } else { [any, named] };
        order.into_iter().flatten().find_map(|target| actor.find(&target).map(|object| (target, object)))
    }
}

/// A driver answers before anything else happens, since stock does nothing with the volume for two minutes otherwise.
fn attacher(actor: &Actor<'_>) -> Option<Action> {
    let target = Target(Kind::VolumeAttachment, Which::Nth(0));
    let is_waiting = actor.find(&target)?["status"]["attached"] == false;
    is_waiting.then(|| Action::Update {
        target,
        part: Part::Status,
        edits: vec![Edit::new("/status/attached", true)],
    })
}
