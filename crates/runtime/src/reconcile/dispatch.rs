//! Runs one controller for the length of the term.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use regent_base::lifecycle::Scope;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::action::keep_notes;
use super::activity::{Activity, KeyState, Waiting};
use super::creations::CreationLimiter;
use super::failure::{self, Ending};
use super::metrics::ControllerMetrics;
use super::own_writes::until_shown;
use super::queue::Outcome;
use super::shadow::Shadow;
use super::troubles::Troubles;
use super::{
    Action, Context, Failure, Metrics, Queue, QueueKey, Reconciler, SPAN_TARGET, Settings, with_causes,
};
use crate::cache::{ApiVersion, Dependencies, History, ReadSet, SharedCache};
use crate::client::precondition::Doubt;
use crate::client::{self, divert, journal};

const LOOK_PERIOD: Duration = Duration::from_millis(500);
/// A paced key rests for this many times as long as its writes took to show. So it hardly waits on a server that is
/// idle, and on one that is busy the changes of many pods share one write.
const REST_FACTOR: u32 = 8;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// What a controller gets when its replica becomes the leader.
pub(crate) struct LeaderContext {
    pub(crate) context: Context,
    pub(crate) workers: Scope,
    pub(crate) history: Arc<History>,
    pub(crate) shadow: Option<Arc<Shadow>>,
}

pub(crate) struct Dispatcher<Q> {
    reconciler: Reconciler<Q>,
    settings: Arc<Settings>,
    dependencies: Arc<Dependencies>,
    queue: Queue<Q>,
    /// Keys whose last reconcile did not know enough. They are woken when that changes.
    doubtful: parking_lot::Mutex<HashMap<Q, Arc<ReadSet>>>,
    creations: CreationLimiter<Q>,
    metrics: ControllerMetrics,
    troubles: Troubles<Q>,
}

impl<Q: QueueKey> Dispatcher<Q> {
    pub(crate) fn new(reconciler: Reconciler<Q>, settings: Arc<Settings>, metrics: &Metrics) -> Self {
        let queue = Queue::new(settings.backoff, metrics.queue(&settings.queue));
        Self {
            reconciler,
            dependencies: Dependencies::new(&settings.name, settings.caches.clone()),
            queue,
            doubtful: Default::default(),
            creations: CreationLimiter::new(),
            metrics: metrics.controller(&settings),
            settings,
            troubles: Troubles::new(),
        }
    }

    pub(crate) fn activity(&self) -> Activity {
        let (queue_depth, oldest) = self.queue.waiting();
        let oldest_waiting =
            oldest.map(|(key, age)| Waiting { key: key.to_string(), seconds: age.as_secs_f64() });
        let (active, last_error) = (self.metrics.active.get() == 1, self.troubles.last_error());
        let (stuck, stuck_omitted) = self.troubles.list(|key| self.queue.next_run(key));
        Activity { active, queue_depth, oldest_waiting, last_error, stuck, stuck_omitted }
    }

    /// Hands out keys until it is dropped. The reconciles under way belong to the workers' scope, and go on.
    pub(crate) async fn run(self: Arc<Self>, leader: LeaderContext) {
        tokio::time::sleep(self.settings.start_delay).await;
        if let Err(problem) = self.first_sync().await {
            return leader.workers.fail(&self.settings.name, problem);
        }
        // Subscribed first, so that no change falls between the backlog and the subscription.
        let (hooks, changes) = (&self.reconciler.hooks, self.queue.debounced(self.settings.debounce));
        let starts = std::mem::take(&mut *hooks.starts.lock());
        starts.into_iter().for_each(|start| start(&changes));
        let companions = std::mem::take(&mut *hooks.companions.lock());
        let companions = join_all(companions.into_iter().map(|companion| companion(changes.clone())));
        self.queue.add_backlog((self.reconciler.backlog)());
        let _active = Active::new(&self.metrics.active);
        tracing::info!(
            controller = self.settings.name,
            workers = self.settings.workers,
            "controller started"
        );
        let leader = Arc::new(leader);
        tokio::join!(self.hand_out(&leader), companions, self.resync(), self.look_around());
    }

    async fn first_sync(&self) -> Result<(), String> {
        let Some(limit) = self.settings.sync_timeout else {
            self.until_fresh().await;
            return Ok(());
        };
        if tokio::time::timeout(limit, self.until_fresh()).await.is_ok() {
            return Ok(());
        }
        let problem = |cache: &Arc<SharedCache>| {
            let why = cache.status().borrow().explain(cache.source())?;
            Some(format!("the cache of {} did not sync within {limit:?}: {why}", cache.source()))
        };
        self.dependencies.named.iter().find_map(problem).map_or(Ok(()), Err)
    }

