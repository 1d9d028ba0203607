//! How a reconcile ends.

use std::cell::Cell;
use std::fmt::Display;
use std::time::{Duration, Instant};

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

    /// At a time of day, or with `None` not until something changes.
    ///
    /// Timers do not follow a clock that is set or a machine that sleeps, so it may run earlier too, once an hour.
    pub fn requeue_at(time: Option<jiff::Timestamp>) -> Self {
        let wait = |time: jiff::Timestamp| {
            time.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default()
        };
        Self(time.map(|time| Duration::min(wait(time), Duration::from_secs(3600))))
    }

    /// After `delay`, or with `None` not until something changes.
    pub const fn requeue_if(delay: Option<Duration>) -> Self {
        Self(delay)
    }

    /// Sets the running reconcile's timer now, so that it holds even if the reconcile then fails.
    pub fn even_on_failure(self) -> Self {
        let due = self.0.and_then(|it| Instant::now().checked_add(it));
        let _ = NOTES.try_with(|notes| notes.timer.set(notes.timer.get().into_iter().chain(due).min()));
        self
    }

    /// Says what the running reconcile's object waits for. `/status` lists the key with that reason, until a reconcile ends
    /// without one.
    pub fn waiting(self, reason: impl Display) -> Self {
        let _ = NOTES.try_with(|notes| notes.waiting.set(Some(reason.to_string())));
        self
    }
}

/// What a reconcile has said on its way.
#[derive(Default)]
struct Notes {
    timer: Cell<Option<Instant>>,
    waiting: Cell<Option<String>>,
}

tokio::task_local! {
    static NOTES: Notes;
}

/// Runs a reconcile. Returns how much is left of the timer that it set with [`Action::even_on_failure`], and what it gave
/// to [`Action::waiting`].
pub(super) async fn keep_notes<T>(
    reconcile: impl Future<Output = T>,
) -> (T, (Option<Duration>, Option<String>)) {
    let left = |due: Instant| due.saturating_duration_since(Instant::now());
    let notes = || NOTES.with(|notes| (notes.timer.get().map(left), notes.waiting.take()));
    NOTES.scope(Notes::default(), async { (reconcile.await, notes()) }).await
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
