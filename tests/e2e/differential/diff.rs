//! Says briefly how two worlds differ.

use std::collections::BTreeSet;

use serde_json::Value;

use super::World;

const VALUE_WIDTH: usize = 240;

/// One line for each difference.
pub fn differences(stock: &World, candidate: &World) -> Vec<String> {
    let mut lines = Vec::new();
    for key in stock.0.keys().chain(candidate.0.keys()).collect::<BTreeSet<_>>() {
        let [ours, theirs] = [stock, candidate].map(|world| world.0.get(key).map_or(&[][..], Vec::as_slice));
        if ours.len() != theirs.len() {
            lines.push(format!("{key}: stock has {}, the candidate {}", ours.len(), theirs.len()));
            continue;
        }
        let mut found = Vec::new();
        ours.iter().zip(theirs).for_each(|(a, b)| compare(format!("{key} "), Some(a), Some(b), &mut found));
        // Twenty pods with one fault are one finding.
        lines.extend(found.into_iter().collect::<BTreeSet<_>>());
    }
    lines
}

fn compare(path: String, stock: Option<&Value>, candidate: Option<&Value>, found: &mut Vec<String>) {
    match (stock, candidate) {
        _ if stock == candidate => {}
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            for key in a.keys().chain(b.keys()).collect::<BTreeSet<_>>() {
                compare(format!("{path}.{key}"), a.get(key), b.get(key), found);
            }
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            for index in 0..a.len().max(b.len()) {
                compare(format!("{path}[{index}]"), a.get(index), b.get(index), found);
            }
        }
        _ => found.push(format!("{path}: stock has {}, the candidate {}", show(stock), show(candidate))),
    }
}

fn show(value: Option<&Value>) -> String {
    value.map_or("nothing".into(), |value| value.to_string().chars().take(VALUE_WIDTH).collect())
}
