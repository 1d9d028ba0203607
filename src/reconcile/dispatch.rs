//! Runs one controller for the length of the term.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube::core::Status;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::activity::{Activity, LastError, Waiting};
use super::controller::keep_timer;
use super::creations::CreationLimiter;
use super::metrics::ControllerMetrics;
use super::own_writes::until_shown;
use super::queue::Outcome;
use super::shadow::Shadow;
use super::{Context, Failure, Metrics, Queue, Reconciler, Settings, Terminal, with_causes};
use crate::cache::{AnyCache, Basis, History};
use crate::client::precondition::Doubt;
use crate::client::{self, divert, journal};
use crate::lifecycle::{Moment, Scope, panic_message};

const LOOK_PERIOD: Duration = Duration::from_millis(500);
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
    pub(crate) history: Arc<History>,
    pub(crate) shadow: Option<Arc<Shadow>>,
}

pub(crate) struct Dispatcher<R: Reconciler> {
    reconciler: Arc<R>,
    settings: Arc<Settings>,
    caches: Arc<[Arc<dyn AnyCache>]>,
    queue: Queue<R::Key>,
    /// Keys whose last reconcile did not know enough. They are woken when that changes.
    doubtful: parking_lot::Mutex<HashMap<R::Key, Arc<Basis>>>,
    creations: CreationLimiter<R::Key>,
    metrics: ControllerMetrics,
    last_error: parking_lot::Mutex<Option<LastError>>,
}

impl<R: Reconciler> Dispatcher<R> {
    pub(crate) fn new(reconciler: Arc<R>, settings: Arc<Settings>, metrics: &Metrics) -> Self {
        let queue = Queue::new(settings.longest_backoff, metrics.queue(&settings.queue));
        Self {
            reconciler,
            caches: settings.caches.clone().into(),
            queue,
            doubtful: Default::default(),
            creations: CreationLimiter::new(),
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
        self.until_fresh().await;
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
            self.look_around()
        );
    }

    async fn until_fresh(&self) {
        for cache in self.caches.iter() {
            // The sender lives in the cache, so the wait cannot fail.
            let _ = cache.status().wait_for(|status| status.is_fresh()).await;
        }
    }

    async fn hand_out(self: &Arc<Self>, duty: &Arc<Duty>) {
        let workers = Arc::new(Semaphore::new(self.settings.workers));
        let mut restores = duty.history.restores();
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let key = self.queue.next().await;
            // Made first: a restore that is noticed from here on holds this reconcile's writes back.
            let basis = Basis::new(self.caches.clone(), duty.history.clone());
            self.until_fresh().await;
            if restores != duty.history.restores() {
                restores = duty.history.restores();
                self.until_fresh().await;
                self.reconciler.restored();
                self.queue.add_backlog(self.reconciler.backlog());
            }
            // A worker that the stop has freed wakes this task, which is polled once more before it is dropped.
            if duty.workers.token().is_cancelled() {
                return;
            }
            let name = format!("{} on {key}", self.settings.name);
            duty.workers.spawn(name, self.clone().work(key, basis, worker, duty.clone()));
        }
    }

    async fn resync(&self) {
        while let Some(period) = self.settings.resync {
            tokio::time::sleep(period).await;
            self.queue.add_backlog(self.reconciler.backlog());
        }
    }

    async fn look_around(&self) {
        loop {
            tokio::time::sleep(LOOK_PERIOD).await;
            self.queue.measure();
            self.creations.forget_rested();
            self.doubtful
                .lock()
                .extract_if(|_, basis| basis.has_improved())
                .for_each(|(key, _)| self.queue.add(key));
        }
    }

    async fn work(
        self: Arc<Self>,
        key: R::Key,
        basis: Arc<Basis>,
        worker: OwnedSemaphorePermit,
        duty: Arc<Duty>,
    ) {
        let started = Instant::now();
        // Boxed, since each wrapper below would otherwise copy a large future across the stack.
        let reconcile =
            AssertUnwindSafe(Box::pin(async { self.reconciler.reconcile(&key, &duty.context).await }));
        let reconcile = basis.under(keep_timer(reconcile.catch_unwind()));
        let (((ending, timer), diverted), writes) = journal::keep(divert::keep(reconcile)).await;
        drop(worker);
        self.metrics.reconciles.inc();
        self.metrics.duration.observe(started.elapsed().as_secs_f64());
        let mut outcome = match (ending, basis.held()) {
            (Ok(Ok(action)), _) => Outcome::Succeeded { requeue: action.0 },
            (Ok(Err(failure)), Some(doubt)) if !was_sent(&failure) => self.held(&key, &doubt),
            (Ok(Err(failure)), _) => self.failed(&key, &failure, !writes.is_empty()),
            (Err(panic), _) => self.panicked(&key, panic_message(&*panic), &duty.context),
        };
        if let Some(timer) = timer.filter(|_| !matches!(outcome, Outcome::Succeeded { .. })) {
            self.queue.add_after(key.clone(), timer.max(Duration::from_millis(1)));
        }
        match basis.was_doubtful() {
            true => self.doubtful.lock().insert(key.clone(), basis),
            false => self.doubtful.lock().remove(&key),
        };
        if let Some(shadow) = &duty.shadow {
            let id = (self.settings.name.clone(), key.to_string());
            let again = shadow.review(id, diverted, &duty.context.api).await;
            if let Outcome::Succeeded { requeue } = &mut outcome {
                *requeue = requeue.iter().copied().chain(again).min();
            }
        }
        // The key, but no worker, waits here: acting on a cache that lacks our own writes would repeat them.
        let shown = async {
            until_shown(&self.caches, &writes).await;
            if self.settings.is_paced && !writes.is_empty() {
                tokio::time::sleep(LONGEST_REST.min(REST_FACTOR * started.elapsed())).await;
            }
            let rest = self.creations.rest(&key, &writes);
            if !rest.is_zero() {
                tokio::time::sleep(rest).await;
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

    /// The key is woken when the doubt is over, so it needs no retry.
    fn held(&self, key: &R::Key, doubt: &Doubt) -> Outcome {
        tracing::debug!(controller = self.settings.name, %key, %doubt, "write held back");
        if matches!(doubt, Doubt::Undecodable { .. } | Doubt::Unwatched(_)) {
            self.count_error(key, client::Error::Held(doubt.clone()).to_string());
        }
        Outcome::Held
    }

    fn failed(&self, key: &R::Key, error: &Failure, has_written: bool) -> Outcome {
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
        let retry_after = refusal(error).and_then(client::retry_after);
        Outcome::Failed { retry_after, woke_itself: has_written && !is_conflict(error) }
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
        Outcome::Failed { retry_after: None, woke_itself: false }
    }
}

/// Whether it failed at the server, and so needs a retry even if another write was held back.
fn was_sent(error: &Failure) -> bool {
    refusal(error).is_some() || error.downcast_ref().is_some_and(client::Error::outcome_is_unknown)
}

/// A conflict is no fault: the next version of the object takes it from here.
fn is_conflict(error: &Failure) -> bool {
    refusal(error).is_some_and(|status| status.code == 409)
}

/// The server's answer behind an error of ours or of kube's.
fn refusal(error: &Failure) -> Option<&Status> {
    let mut causes =
        std::iter::successors(Some(&**error as &dyn std::error::Error), |error| (*error).source());
    causes.find_map(|cause| match cause.downcast_ref() {
        Some(kube::Error::Api(status)) => Some(&**status),
        _ => cause.downcast_ref::<client::Error>()?.status(),
    })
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
