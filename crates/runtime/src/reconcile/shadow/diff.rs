//! The difference between two objects, short enough for a log line and safe to put in one.

use std::collections::BTreeSet;

use serde_json::Value;

const LINES: usize = 8;
const LONGEST_VALUE: usize = 80;

/// What the server keeps for itself, or leaves out of a list's items.
const IGNORED: [&str; 5] =
    ["kind", "apiVersion", "metadata.managedFields", "metadata.resourceVersion", "metadata.uid"];
/// Fields beneath which there may be a secret or an environment value.
const HIDDEN: [&str; 9] = [
    "data",
    "stringData",
    "env",
    "binaryData",
    "template",
    "containers",
    "initContainers",
    "certificate",
    "kubectl.kubernetes.io/last-applied-configuration",
];

/// One line for each value that differs. Times all look alike, since ours are never the leader's.
pub(super) fn changes(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", (old, new), false, &mut lines);
    lines
}

/// A JSON patch names its fields in its values, where [`changes`] does not look for them.
pub(super) fn hide_patched_secrets(patch: &mut Value) {
    let is_open = |path: &str| path.split('/').all(|field| !HIDDEN.contains(&&*field.replace("~1", "/")));
    for step in patch.as_array_mut().into_iter().flatten() {
        if !step["path"].as_str().is_some_and(is_open)
            && let Some(value) = step.get_mut("value")
        {
            *value = "<hidden>".into();
        }
    }
}

pub(super) fn shorten(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > LINES {
        let more = lines.split_off(LINES - 1).len();
        lines.push(format!("and {more} more"));
    }
    lines
}

fn compare(path: &str, (old, new): (&Value, &Value), is_hidden: bool, lines: &mut Vec<String>) {
    if old == new || IGNORED.contains(&path) {
        return;
    }
    let either = [old, new];
    if either.iter().any(|value| value.is_object()) {
        let names: BTreeSet<_> =
            either.iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys()).collect();
        for name in names {
            let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
            let is_hidden = is_hidden || HIDDEN.contains(&name.as_str());
            // In a patch, a null is a removal.
            if old.is_null() && new.get(name) == Some(&Value::Null) && path.starts_with("metadata.") {
                lines.push(format!("{path}: none"));
            }
            compare(&path, (&old[name], &new[name]), is_hidden, lines);
        }
    } else if let Some(length) = either.iter().filter_map(|value| value.as_array()).map(Vec::len).max() {
        // Conditions are a map in the form of a list.
        let kinds =
            either.iter().filter_map(|value| value.as_array()).flatten().map(|it| it["type"].as_str());
        match kinds.collect::<Option<BTreeSet<_>>>().filter(|_| path.ends_with("conditions")) {
            Some(kinds) => kinds.into_iter().for_each(|kind| {
                let [old, new] = either.map(|list| {
                    list.as_array()
                        .and_then(|list| list.iter().find(|it| it["type"] == kind))
                        .unwrap_or(&Value::Null)
                });
                compare(&format!("{path}[{kind}]"), (old, new), is_hidden, lines);
            }),
            None => (0..length)
                .for_each(|at| compare(&format!("{path}[{at}]"), (&old[at], &new[at]), is_hidden, lines)),
        }
    } else if !(is_zero(old) && is_zero(new)) {
        let [old, new] = either.map(|value| (!value.is_null()).then(|| show(value, is_hidden)));
        let new = new.unwrap_or_else(|| "none".into());
        lines.push(old.map_or_else(|| format!("{path}: {new}"), |old| format!("{path}: {old} -> {new}")));
    }
}

/// The server leaves these out.
fn is_zero(value: &Value) -> bool {
    value.is_null() || *value == 0 || *value == false || *value == ""
}

fn show(value: &Value, is_hidden: bool) -> String {
    match value {
        _ if is_hidden => "<hidden>".into(),
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => "<time>".into(),
        Value::String(text) if text.len() > LONGEST_VALUE => {
            format!("{:?}...", &text[..text.floor_char_boundary(LONGEST_VALUE)])
        }
        other => other.to_string(),
    }
}

#[test]
fn no_form_of_patch_shows_a_secret() {
    use serde_json::json;
    let step = |path| json!([{"op": "add", "path": path, "value": "hunter2"}]);
    let shows = |mut patch| {
        hide_patched_secrets(&mut patch);
        changes(&Value::Null, &patch).concat().contains("hunter2")
    };
    let patches = [step("/data/key"), json!({"stringData": {"key": "hunter2"}}), step("/spec/name")];
    assert_eq!(patches.map(shows), [false, false, true]);
}
