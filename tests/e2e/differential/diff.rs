//! Says briefly how two worlds differ.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use super::World;

const VALUE_WIDTH: usize = 240;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// `Kind/name`.
    pub key: String,
    /// Empty if it is the number of objects that differs.
    pub path: String,
    pub stock: String,
    pub candidate: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, path, stock, candidate } = self;
        let space = if path.is_empty() { "" } else { " " };
        write!(f, "{key}{space}{path}: stock has {stock}, the candidate {candidate}")
    }
}

/// One line for each difference.
pub fn differences(stock: &World, candidate: &World) -> Vec<String> {
    compared(stock, candidate).iter().map(Difference::to_string).collect()
}

/// A set, since twenty pods with one fault are one finding.
pub fn compared(stock: &World, candidate: &World) -> BTreeSet<Difference> {
    let mut found = BTreeSet::new();
    for key in stock.0.keys().chain(candidate.0.keys()).collect::<BTreeSet<_>>() {
        let mut note = |path, stock, candidate| {
            found.insert(Difference { key: key.clone(), path, stock, candidate });
        };
        let [ours, theirs] = [stock, candidate].map(|world| world.0.get(key).map_or(&[][..], Vec::as_slice));
        if ours.len() == theirs.len() {
            ours.iter().zip(theirs).for_each(|(a, b)| compare(String::new(), Some(a), Some(b), &mut note));
        } else {
            note(String::new(), ours.len().to_string(), theirs.len().to_string());
        }
    }
    found
}

fn compare(
    path: String,
    stock: Option<&Value>,
    candidate: Option<&Value>,
    note: &mut impl FnMut(String, String, String),
) {
    match (stock, candidate) {
        _ if stock == candidate => {}
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                compare(format!("{path}.{key}"), a.get(key), b.get(key), note);
            }
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            for index in 0..a.len().max(b.len()) {
                compare(format!("{path}[{index}]"), a.get(index), b.get(index), note);
            }
        }
        _ => note(path, show(stock), show(candidate)),
    }
}

fn show(value: Option<&Value>) -> String {
    value.map_or("nothing".into(), |value| value.to_string().chars().take(VALUE_WIDTH).collect())
}
