//! Runs one controller for the length of the term.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::activity::{Activity, LastError, Waiting};
use super::metrics::ControllerMetrics;
use super::queue::Outcome;
use super::shadow::Shadow;
use super::{Context, Failure, Metrics, Queue, Reconciler, Settings, Terminal, with_causes};
use crate::cache::AnyCache;
use crate::client::{self, divert, journal};
use crate::lifecycle::{Moment, Scope, panic_message};

const MEASURE_PERIOD: Duration = Duration::from_millis(500);
/// A paced key rests for this many times as long as its writes took to show. So it hardly waits on a server that is
/// idle, and on one that is busy the changes of many pods share one write.
const REST_FACTOR: u32 = 3;
const LONGEST_REST: Duration = Duration::from_millis(300);

/// What a controller gets when its replica becomes the leader.
pub(crate) struct Duty {
    pub(crate) context: Context,
    pub(crate) workers: Scope,
    /// Every earlier term had ended by then.
    pub(crate) began: Moment,
    pub(crate) shadow: Option<Arc<Shadow>>,
}

pub(crate) struct Dispatcher<R: Reconciler> {
    reconciler: Arc<R>,
    settings: Arc<Settings>,
    queue: Queue<R::Key>,
    metrics: ControllerMetrics,
    last_error: parking_lot::Mutex<Option<LastError>>,
}

impl<R: Reconciler> Dispatcher<R> {
    pub(crate) fn new(reconciler: Arc<R>, settings: Arc<Settings>, metrics: &Metrics) -> Self {
        let queue = Queue::new(settings.longest_backoff, metrics.queue(&settings.queue));
        Self {
            reconciler,
            queue,
            metrics: metrics.controller(&settings.name),
            settings,
            last_error: None.into(),
        }
    }

    pub(crate) fn activity(&self) -> Activity {
        let (queue_depth, oldest) = self.queue.waiting();
        let oldest_waiting =
            oldest.map(|(key, age)| Waiting { key: key.to_string(), seconds: age.as_secs_f64() });
        let (active, last_error) = (self.metrics.active.get() == 1, self.last_error.lock().clone());
        Activity { active, queue_depth, oldest_waiting, last_error }
    }

    /// Hands out keys until it is dropped. The reconciles under way belong to the workers' scope, and go on.
    pub(crate) async fn run(self: Arc<Self>, duty: Duty) {
        tokio::time::sleep(self.settings.start_delay).await;
        for cache in &self.settings.caches {
            // The sender lives in the cache, so the wait cannot fail.
            let _ = cache.status().wait_for(|status| status.is_fresh()).await;
        }
        // Subscribed first, so that no change falls between the backlog and the subscription.
        self.reconciler.watch(&self.queue, duty.began);
        self.queue.add_backlog(self.reconciler.backlog());
        let _active = Active::new(&self.metrics.active);
        tracing::info!(
            controller = self.settings.name,
            workers = self.settings.workers,
            "controller started"
        );
        let duty = Arc::new(duty);
        tokio::join!(
            self.hand_out(&duty),
            self.reconciler.listen(&self.queue),
            self.resync(),
            self.measure()
        );
    }

