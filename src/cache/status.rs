//! How far a cache can be trusted.

use std::time::Duration;

use super::Mark;
use crate::lifecycle::Moment;

/// How long a list stands in for a watch that does not work.
const LIST_IS_CURRENT: Duration = Duration::from_secs(2);
/// Longer than an API server takes to restart.
const DEAD_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Health {
    /// The server has not answered yet.
    #[default]
    Filling,
    Watching,
    /// The server does not have this resource: an older version, or a disabled group.
    NotServed,
    Failing(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    pub(crate) health: Health,
    /// When it began or ceased to be [`Health::Watching`]. `None` until the server has answered.
    since: Option<Moment>,
    /// When the last consistent list began. The cache shows every write that was committed before then.
    pub(crate) listed: Option<Moment>,
    /// When the last list of either kind ended.
    pub(super) replaced: Moment,
    /// A list is due if none has begun since this moment.
    pub(super) wanted: Moment,
    /// The previous leader's mark, until the cache has reached it.
    pub(super) awaited: Option<Mark>,
}

impl Status {
    /// Whether the cache may be acted on.
    pub(crate) fn is_fresh(&self) -> bool {
        !self.needs_list() && self.awaited.is_none()
    }

    /// Whether it follows the server, for all we know. Only then may something be deleted on its word.
    pub(super) fn is_current(&self) -> bool {
        self.health == Health::Watching || Moment::now() < self.replaced + LIST_IS_CURRENT
    }

    /// For how long it has not followed the server. A resource that was never served is not missed.
    pub(crate) fn failing_for(&self) -> Option<Duration> {
        let is_failing = match self.health {
            // A first list may take long. One that hangs becomes a failure.
            Health::Watching | Health::Filling => false,
            Health::NotServed => self.listed.is_some(),
            Health::Failing(_) => true,
        };
        self.since.filter(|_| is_failing).map(|since| Moment::now().since(since))
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.failing_for() >= Some(DEAD_AFTER)
    }

    pub(crate) fn watching_for(&self) -> Option<Duration> {
        self.since.filter(|_| self.health == Health::Watching).map(|since| Moment::now().since(since))
    }

    pub(super) fn needs_list(&self) -> bool {
        self.listed.is_none_or(|listed| listed < self.wanted)
    }

    /// Returns whether that is news.
    pub(super) fn set_health(&mut self, health: Health) -> bool {
        let was = std::mem::replace(&mut self.health, health);
        let is_watching = |health: &Health| *health == Health::Watching;
        if was == Health::Filling || is_watching(&was) != is_watching(&self.health) {
            self.since = Some(Moment::now());
        }
        was != self.health
    }
}
