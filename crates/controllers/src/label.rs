//! Bounds the series of a counter whose label is a user's to choose.

use std::collections::HashSet;

use parking_lot::Mutex;

const MOST: usize = 100;
const OTHER: &str = "other";

/// The values that one label has had.
#[derive(Default)]
pub(super) struct BoundedLabel(Mutex<HashSet<Box<str>>>);

impl BoundedLabel {
    /// `value`, unless too many others have come before it.
    pub(super) fn admit<'a>(&self, value: &'a str) -> &'a str {
        let mut known = self.0.lock();
        if known.contains(value) || (known.len() < MOST && known.insert(value.into())) {
            value
        } else {
            OTHER
        }
    }
}

#[test]
fn late_values_share_one_series_and_early_ones_keep_theirs() {
    let (label, values) = (BoundedLabel::default(), Vec::from_iter((0..10 * MOST).map(|it| it.to_string())));
    assert_eq!(HashSet::<&str>::from_iter(values.iter().map(|it| label.admit(it))).len(), MOST + 1);
    assert_eq!(["0", "999"].map(|it| label.admit(it)), ["0", OTHER]);
}
