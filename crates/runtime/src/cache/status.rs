//! How far a cache can be trusted.

use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;

use super::{CacheMark, Source};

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
    pub(super) awaited: Option<Awaited>,
    /// When the informer's latest pause ends.
    pub(crate) next_try: Moment,
    /// The program has said that it can work without this resource.
    pub(super) is_optional: bool,
    pub(crate) version: ApiVersion,
}

/// What a new leader's cache must reach before it is acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    /// The API server is being asked.
    Unknown,
    Mark(CacheMark),
}

/// Which version of its resource a cache watches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum ApiVersion {
    /// That of its source.
    #[default]
    Fixed,
    Chosen(Arc<str>),
    /// None, for now. The cache is idle.
    Off,
}

/// How far a [`Cache`](crate::Cache) has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheState {
    /// Its first list is under way.
    Filling,
    /// It has objects, and is catching up with the previous leader or being listed again.
    CatchingUp,
    /// It may be acted on.
    Synced,
    /// The server does not have the resource, as when its CRD is not installed. It is asked again within 30 s.
    NotServed,
    /// It needs a list, and the server refuses or does not answer.
    Failing,
}

impl Status {
    pub(crate) fn state(&self) -> CacheState {
        match self.health {
            _ if self.is_fresh() => CacheState::Synced,
            Health::NotServed => CacheState::NotServed,
            Health::Failing(_) => CacheState::Failing,
            _ if self.listed.is_none() => CacheState::Filling,
            _ => CacheState::CatchingUp,
        }
    }

    /// Why it is not fresh, and what to do about that. `None` if it is.
    pub(crate) fn explain(&self, source: &Source) -> Option<String> {
        let place =
            source.namespace.as_ref().map_or("all Namespaces".into(), |name| format!("the Namespace {name}"));
        Some(match &self.health {
            _ if self.is_fresh() => return None,
            Health::NotServed => format!(
                "the API server does not serve this resource in {place}; install its CRD, \
                 and name no Namespace if the kind is cluster-wide"
            ),
            Health::Failing(error) => format!(
                "{error}; the manager needs a working API server, and the verbs list and watch on {} in {place}",
                source.resource
            ),
            Health::Filling | Health::Watching => "its list is still under way; allow more time".into(),
        })
    }

    /// Whether a replica that reads it is ready to serve.
    pub(crate) fn is_ready(&self) -> bool {
        self.listed.is_some() || self.is_optional && self.health == Health::NotServed
    }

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

    /// Returns whether that is news, like the next.
    pub(super) fn set_version(&mut self, version: ApiVersion) -> bool {
        let was = std::mem::replace(&mut self.version, version);
        if was != self.version && [&was, &self.version].contains(&&ApiVersion::Off) {
            self.start_over();
        }
        was != self.version
    }

    pub(super) fn start_over(&mut self) {
        self.health = if self.version == ApiVersion::Off { Health::NotServed } else { Health::Filling };
        (self.listed, self.awaited, self.since) = (None, None, None);
    }

    pub(super) fn set_health(&mut self, health: Health) -> bool {
        let was = std::mem::replace(&mut self.health, health);
        let is_watching = |health: &Health| *health == Health::Watching;
        if was == Health::Filling || is_watching(&was) != is_watching(&self.health) {
            self.since = Some(Moment::now());
        }
        was != self.health
    }
}