    async fn hand_out(self: &Arc<Self>, duty: &Arc<Duty>) {
        let workers = Arc::new(Semaphore::new(self.settings.workers));
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let key = self.queue.next().await;
            // A worker that the stop has freed wakes this task, which is polled once more before it is dropped.
            if duty.workers.token().is_cancelled() {
                return;
            }
            let name = format!("{} on {key}", self.settings.name);
            duty.workers.spawn(name, self.clone().work(key, worker, duty.clone()));
        }
    }

    async fn resync(&self) {
        while let Some(period) = self.settings.resync {
            tokio::time::sleep(period).await;
            self.queue.add_backlog(self.reconciler.backlog());
        }
    }

    async fn measure(&self) {
        loop {
            tokio::time::sleep(MEASURE_PERIOD).await;
            self.queue.measure();
        }
    }

    async fn work(self: Arc<Self>, key: R::Key, worker: OwnedSemaphorePermit, duty: Arc<Duty>) {
        let started = Instant::now();
        // Boxed, since each wrapper below would otherwise copy a large future across the stack.
        let reconcile =
            AssertUnwindSafe(Box::pin(async { self.reconciler.reconcile(&key, &duty.context).await }));
        let ((ending, diverted), writes) = journal::keep(divert::keep(reconcile.catch_unwind())).await;
        drop(worker);
        self.metrics.reconciles.inc();
        self.metrics.duration.observe(started.elapsed().as_secs_f64());
        let mut outcome = match ending {
            Ok(Ok(action)) => Outcome::Succeeded { requeue: action.0 },
            Ok(Err(failure)) => self.failed(&key, &failure),
            Err(panic) => self.panicked(&key, panic_message(&*panic), &duty.context),
        };
        if let Some(shadow) = &duty.shadow {
            let id = (self.settings.name.clone(), key.to_string());
            let again = shadow.review(id, diverted, &duty.context.api).await;
            if let Outcome::Succeeded { requeue } = &mut outcome {
                *requeue = requeue.iter().copied().chain(again).min();
            }
        }
        // The key, but no worker, waits here. There is no time limit: acting on a cache that lacks our own
        // writes would repeat them.
        let shown = async {
            until_shown(&self.settings.caches, &writes).await;
            if self.settings.is_paced && !writes.is_empty() {
                tokio::time::sleep(LONGEST_REST.min(REST_FACTOR * started.elapsed())).await;
            }
        };
        if duty.workers.token().run_until_cancelled(shown).await.is_some() {
            self.queue.finish(key, outcome);
        }
    }

    fn count_error(&self, key: &R::Key, message: String) {
        self.metrics.errors.inc();
        *self.last_error.lock() =
            Some(LastError { key: key.to_string(), message, time: jiff::Timestamp::now() });
    }

    fn failed(&self, key: &R::Key, error: &Failure) -> Outcome {
        let (controller, text) = (&self.settings.name, with_causes(&**error));
        if Terminal::is_behind(&**error) {
            tracing::warn!(controller, %key, error = %text, "reconcile failed; not retrying until something changes");
            self.count_error(key, text);
            return Outcome::Succeeded { requeue: None };
        }
        match error.downcast_ref::<client::Error>() {
            // Neither is a fault: the next leader, or the next version of the object, takes it from here.
            Some(error) if matches!(error, client::Error::Stopping) || error.is_conflict() => {
                tracing::debug!(controller, %key, %error, "reconcile put off");
            }
            _ => {
                tracing::warn!(controller, %key, error = %text, "reconcile failed; retrying");
                self.count_error(key, text);
            }
        }
        Outcome::Failed
    }

    fn panicked(&self, key: &R::Key, message: &str, context: &Context) -> Outcome {
        self.count_error(key, format!("panicked: {message}"));
        self.metrics.panics.inc();
        tracing::error!(controller = self.settings.name, %key, panic = message, "reconcile panicked; retrying");
        if let Some(subject) = self.reconciler.subject(key) {
            // Without the panic's text, which readers of this Namespace may not be meant to see.
            let note = format!("{} panicked on this object; its log has the details", self.settings.name);
            context.events.warn(&subject, "ReconcilePanic", note);
        }
        Outcome::Failed
    }
}

async fn until_shown(caches: &[Arc<dyn AnyCache>], writes: &[journal::Entry]) {
    let (mut versions, mut departures) = (Vec::new(), Vec::new());
    for write in writes {
        for cache in caches.iter().filter(|cache| write.is_about(&cache.source().resource)) {
            match write.hidden_from.iter().find(|(name, _)| *name == cache.source().to_string()) {
                None => versions.extend(cache.wait_for(&write.effect)),
                Some((_, uid)) => departures.push((cache, &write.effect, uid)),
            }
        }
    }
    join_all(versions).await;
    // Only now, since an earlier write may have brought in the object that a later one took out.
    for (cache, stored, uid) in departures {
        if let Some(gone) = cache.wait_for(&journal::Effect::Deleted(uid.clone()))
            && let Some(reached) = cache.wait_for(stored)
        {
            futures::future::select(gone, reached).await;
        }
    }
}

/// Holds a gauge at 1 for as long as it lives.
struct Active<'a>(&'a prometheus::IntGauge);

impl<'a> Active<'a> {
    fn new(gauge: &'a prometheus::IntGauge) -> Self {
        gauge.set(1);
        Self(gauge)
    }
}

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.set(0);
    }
}
