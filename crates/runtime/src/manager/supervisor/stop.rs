//! The graceful stop. Each stage is joined before the next is cancelled.

use std::time::{Duration, Instant};

use regent_base::lifecycle::{Cause, Exit, Phase, Scope};

use super::{Supervisor, handover};
use crate::election::{Marks, ReleaseOutcome};

/// The limit for stages that end by themselves. Only a blocked runtime makes one reach it.
const PROMPTLY: Duration = Duration::from_secs(2);
/// How long a stage of a failed leader's drain has to end in the usual way, with a quick takeover.
const FAILED_DRAIN: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// First, while the Lease is still renewed and the caches still move: a reconcile may need both to end.
    Workers,
    /// After the workers, who record events to the last; before the release, since events are writes.
    Events,
    /// After every write, so that the next leader starts from all that this one did.
    Lease,
    /// A library user's work on every replica. It may need the caches and the servers to its end.
    Tasks,
    /// After the release, so that the next leader does not wait for them.
    Informers,
    /// Last, so that probes and scrapes are answered throughout, and the kubelet does not kill the drain.
    Servers,
}

impl Supervisor {
    /// Readiness needs no stage: it has failed since the tree began to stop.
    pub(super) async fn stop(&self, cause: &Cause, drain_limit: Duration, linger: Duration) {
        tracing::info!(%cause, "stopping; no longer ready");
        self.notifier.iter().for_each(|notifier| notifier.report(Phase::Stopping, "stopping"));

        for stage in
            [Stage::Workers, Stage::Events, Stage::Lease, Stage::Tasks, Stage::Informers, Stage::Servers]
        {
            let started = Instant::now();
            match stage {
                Stage::Workers => self.drain(&self.workers, drain_limit, cause).await,
                Stage::Events => self.drain(&self.events, PROMPTLY, cause).await,
                Stage::Lease => {
                    self.resign().await;
                    self.resigning.take();
                }
                Stage::Tasks if self.tasks.is_none() && linger.is_zero() => continue,
                Stage::Tasks => {
                    // Before anything that a route may depend on has stopped.
                    tokio::time::sleep(linger).await;
                    if let Some(tasks) = &self.tasks
                        && let Err(laggards) = tasks.stop(drain_limit).await
                    {
                        let reason = format!("tasks overran {drain_limit:.1?}; still running: [{laggards}]");
                        self.tree.abort(Exit::DrainIncomplete, reason);
                    }
                }
                Stage::Informers => self.informers.stop_or_warn(PROMPTLY).await,
                Stage::Servers => self.servers.stop_or_warn(PROMPTLY).await,
            }
            tracing::info!(?stage, took = ?started.elapsed(), "stage stopped");
        }
        self.service_notify.stop_or_warn(PROMPTLY).await;
    }

    /// A task that outlasts `limit` may still write, so the Lease is not released: the next leader must wait
    /// out the term.
    async fn drain(&self, scope: &Scope, limit: Duration, cause: &Cause) {
        let drained = tokio::select! {
            biased;
            drained = scope.stop(limit) => drained,
            () = self.give_up_after_a_failure(cause) => self.release_and_exit(cause).await,
        };
        if let Err(laggards) = drained {
            self.gate.close();
            let reason = format!(
                "the drain overran {limit:.1?}, so the Lease is not released; still running: [{laggards}]"
            );
            self.tree.abort(Exit::DrainIncomplete, reason);
        }
    }

    /// A leader that has failed may never finish its drain, and a standby that takes over quickly is waiting.
    async fn give_up_after_a_failure(&self, cause: &Cause) {
        let leading = self.campaign.as_ref().filter(|campaign| campaign.acquisition().is_some());
        let (Cause::Failed { .. }, Some(takeover)) = (cause, leading.and_then(|campaign| campaign.takeover))
        else {
            return std::future::pending().await;
        };
        tokio::time::sleep(FAILED_DRAIN).await;
        self.gate.close();
        // The Lease is still being renewed, so a long wait for answers would be worse than a crash.
        let shut = Instant::now();
        while self.gate.unanswered().is_awaited() && shut.elapsed() < takeover / 4 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// What still runs cannot write, but it may do other work that is the leader's alone.
    async fn release_and_exit(&self, cause: &Cause) -> ! {
        if self.gate.unanswered().is_none() {
            self.resign().await;
        } else {
            tracing::warn!("a write may still be in flight, so the Lease is left to expire");
        }
        self.tree.abort(Exit::Failure, format!("{cause}; not waiting for: [{}]", self.workers.laggards()))
    }

    async fn resign(&self) {
        if let Some(campaign) = &self.campaign {
            let marks = if self.has_taken_over.get() {
                handover::marks(&self.caches.declared()).await
            } else {
                Marks::new()
            };
            match campaign.resign(marks).await {
                ReleaseOutcome::Released => tracing::info!("released the Lease"),
                ReleaseOutcome::NotHeld => {}
                ReleaseOutcome::Unreachable => {
                    tracing::warn!("cannot release the Lease; the next leader must wait until it expires")
                }
            }
        }
        self.gate.close();
        self.election.stop_or_warn(PROMPTLY).await;
    }
}
