//! How far to follow the metrics now, given what they asked for lately and what was done about it.

use std::collections::VecDeque;
use std::time::Duration;

use regent_base::lifecycle::Moment;

use super::view::{Rules, SelectPolicy, Spec, Unit};

/// One autoscaler's recent past, oldest first. Nothing stored holds it, so a new leader starts afresh.
#[derive(Debug, Default)]
pub(super) struct History {
    proposals: VecDeque<(Moment, i64)>,
    /// Replicas added, or removed if negative.
    changes: VecDeque<(Moment, i64)>,
    /// The sizes before and after a write whose outcome is unknown.
    pub(super) doubtful: Option<(i64, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Up,
    Down,
}

/// What kept the size from the steadied proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Rate(Direction),
    Bound(Direction),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Step {
    pub(super) replicas: i64,
    /// The move that earlier proposals held back.
    pub(super) steadied: Option<Direction>,
    pub(super) limit: Option<Limit>,
}

impl History {
    /// `assumed` stands for the unknown proposals before `now`.
    pub(super) fn new(assumed: i64, now: Moment) -> Self {
        Self { proposals: [(now, assumed)].into(), ..Self::default() }
    }

    pub(super) fn scaled(&mut self, change: i64, now: Moment) {
        self.changes.push_back((now, change));
    }

    /// Counts a doubtful write if it has committed, and forgets the changes that no policy of their direction covers.
    /// Otherwise a quick rise would be given back at once, past the limit on shrinking.
    pub(super) fn update(&mut self, spec: &Spec, current: i64, now: Moment) {
        if let Some((before, _)) = self.doubtful.take().filter(|(_, after)| *after == current) {
            self.scaled(current - before, now);
        }
        self.changes.retain(|(time, change)| {
            let rules =
                spec.behavior.iter().map(|it| if *change > 0 { &it.scale_up } else { &it.scale_down });
            rules.flat_map(|it| &it.policies).any(|it| now.since(*time).as_secs() < it.period_seconds)
        });
    }

    /// `window` is how long a scale-down waits, unless the spec says.
    pub(super) fn step(
        &mut self,
        spec: &Spec,
        (current, proposed): (i64, i64),
        window: Duration,
        now: Moment,
    ) -> Step {
        let own = |rules: &Rules| rules.stabilization_window_seconds.map(Duration::from_secs);
        let behavior = spec.behavior.as_ref();
        let up = behavior.and_then(|it| own(&it.scale_up)).unwrap_or_default();
        let down = behavior.and_then(|it| own(&it.scale_down)).unwrap_or(window);
        self.proposals.retain(|(time, _)| now.since(*time) < up.max(down));
        let lowest = within(&self.proposals, up, now).fold(proposed, i64::min);
        let highest = within(&self.proposals, down, now).fold(proposed, i64::max);
        self.proposals.push_back((now, proposed));

        let (steady, floor, ceiling) = match behavior {
            None => (highest, 0, (2 * current).max(4)),
            Some(behavior) => (
                current.clamp(lowest, highest),
                current - self.allowance(&behavior.scale_down, current, Direction::Down, now),
                current + self.allowance(&behavior.scale_up, current, Direction::Up, now),
            ),
        };
        let (replicas, limit) = if steady > ceiling.min(spec.max_replicas) {
            let limit = if ceiling < spec.max_replicas { Limit::Rate } else { Limit::Bound };
            (ceiling.min(spec.max_replicas), Some(limit(Direction::Up)))
        } else if steady < floor.max(spec.min_replicas) {
            let limit = if floor > spec.min_replicas { Limit::Rate } else { Limit::Bound };
            (floor.max(spec.min_replicas), Some(limit(Direction::Down)))
        } else {
            (steady, None)
        };
        let direction =
            if behavior.is_some() && proposed >= current { Direction::Up } else { Direction::Down };
        Step { replicas, steadied: (steady != proposed).then_some(direction), limit }
    }

    /// How many replicas may still come or go. A policy counts from the size at the start of its period.
    fn allowance(&self, rules: &Rules, current: i64, direction: Direction, now: Moment) -> i64 {
        let sign = if direction == Direction::Up { 1 } else { -1 };
        let each = rules.policies.iter().map(|policy| {
            let spent: i64 = within(&self.changes, Duration::from_secs(policy.period_seconds), now).sum();
            let whole = match policy.r#type {
                Unit::Pods => policy.value,
                Unit::Unknown => return 0,
                Unit::Percent => {
                    ((current - spent).max(0).saturating_mul(policy.value).saturating_add(99)) / 100
                }
            };
            whole - sign * spent
        });
        let chosen = match rules.select_policy {
            SelectPolicy::Max => each.max(),
            SelectPolicy::Min => each.min(),
            SelectPolicy::Disabled => None,
        };
        chosen.unwrap_or(0).max(0)
    }
}

fn within(entries: &VecDeque<(Moment, i64)>, period: Duration, now: Moment) -> impl Iterator<Item = i64> {
    entries.iter().filter(move |(time, _)| now.since(*time) < period).map(|(_, value)| *value)
}
