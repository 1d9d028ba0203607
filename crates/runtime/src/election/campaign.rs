//! An election under way, as its owner sees it. Losing the Lease is not among its results: that ends the process.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use prometheus::{Registry, register_int_counter_with_registry, register_int_gauge_vec_with_registry};
use regent_base::lifecycle::{Moment, Scope, Tree};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::driver::Driver;
use super::fence::{Probe, Prober};
use super::lease::LeaseClient;
use super::machine::{Elector, Goal, ReleaseOutcome};
use super::watchdog::{LeaseLoss, Watchdog};
use super::workers::Workers;
use super::{DeadCaches, Election, FenceState, Fencing, Marks, OverlapCheck};
use crate::cache::{History, Key};
use crate::client::{Client, Cluster, FieldManager, Gate, Resource, Stamping};

/// How long other standbys leave the Lease to the one that has offered to relieve the leader.
const RIGHT_OF_WAY: Duration = Duration::from_secs(5);
/// A server's copy of the Lease usually lags by milliseconds. One that lags for longer must not keep a leader idle.
const FENCE_PATIENCE: Duration = Duration::from_millis(250);

/// What a replica brings to the election.
pub(crate) struct Candidate<'a> {
    pub(crate) election: Election,
    pub(crate) cluster: &'a Cluster,
    pub(crate) registry: &'a Registry,
    pub(crate) gate: Gate,
    pub(crate) tree: Tree,
    pub(crate) history: &'a Arc<History>,
    /// Where the leader's work runs.
    pub(crate) workers: Handle,
    /// The ServiceAccounts that its work acts as.
    pub(crate) accounts: Vec<&'static str>,
    /// Whether its work is a guarded program's.
    pub(crate) relays: bool,
    /// The controllers to record on the Lease, if any.
    pub(crate) controllers: Vec<String>,
    pub(crate) field_manager: FieldManager,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("cannot register the election's metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("cannot start the election's watchdog thread: {0}")]
    Thread(#[from] io::Error),
}

/// The Lease as last seen. All are `None` if it is missing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ObservedLease {
    pub(crate) holder: Option<Arc<str>>,
    pub(crate) version: Option<Arc<str>>,
    pub(crate) dead_caches: Option<DeadCaches>,
}

/// How the Lease came to be free.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AcquireReason {
    Missing,
    Released,
    Expired,
    /// An earlier attempt of ours had won, and its answer was lost.
    Reclaimed,
}

#[derive(Debug)]
pub(crate) struct Acquired {
    /// The resourceVersion at which the Lease was acquired.
    pub(crate) term: Arc<str>,
    pub(crate) lease_uid: Arc<str>,
    pub(crate) acquire_reason: AcquireReason,
    /// Every earlier term had ended by then.
    pub(crate) vacant_since: Moment,
    /// What the predecessor left, if it drained and released.
    pub(crate) marks: Marks,
}

#[derive(Clone, Debug, Default)]
pub(super) struct ElectionState {
    pub(super) acquisition: Option<Arc<Acquired>>,
    pub(super) release_outcome: Option<ReleaseOutcome>,
    /// When the driver last went round its loop.
    pub(super) pulse: Moment,
}

#[derive(Clone)]
pub(crate) struct Campaign {
    pub(crate) lease: Key,
    pub(crate) identity: Arc<str>,
    /// `None` until the server has answered.
    pub(crate) observed_lease: watch::Receiver<Option<ObservedLease>>,
    pub(crate) fence: watch::Receiver<FenceState>,
    pub(crate) fencing: Fencing,
    pub(crate) takeover: Option<Duration>,
    probe: Arc<Probe>,
    gate: Gate,
    goal: watch::Sender<Goal>,
    election_state: watch::Receiver<ElectionState>,
    client: Arc<LeaseClient>,
    patience: Duration,
    overlap_client: Option<Client>,
}

impl Campaign {
    /// Starts by observing. `scope` must run on a thread that no reconciler can block.
    pub(crate) fn start(candidate: Candidate<'_>, scope: &Scope) -> Result<Self, StartError> {
        let Candidate {
            election,
            cluster,
            registry,
            gate,
            tree,
            history,
            workers,
            accounts,
            relays,
            controllers,
            field_manager,
        } = candidate;
        let gauge = |name, help, label| register_int_gauge_vec_with_registry!(name, help, &[label], registry);
        let is_leader =
            gauge("leader_election_master_status", "1 while this replica holds the named Lease.", "name")?;
        // The random part tells apart two replicas on one host, and a process from its own predecessor.
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let identity: Arc<str> = format!("{host}_{}", uuid::Uuid::new_v4()).into();
        let (goal, goals) = watch::channel(Goal::Observe);
        let (hint, hints) = watch::channel(None);
        let (observed_lease, election_state) = (
            watch::Sender::new(None),
            watch::Sender::new(ElectionState { pulse: Moment::now(), ..ElectionState::default() }),
        );
        let probe = Arc::new(Probe {
            client: cluster.ungated("fence-probe"),
            election: election.clone(),
            accounts,
            relays,
        });
        let fence_state = gauge("regent_fence_state", "1 for the state that the fence is in.", "state")?;
        let prober = Prober::new(probe.clone(), gate.clone(), observed_lease.subscribe(), fence_state);
        let campaign = Self {
            lease: election.lease.clone(),
            identity: identity.clone(),
            observed_lease: observed_lease.subscribe(),
            fence: prober.state(),
            fencing: election.fencing,
            takeover: election.timing.takeover(),
            probe,
            gate: gate.clone(),
            goal,
            election_state: election_state.subscribe(),
            patience: election.timing.lease_duration,
            overlap_client: (!controllers.is_empty()).then(|| cluster.ungated("lease-overlap-check")),
            client: Arc::new(LeaseClient {
                // Its own, so that renewals never queue behind other requests.
                client: cluster.ungated_writer("leader-election", field_manager),
                election: election.clone(),
                identity: identity.clone(),
                controllers,
                marks: Default::default(),
                dead_caches: Default::default(),
                trail: history.trail(Resource::of::<Lease>(), None),
            }),
        };
        scope.spawn_until_stopped("probe of the fence", prober.run());

        let lease_loss = Arc::new(LeaseLoss::new(tree, gate, &election));
        let driver = Driver {
            elector: Elector::new(identity, election.timing),
            is_leader: is_leader.with_label_values(&[&*election.lease.name]),
            pauses: register_int_counter_with_registry!(
                "regent_lease_pauses_total",
                "Times that writes paused for a late renewal of the Lease, and then went on.",
                registry
            )?,
            lease: campaign.client.clone(),
            was_unanswered: false,
            _watchdog: Watchdog::start(lease_loss.clone())?,
            lease_loss,
            workers: Workers::new(workers, election.timing),
            goals,
            hints,
            observed_lease,
            election_state,
        };
        let watched = driver.lease.clone();
        scope.spawn_until_stopped("watch of the Lease", async move { watched.watch(&hint).await });
        scope.spawn_until_stopped("election", driver.run());
        Ok(campaign)
    }

