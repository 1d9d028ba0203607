//! What became of one scenario in one batch.

use std::collections::BTreeSet;
use std::fmt;

use super::script::Script;
use crate::differential::Difference;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Judge {
    /// After each step, with or without a fault or a kill, the settled state equals that of an undisturbed stock.
    State,
    /// What stock has settled gets no write from a successor.
    Takeover,
}

/// What two differences share if they have one cause: the kind and the field, but no name or index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Symptom {
    pub judge: Judge,
    pub field: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Every step was compared.
    Completed,
    Differed,
    /// It differed only until stock was restarted, and so looked at everything again.
    StockWasLate,
    /// Stock itself never came to rest.
    Restless,
    /// By this row of the allowed differences.
    Excused(&'static str),
}

#[derive(Clone)]
pub struct Outcome {
    /// The steps that were taken.
    pub script: Script,
    pub ending: Ending,
    /// Whether stock's server refused one of them, or it had no target.
    pub has_void_step: bool,
    pub differences: Vec<(Judge, Difference)>,
}

impl Symptom {
    fn of((judge, difference): &(Judge, Difference)) -> Self {
        let kind = difference.key.split('/').next().unwrap();
        Self {
            judge: *judge,
            field: format!("{kind} {}", difference.path.replace(|c: char| c.is_ascii_digit(), "")),
        }
    }
}

impl Outcome {
    pub fn symptoms(&self) -> BTreeSet<Symptom> {
        self.differences.iter().map(Symptom::of).collect()
    }

    pub fn keep(&mut self, symptoms: &BTreeSet<Symptom>) {
        self.differences.retain(|it| symptoms.contains(&Symptom::of(it)));
    }
}

/// A script, with its differences as comments.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (judge, difference) in self.differences.iter().take(12) {
            writeln!(f, "# {judge:?}: {difference}")?;
        }
        self.script.fmt(f)
    }
}
