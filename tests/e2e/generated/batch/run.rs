//! One scenario's progress through a batch.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use super::{Batch, QUIET, namespace};
use crate::differential::{Difference, compared};
use crate::generated::allowed;
use crate::generated::author::{Author, Schemas};
use crate::generated::kind::Kind;
use crate::generated::outcome::Ending;
use crate::generated::script::{Action, Fault, Script, Step};
use crate::generated::stage::{Mode, Slot, Stage};

/// Their controllers look at them only now and then.
const PERIODIC: [Kind; 2] = [Kind::HorizontalPodAutoscaler, Kind::PersistentVolumeClaim];

pub enum Source {
    Seed(Box<Author>),
    Script(VecDeque<Step>),
}

impl From<u64> for Source {
    fn from(seed: u64) -> Self {
        Self::Seed(Box::new(Author::new(seed)))
    }
}

impl From<Script> for Source {
    fn from(script: Script) -> Self {
        Self::Script(script.0.into())
    }
}

pub enum Standing {
    Ready,
    /// It agrees, but a controller may be about to look at it.
    Resting,
    Differing,
    /// Unless something changes.
    Over,
}

pub struct Run {
    pub slot: Slot,
    source: Source,
    pub taken: Script,
    /// Set if it was cut short.
    pub ending: Option<Ending>,
    pub differences: BTreeSet<Difference>,
    /// The last change that `differences` takes in.
    compared: Option<Instant>,
}

impl Run {
    pub fn new(slot: Slot, source: Source) -> Self {
        Self {
            slot,
            source,
            taken: Script::default(),
            ending: None,
            differences: BTreeSet::new(),
            compared: None,
        }
    }

    /// Takes the steps before the start.
    pub async fn open(&mut self, schemas: &Schemas, stages: [&Stage; 2]) {
        let mut action = namespace();
        while action != Action::Start {
            let [stock, candidate] = stages.map(|it| it.actor(self.slot));
            tokio::join!(stock.perform(&action, Mode::Real), candidate.perform(&action, Mode::Real));
            if !matches!(action, Action::Create { .. }) {
                tokio::join!(stock.catch_up(), candidate.catch_up());
            }
            action = self.next(schemas, stages[0], None).await.expect("a script has a start").1.action;
        }
    }

    /// Steps that one scenario takes after the rest have ended would cost a round each.
    pub fn make_up_no_more(&mut self) {
        if let Source::Seed(_) = self.source {
            self.source = Source::Script(VecDeque::new());
        }
    }

    pub fn most_nodes(&self) -> usize {
        let creates_node = |step: &&Step| matches!(&step.action, Action::Create { object, .. } if Kind::of(object) == Kind::Node);
        2 * self.taken.0.iter().filter(creates_node).count()
    }

    pub fn wanted_fault(&self) -> Option<Fault> {
        match &self.source {
            Source::Seed(_) => None,
            Source::Script(steps) => steps.front()?.fault.map(Fault::class),
        }
    }

    /// Its step in a round that has `fault`.
    pub async fn next(
        &mut self,
        schemas: &Schemas,
        stock: &Stage,
        fault: Option<Fault>,
    ) -> Option<(Slot, Step)> {
        let is_its_round = self.wanted_fault() == fault;
        let step = match &mut self.source {
            Source::Seed(author) => author.next(schemas, &stock.actor(self.slot), fault).await?,
            Source::Script(steps) => steps.pop_front_if(|_| is_its_round)?,
        };
        self.taken.0.push(step.clone());
        Some((self.slot, step))
    }

    pub(super) async fn standing(&mut self, batch: &Batch<'_>) -> Standing {
        let (stages, patience) = ([batch.stock, batch.candidate], batch.setup.patience);
        if self.ending.is_some() {
            return Standing::Over;
        }
        let changed_at =
            stages.map(|stage| stage.mirror.with(self.slot, |it| it.changed_at)).into_iter().max().unwrap();
        if self.compared.replace(changed_at) != Some(changed_at) {
            self.differences = self.compare(stages);
            self.ending = self.cut_short(stages).await;
        }
        let is_done = match &self.source {
            Source::Seed(author) => author.is_done(),
            Source::Script(steps) => steps.is_empty(),
        };
        let is_periodic = stages[0].mirror.with(self.slot, |it| it.raw().any(|it| PERIODIC.contains(&it.0)));
        match self.differences.is_empty() {
            _ if self.ending.is_some() => Standing::Over,
            false if changed_at.max(batch.disturbed_at).elapsed() >= patience => Standing::Over,
            false => Standing::Differing,
            true if changed_at.elapsed() < if is_periodic { batch.period + QUIET / 2 } else { QUIET } => {
                Standing::Resting
            }
            true if is_done => Standing::Over,
            true => Standing::Ready,
        }
    }

    pub fn compare(&self, stages: [&Stage; 2]) -> BTreeSet<Difference> {
        let views = || stages.map(|stage| stage.mirror.with(self.slot, |it| it.view()));
        if matches!(views(), [stock, candidate] if stock == candidate) {
            return BTreeSet::new();
        }
        stages.iter().for_each(|stage| stage.mirror.with(self.slot, |it| it.forget_normalized()));
        let [stock, candidate] = views();
        compared(&stock.world(), &candidate.world())
    }

    async fn cut_short(&mut self, stages: [&Stage; 2]) -> Option<Ending> {
        let [stock_loops, candidate_loops] =
            stages.map(|stage| stage.mirror.with(self.slot, |it| it.is_restless()));
        if stock_loops || candidate_loops {
            // A loop would take the processor from the rest of the batch.
            for stage in stages {
                stage.actor(self.slot).clear().await;
            }
            let [key, stock, candidate] = ["the scenario", "come to rest", "not"].map(String::from);
            self.differences = [Difference { key, path: String::new(), stock, candidate }].into();
            return Some(if stock_loops { Ending::Restless } else { Ending::Differed });
        }
        let excuse =
            |stage: &&Stage| stage.mirror.with(self.slot, |it| allowed::excuse(&Vec::from_iter(it.raw())));
        let row = stages.iter().find_map(excuse)?;
        self.differences.clear();
        Some(Ending::Excused(row))
    }
}