    async fn until_fresh(&self) {
        for cache in &self.dependencies.named {
            // The sender lives in the cache, so the wait cannot fail.
            let _ = cache.status().wait_for(|status| status.is_fresh()).await;
        }
    }

    /// Returns whether the caches are fresh.
    async fn until_fresh_or_idle(&self) -> bool {
        for cache in &self.dependencies.named {
            let _ = cache
                .status()
                .wait_for(|status| status.is_fresh() || status.version == ApiVersion::Off)
                .await;
        }
        !self.settings.is_idle()
    }

    async fn hand_out(self: &Arc<Self>, leader: &Arc<LeaderContext>) {
        let workers = Arc::new(Semaphore::new(self.settings.workers));
        let mut restores = leader.history.restores();
        while let Ok(worker) = workers.clone().acquire_owned().await {
            let key = self.queue.next().await;
            // Made first: a restore that is noticed from here on holds this reconcile's writes back.
            let reads = ReadSet::new(self.dependencies.clone(), leader.history.clone());
            if !self.until_fresh_or_idle().await {
                // Filling the cache again announces every object.
                self.troubles.clear(&key);
                self.queue.finish(key, Outcome::Succeeded { requeue: None });
                continue;
            }
            if restores != leader.history.restores() {
                restores = leader.history.restores();
                self.until_fresh().await;
                self.reconciler.hooks.restores.iter().for_each(|forget| forget());
                self.queue.add_backlog((self.reconciler.backlog)());
            }
            // A worker that the stop has freed wakes this task, which is polled once more before it is dropped.
            if leader.workers.token().is_cancelled() {
                return;
            }
            let name = format!("{} on {key}", self.settings.name);
            let span = tracing::info_span!(
                target: SPAN_TARGET,
                "reconcile",
                controller = self.settings.name,
                %key,
                reconcile_id = %format_args!("{:016x}", fastrand::u64(..)),
            );
            leader
                .workers
                .spawn(name, self.clone().work(key, reads, worker, leader.clone()).instrument(span));
        }
    }

    async fn resync(&self) {
        while let Some(period) = self.settings.resync {
            tokio::time::sleep(period).await;
            self.queue.add_backlog((self.reconciler.backlog)());
        }
    }

    async fn look_around(&self) {
        loop {
            tokio::time::sleep(LOOK_PERIOD).await;
            self.queue.measure();
            self.metrics.longest_failure.set(self.troubles.longest_failure().as_secs_f64());
            self.creations.forget_rested();
            self.doubtful
                .lock()
                .extract_if(|_, reads| reads.has_improved())
                .for_each(|(key, _)| self.queue.add(key));
        }
    }

    async fn work(
        self: Arc<Self>,
        key: Q,
        reads: Arc<ReadSet>,
        worker: OwnedSemaphorePermit,
        leader: Arc<LeaderContext>,
    ) {
        let started = Instant::now();
        let running = self.metrics.controller_runtime.as_ref().map(|it| Active::new(&it.active_workers));
        // Each wrapper would hold what it wraps twice, and hundreds of keys may keep this future while they wait below.
        let reconcile = AssertUnwindSafe(self.reconcile(&key, &leader.context).boxed()).catch_unwind();
        let reconcile = reads.under(keep_notes(reconcile)).boxed();
        let (((result, (timer, waiting)), diverted), writes) =
            journal::keep(divert::keep(reconcile)).boxed().await;
        drop((worker, running));
        let ending = Ending::new(result, reads.held());
        self.metrics.reconciles.inc();
        self.metrics.duration.observe(started.elapsed().as_secs_f64());
        self.metrics.controller_runtime.iter().for_each(|series| series.observe(&ending, started.elapsed()));
        let mut outcome = self.conclude(&key, (ending, waiting), !writes.is_empty(), &leader.context);
        if let Some(timer) = timer.filter(|_| !matches!(outcome, Outcome::Succeeded { .. })) {
            self.queue.add_after(key.clone(), timer.max(Duration::from_millis(1)));
        }
        match reads.was_doubtful() {
            true => self.doubtful.lock().insert(key.clone(), reads),
            false => self.doubtful.lock().remove(&key),
        };
        if let Some(shadow) = &leader.shadow {
            let id = (self.settings.name.clone(), key.to_string());
            let object = contained(|| self.reconciler.hooks.object_of(&key));
            let again = Box::pin(shadow.review(id, object, diverted, &leader.context.api)).await;
            if let Outcome::Succeeded { requeue } = &mut outcome {
                *requeue = requeue.iter().copied().chain(again).min();
            }
        }
        // The key, but no worker, waits here: acting on a cache that lacks our own writes would repeat them.
        let shown = async {
            until_shown(&self.dependencies.all(), &writes).await;
            if self.settings.is_paced && !writes.is_empty() {
                tokio::time::sleep(LONGEST_REST.min(REST_FACTOR * started.elapsed())).await;
            }
            let rest = self.creations.rest(&key, &writes);
            if !rest.is_zero() {
                tokio::time::sleep(rest).await;
            }
        };
        if leader.workers.token().run_until_cancelled(shown.boxed()).await.is_some() {
            self.queue.finish(key, outcome);
        }
    }

