//! What a controller is, to the code that runs it.

use std::cell::Cell;
use std::cmp::Reverse;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use super::{Queue, Recorder, Subject};
use crate::cache::{AnyCache, Key};
use crate::client::{Api, Client};
use crate::lifecycle::Moment;

/// When to look at an object again after a successful reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Action(pub(super) Option<Duration>);

impl Action {
    /// Not until something changes.
    pub const fn await_change() -> Self {
        Self(None)
    }

    /// After `delay`, or sooner if something changes.
    pub const fn requeue(delay: Duration) -> Self {
        Self(Some(delay))
    }

    /// At a time of day. Timers do not follow a clock that is set or a machine that sleeps, so a long wait is
    /// taken in steps.
    pub(crate) fn requeue_at(time: Option<jiff::Timestamp>) -> Self {
        let wait = |time: jiff::Timestamp| {
            time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
        };
        Self(time.map(|time| Duration::min(wait(time), Duration::from_secs(3600))))
    }

    pub(crate) const fn requeue_if(delay: Option<Duration>) -> Self {
        Self(delay)
    }

    /// Sets the running reconcile's timer now, so that it holds even if a write then fails.
    pub(crate) fn even_on_failure(self) -> Self {
        let _ = TIMER.try_with(|timer| {
            timer.set(
                timer.get().into_iter().chain(self.0.and_then(|it| Instant::now().checked_add(it))).min(),
            )
        });
        self
    }
}

tokio::task_local! {
    static TIMER: Cell<Option<Instant>>;
}

/// Runs a reconcile, and returns how much is left of the timer that it set with [`Action::even_on_failure`].
pub(super) async fn keep_timer<T>(reconcile: impl Future<Output = T>) -> (T, Option<Duration>) {
    let left = || TIMER.with(Cell::get).map(|due| due.saturating_duration_since(Instant::now()));
    TIMER.scope(Cell::default(), async { (reconcile.await, left()) }).await
}

/// A failed reconcile. Its key is tried again, with backoff.
pub(crate) type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An error that trying again cannot cure. It is logged and counted, and the object is left until it changes.
///
/// It is recognised anywhere in an error's chain of sources, so it works through `anyhow` and `thiserror`.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Terminal {
    reason: String,
    /// Wrappers hide the type of an error, but pass on its source.
    source: Incurable,
}

#[derive(Debug, thiserror::Error)]
#[error("trying again cannot help")]
struct Incurable;

impl Terminal {
    /// A terminal error with this text.
    pub fn new(reason: impl Display) -> Self {
        Self { reason: reason.to_string(), source: Incurable }
    }

    pub(super) fn is_behind(error: &(dyn std::error::Error + 'static)) -> bool {
        std::iter::successors(Some(error), |error| (*error).source()).any(|cause| cause.is::<Incurable>())
    }
}

/// An error's text, with those of its causes that it does not already quote.
pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(error.source(), |error| (*error).source());
    let causes = causes.filter(|cause| !cause.is::<Incurable>()).map(ToString::to_string);
    causes.fold(
        error.to_string(),
        |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") },
    )
}

/// What a reconcile may act through. It exists only during the term.
pub(crate) struct Context {
    pub(crate) api: Api,
    pub(crate) client: Client,
    pub(crate) events: Recorder,
    pub(crate) draining: CancellationToken,
}

pub(crate) trait Reconciler: Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Display + Send + Sync + 'static;

    /// Subscribes to the changes that should wake keys. Called once, when the term has begun and the caches
    /// in [`Settings`] show all that was written before `_term_began`.
    fn watch(self: &Arc<Self>, queue: &Queue<Self::Key>, _term_began: Moment);

    /// Wakes keys for reasons that no cache shows. Runs beside the workers.
    fn listen(&self, _queue: &Queue<Self::Key>) -> impl Future<Output = ()> + Send {
        std::future::ready(())
    }

    /// Every key, the most urgent first. They are reconciled at the start of the term and at each resync.
    fn backlog(&self) -> Vec<Self::Key>;

    /// The object on which to report a panic.
    fn subject(&self, key: &Self::Key) -> Option<Subject>;

    /// Fails, with the reason, while caches other than those in [`Settings`] are still filling.
    fn warmth(&self) -> Result<(), String> {
        Ok(())
    }

    /// Forgets all that it has concluded from the cluster's past, which a restore of etcd has undone. Called before
    /// any reconcile of the new history.
    fn restored(&self) {}

    /// Never runs twice at once for one key, nor before the caches show that key's earlier writes.
    fn reconcile(
        &self,
        key: &Self::Key,
        context: &Context,
    ) -> impl Future<Output = Result<Action, Failure>> + Send;
}

/// How a controller is run, and under which names.
pub(crate) struct Settings {
    /// In logs, health checks and reconcile metrics.
    pub(crate) name: String,
    /// In `workqueue_*` metrics.
    pub(crate) queue: String,
    /// The source of its events.
    pub(crate) component: String,
    /// The account in `kube-system` that it acts as when each controller has its own.
    pub(crate) service_account: Option<&'static str>,
    /// The caches that it decides from.
    pub(crate) caches: Vec<Arc<dyn AnyCache>>,
    pub(crate) workers: usize,
    pub(crate) longest_backoff: Duration,
    pub(crate) resync: Option<Duration>,
    pub(crate) start_delay: Duration,
    /// Multiples of the configured request rate and burst.
    pub(crate) rate_factors: (u32, u32),
    /// Whether a key rests after it has written, for a controller whose every dependent's change calls for a write.
    pub(crate) is_paced: bool,
}

impl Settings {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            queue: name.into(),
            component: name.into(),
            service_account: None,
            caches: Vec::new(),
            workers: 5,
            longest_backoff: Duration::from_secs(300),
            resync: None,
            start_delay: Duration::ZERO,
            rate_factors: (1, 1),
            is_paced: false,
        }
    }
}

/// A cache's keys, the latest change first: that is where work that arrived between two leaders is.
pub(crate) fn backlog_of(cache: &dyn AnyCache) -> Vec<Key> {
    let mut keys = Vec::new();
    cache.each_meta(&mut |meta| keys.push((Reverse(meta.version.number()), meta.key.clone())));
    keys.sort_unstable();
    keys.into_iter().map(|(_, key)| key).collect()
}
