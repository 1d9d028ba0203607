//! The graceful stop. Each stage is joined before the next is cancelled.

use std::time::{Duration, Instant};

use regent_base::lifecycle::{Cause, Exit, Phase, Scope};

use super::{Supervisor, handover};
use crate::election::{Marks, ReleaseOutcome};

/// The limit for stages that end by themselves. Only a blocked runtime makes one reach it.
const PROMPTLY: Duration = Duration::from_secs(2);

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
                Stage::Workers => self.drain(&self.workers, drain_limit).await,
                Stage::Events => self.drain(&self.events, PROMPTLY).await,
                Stage::Lease => self.resign().await,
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
    async fn drain(&self, scope: &Scope, limit: Duration) {
        if let Err(laggards) = scope.stop(limit).await {
            self.gate.close();
            let reason = format!(
                "the drain overran {limit:.1?}, so the Lease is not released; still running: [{laggards}]"
            );
            self.tree.abort(Exit::DrainIncomplete, reason);
        }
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
