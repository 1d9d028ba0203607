//! Finds the field at which decoding failed.
//!
//! A deserializer that tracked the path, as `serde_path_to_error` does, would be slow for every object, or else
//! compile each type's decoder a second time.

use std::cell::RefCell;
use std::collections::HashMap;

use serde_json::value::RawValue;

thread_local! {
    /// The position of each entry or element that an error has come out of, the innermost first.
    #[cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "it overlooks `const` there"))]
    static TRAIL: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

#[cold]
pub(super) fn note_failure_in(position: usize) {
    TRAIL.with_borrow_mut(|trail| trail.push(position));
}

/// A type may have swallowed an earlier error.
pub(super) fn forget() {
    TRAIL.with_borrow_mut(Vec::clear);
}

/// Such as `rules[1].action`, or `.` for the whole.
pub(super) fn of_failure(mut json: &[u8]) -> String {
    let mut path = String::new();
    for position in TRAIL.take().into_iter().rev() {
        let Some((step, value)) = child(json, position) else { break };
        path += &step;
        json = value.get().as_bytes();
    }
    if path.is_empty() { ".".into() } else { path.strip_prefix('.').unwrap_or(&path).into() }
}

fn child(json: &[u8], position: usize) -> Option<(String, &RawValue)> {
    if let Ok(elements) = serde_json::from_slice::<Vec<&RawValue>>(json) {
        return Some((format!("[{position}]"), elements.get(position)?));
    }
    let mut entries = Vec::from_iter(serde_json::from_slice::<HashMap<String, &RawValue>>(json).ok()?);
    // The values are parts of `json`, so their addresses give their order in it.
    entries.sort_unstable_by_key(|(_, value)| value.get().as_ptr());
    entries.get(position).map(|(name, value)| (format!(".{name}"), *value))
}
