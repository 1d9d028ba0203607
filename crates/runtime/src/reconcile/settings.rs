//! How a controller is run, and under which names.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::SharedCache;

pub(crate) struct Settings {
    /// In logs, health checks and reconcile metrics.
    pub(crate) name: String,
    /// In `workqueue_*` metrics.
    pub(crate) queue: String,
    /// The source of its events.
    pub(crate) component: String,
    /// The account in `kube-system` that it acts as.
    pub(crate) service_account: Option<&'static str>,
    /// The caches that it waits for.
    pub(crate) caches: Vec<Arc<SharedCache>>,
    pub(crate) workers: usize,
    pub(crate) backoff: BackoffLimits,
    pub(crate) debounce: Duration,
    pub(crate) resync: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) sync_timeout: Option<Duration>,
    pub(crate) start_delay: Duration,
    /// Multiples of the configured request rate and burst.
    pub(crate) rate_factors: (NonZeroU32, NonZeroU32),
    /// Whether a key rests after it has written.
    pub(crate) is_paced: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct BackoffLimits {
    pub(crate) min: Duration,
    pub(crate) max: Duration,
}

impl Default for BackoffLimits {
    fn default() -> Self {
        Self { min: Duration::from_millis(5), max: Duration::from_secs(300) }
    }
}

impl Settings {
    /// Whether one of its caches has been turned off.
    pub(crate) fn is_idle(&self) -> bool {
        self.caches.iter().any(|cache| cache.is_idle())
    }

    pub(crate) fn awaits(&self, cache: &Arc<SharedCache>) -> bool {
        self.caches.iter().any(|named| Arc::ptr_eq(named, cache))
    }

    pub(crate) fn may_be_idle(&self) -> bool {
        self.caches.iter().any(|cache| cache.is_switched())
    }

    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            queue: name.into(),
            component: name.into(),
            service_account: None,
            caches: Vec::new(),
            workers: 5,
            backoff: BackoffLimits::default(),
            debounce: Duration::ZERO,
            resync: None,
            timeout: None,
            sync_timeout: None,
            start_delay: Duration::ZERO,
            rate_factors: (NonZeroU32::MIN, NonZeroU32::MIN),
            is_paced: false,
        }
    }
}