    pub(crate) fn acquisition(&self) -> Option<Arc<Acquired>> {
        self.election_state.borrow().acquisition.clone()
    }

    /// `None` unless this replica leads and records its controllers.
    pub(crate) fn overlap_check(&self) -> Option<OverlapCheck> {
        let (client, term) = (self.overlap_client.clone()?, self.acquisition()?.term.clone());
        Some(OverlapCheck { client, lease: self.lease.clone(), term, renewals: Default::default() })
    }

    /// Competes, whenever it `is_fit` to lead, until the term begins.
    pub(crate) async fn win(&self, mut is_fit: watch::Receiver<bool>) -> Arc<Acquired> {
        let (mut election_state, mut fence) = (self.election_state.clone(), self.fence.clone());
        let (mut observed_lease, mut offer_seen) = (self.observed_lease.clone(), None);
        loop {
            if let Some(acquisition) = election_state.borrow_and_update().acquisition.clone() {
                return acquisition;
            }
            // A replica that could do no work must not keep the Lease from one that can.
            let can_work = (*fence.borrow_and_update() == FenceState::Live
                || self.fencing != Fencing::Required)
                & *is_fit.borrow_and_update();
            let successor =
                observed_lease.borrow_and_update().as_ref().and_then(|it| it.dead_caches.clone()?.successor);
            if let Some(other) = successor.filter(|successor| **successor != *self.identity) {
                offer_seen = offer_seen.filter(|(known, _)| *known == other).or(Some((other, Moment::now())));
            }
            let gives_way = offer_seen.as_ref().is_some_and(|(_, seen)| Moment::now() < *seen + RIGHT_OF_WAY);
            let goal = if can_work && !gives_way { Goal::Lead } else { Goal::Observe };
            self.goal.send_if_modified(|current| std::mem::replace(current, goal) != goal);
            tokio::select! {
                Ok(()) = election_state.changed() => {}
                Ok(()) = fence.changed() => {}
                Ok(()) = is_fit.changed() => {}
                // It is read every retry period, which also ends the giving way.
                Ok(()) = observed_lease.changed() => {}
                // The election has crashed, which stops the tree.
                else => std::future::pending().await,
            }
        }
    }

    /// Waits a moment for the fence to reach `term`. Until then it admits the writes of the term before.
    pub(crate) async fn await_fence(&self, term: &Arc<str>) {
        let stamping = self.gate.stamping().borrow().clone();
        let is_live = *self.fence.borrow() == FenceState::Live;
        if let (Stamping::As(principal), true) = (stamping, is_live) {
            let _ = tokio::time::timeout(FENCE_PATIENCE, self.probe.until_reached(principal, term)).await;
        }
    }

    /// Has the next renewals say that these caches are dead here.
    pub(crate) fn report_dead_caches(&self, caches: Vec<String>) {
        *self.client.dead_caches.lock() = caches;
    }

    /// Tells the leader that this standby has what it lacks. A failure only costs the time until the next try.
    pub(crate) async fn offer_to_lead(&self, stated: &DeadCaches) {
        if *self.goal.borrow() == Goal::Lead {
            tracing::info!(
                caches = stated.caches.join(","),
                "the leader has dead caches; offering to take over"
            );
            let _ = tokio::time::timeout(self.patience, self.client.offer(stated)).await;
        }
    }

    /// Shuts the gate and releases the Lease if it is ours, leaving `marks` for the next leader.
    pub(crate) async fn resign(&self, marks: Marks) -> ReleaseOutcome {
        self.client.marks.get_or_init(|| marks);
        self.goal.send_replace(Goal::Resign);
        let mut election_state = self.election_state.clone();
        let release_outcome = election_state
            .wait_for(|election_state| election_state.release_outcome.is_some())
            .await
            .map(|election_state| election_state.release_outcome);
        release_outcome.ok().flatten().unwrap_or(ReleaseOutcome::Unreachable)
    }

    /// Fails if the driver has stalled, in which case this replica would never take over.
    pub(crate) fn check(&self) -> Result<(), String> {
        let silence = Moment::now().since(self.election_state.borrow().pulse);
        if silence > self.patience && *self.goal.borrow() != Goal::Resign {
            return Err(format!("the election has made no step for {silence:.0?}"));
        }
        Ok(())
    }
}
