//! The next events to be written, in order. Repeats of one Event are merged, which stores the same with fewer writes.

use std::collections::VecDeque;

use super::Occurrence;
use super::history::Series;

const SIZE: usize = 64;

pub(super) struct Entry {
    /// The latest of those that were merged.
    pub(super) occurrence: Occurrence,
    pub(super) series: Series,
    /// Whether no part of the series has been written.
    pub(super) is_new: bool,
}

#[derive(Default)]
pub(super) struct Batch(VecDeque<Entry>);

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.len() >= SIZE
    }

    pub(super) fn push(&mut self, occurrence: Occurrence, series: Series) {
        match self.0.iter_mut().find(|earlier| earlier.series.id == series.id && series.count > 1) {
            Some(earlier) => (earlier.occurrence, earlier.series) = (occurrence, series),
            None => self.0.push_back(Entry { occurrence, series, is_new: series.count == 1 }),
        }
    }

    pub(super) fn pop(&mut self) -> Option<Entry> {
        let entry = self.0.pop_front();
        if entry.is_none() {
            self.0.shrink_to_fit();
        }
        entry
    }
}
