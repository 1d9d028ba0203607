//! A set of completion indexes, in the API's form `1,3-5,7`.

use std::fmt;

/// Inclusive ranges, in order, with a gap between each two. A Job may have billions of indexes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Indexes(Vec<(u32, u32)>);

impl Indexes {
    /// Keeps those below `end`, since a Job can shrink. What is malformed is skipped.
    pub(super) fn parse(text: &str, end: u32) -> Self {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some((first.parse().ok()?, last.parse::<u32>().ok()?.min(end.checked_sub(1)?)))
        };
        Self::merged(text.split(',').filter_map(range).filter(|(first, last)| first <= last).collect())
    }

    pub(super) fn with(&self, more: impl IntoIterator<Item = u32>) -> Self {
        Self::merged(self.0.iter().copied().chain(more.into_iter().map(|index| (index, index))).collect())
    }

    pub(super) fn union(&self, other: &Self) -> Self {
        Self::merged([&self.0[..], &other.0].concat())
    }

    fn merged(mut ranges: Vec<(u32, u32)>) -> Self {
        ranges.sort_unstable();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        Self(ranges)
    }

    pub(super) fn count(&self) -> i64 {
        self.0.iter().map(|(first, last)| i64::from(last - first) + 1).sum()
    }

    pub(super) fn count_shared(&self, other: &Self) -> i64 {
        self.count() + other.count() - self.union(other).count()
    }

    pub(super) fn contains(&self, index: u32) -> bool {
        self.0
            .get(self.0.partition_point(|(_, last)| *last < index))
            .is_some_and(|(first, _)| *first <= index)
    }

    /// The indexes below `end` that are not in the set, lowest first.
    pub(super) fn gaps(&self, end: u32) -> impl Iterator<Item = u32> {
        let starts = [0].into_iter().chain(self.0.iter().map(|(_, last)| last.saturating_add(1)));
        let ends = self.0.iter().map(|(first, _)| *first).chain([end]);
        starts.zip(ends).flat_map(move |(from, to)| from..to.min(end))
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = |(first, last): &(u32, u32)| match last - first {
            0 => first.to_string(),
            1 => format!("{first},{last}"),
            _ => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(range).collect::<Vec<_>>().join(","))
    }
}