    async fn reconcile(&self, key: &Q, context: &Context) -> Result<Action, Failure> {
        let (Reconciler { reconcile, hooks, .. }, started) = (&self.reconciler, Instant::now());
        let mut context = context.clone();
        context.object = hooks.object_of(key);
        let running = reconcile(key.clone(), context);
        let result = match self.settings.timeout {
            Some(limit) => tokio::time::timeout(limit, running)
                .await
                .unwrap_or_else(|_| Err(format!("it did not finish within {limit:?}").into())),
            None => running.await,
        };
        let error = result.as_ref().err().map(|error| &**error as &dyn std::error::Error);
        hooks.inspectors.iter().for_each(|inspect| inspect(key, error, started.elapsed()));
        result
    }

    fn count_error(&self, key: &Q, message: String) {
        self.metrics.errors.inc();
        self.troubles.note(key, KeyState::Failing, &message);
    }

    fn conclude(
        &self,
        key: &Q,
        (ending, waiting): (Ending, Option<String>),
        has_written: bool,
        context: &Context,
    ) -> Outcome {
        let controller = &self.settings.name;
        let retry = |error: &Failure| Outcome::Failed {
            retry_after: failure::retry_after(error),
            woke_itself: has_written && !failure::has_lost_a_race(error),
        };
        match ending {
            Ending::Succeeded(action) => {
                match waiting {
                    Some(reason) => self.troubles.note(key, KeyState::Waiting, &reason),
                    None => self.troubles.clear(key),
                }
                Outcome::Succeeded { requeue: action.0 }
            }
            Ending::Held(doubt) => {
                tracing::debug!(controller, %key, %doubt, "write held back");
                if matches!(doubt, Doubt::Undecodable { .. } | Doubt::Unwatched(_)) {
                    self.count_error(key, client::Error::Held(doubt).to_string());
                }
                Outcome::Held
            }
            Ending::PutOff(error) => {
                tracing::debug!(controller, %key, %error, "reconcile put off");
                if self.troubles.keeps_losing(key) {
                    self.troubles.note(key, KeyState::Failing, &with_causes(&*error));
                }
                retry(&error)
            }
            Ending::Failed(error) => match self.ask_error_policy(key, &error) {
                Some(action) => {
                    self.report(key, &error, "reconcile failed; following the error policy");
                    Outcome::Handled { requeue: action.0, retry_after: failure::retry_after(&error) }
                }
                None if failure::may_be_a_race(&error) && !self.troubles.keeps_losing(key) => {
                    tracing::debug!(controller, %key, %error, "reconcile lost a race; retrying");
                    self.metrics.errors.inc();
                    retry(&error)
                }
                None => {
                    self.report(key, &error, "reconcile failed; retrying");
                    retry(&error)
                }
            },
            Ending::Terminal(error) => {
                self.report(key, &error, "reconcile failed; not retrying until something changes");
                Outcome::Succeeded { requeue: None }
            }
            Ending::Panicked(message) => {
                self.count_error(key, format!("panicked: {message}"));
                self.metrics.panics.inc();
                tracing::error!(controller, %key, panic = message, "reconcile panicked; retrying");
                if let Some(object) = contained(|| self.reconciler.hooks.object_of(key)) {
                    // Without the panic's text, which readers of this Namespace may not be meant to see.
                    let note = format!("{controller} panicked on this object; its log has the details");
                    context.events.warn(&object, "ReconcilePanic", note);
                }
                Outcome::Failed { retry_after: None, woke_itself: false }
            }
        }
    }

    fn ask_error_policy(&self, key: &Q, error: &Failure) -> Option<Action> {
        contained(|| self.reconciler.hooks.error_policy.as_ref()?(key, &**error))
    }

    fn report(&self, key: &Q, error: &Failure, message: &str) {
        let error = with_causes(&**error);
        tracing::warn!(controller = self.settings.name, %key, %error, "{message}");
        self.count_error(key, error);
    }
}

/// A panic in a controller's function costs that call. The panic hook has logged it.
fn contained<T>(call: impl FnOnce() -> Option<T>) -> Option<T> {
    std::panic::catch_unwind(AssertUnwindSafe(call)).ok().flatten()
}

/// Adds 1 to a gauge for as long as it lives.
struct Active<'a>(&'a prometheus::IntGauge);

impl<'a> Active<'a> {
    fn new(gauge: &'a prometheus::IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Active<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
