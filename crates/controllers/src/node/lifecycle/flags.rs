//! How long a node may be silent, and how fast unready nodes are emptied.

use std::time::Duration;

use regent_base::flag::Kind;

use crate::flags::{AnyFlag, Flag, FlagError, Settings};

pub(super) const FLAGS: &[&dyn AnyFlag] = &[
    &PERIOD,
    &GRACE,
    &STARTUP_GRACE,
    &EVICTION_RATE,
    &SECONDARY_EVICTION_RATE,
    &LARGE_ZONE,
    &UNHEALTHY_SHARE,
];
const PERIOD: Flag<Duration> =
    Flag::period("node-monitor-period", "5s", "the time between two looks at all nodes");
const GRACE: Flag<Duration> =
    Flag::period("node-monitor-grace-period", "50s", "how long a node may be silent");
const STARTUP_GRACE: Flag<Duration> =
    Flag::period("node-startup-grace-period", "1m0s", "the same, before its first report");
const EVICTION_RATE: Flag<f64> =
    Flag::share("node-eviction-rate", "0.1", "unready nodes tainted for eviction each second, in each zone");
const SECONDARY_EVICTION_RATE: Flag<f64> =
    Flag::share("secondary-node-eviction-rate", "0.01", "the same, in a large zone that is unhealthy");
const LARGE_ZONE: Flag<usize> = Flag::new(
    "large-cluster-size-threshold",
    Kind::Int,
    "50",
    "an unhealthy zone of no more nodes than this has no evictions",
    |given| given.int(0..=i32::MAX as usize),
);
const UNHEALTHY_SHARE: Flag<f64> = Flag::share(
    "unhealthy-zone-threshold",
    "0.55",
    "the share of unready nodes, at least 3, that makes a zone unhealthy",
);

#[derive(Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) period: Duration,
    pub(crate) grace: Duration,
    pub(crate) startup_grace: Duration,
    /// Nodes a second, in each zone.
    pub(crate) eviction_rate: f64,
    pub(crate) secondary_eviction_rate: f64,
    pub(crate) large_zone: usize,
    pub(crate) unhealthy_share: f64,
}

impl Tuning {
    pub(super) fn new(settings: &Settings) -> Result<Self, FlagError> {
        Ok(Self {
            period: settings.get(&PERIOD)?,
            grace: settings.get(&GRACE)?,
            startup_grace: settings.get(&STARTUP_GRACE)?,
            eviction_rate: settings.get(&EVICTION_RATE)?,
            secondary_eviction_rate: settings.get(&SECONDARY_EVICTION_RATE)?,
            large_zone: settings.get(&LARGE_ZONE)?,
            unhealthy_share: settings.get(&UNHEALTHY_SHARE)?,
        })
    }
}
