//! An election under way, as its owner sees it. Losing the Lease is not among its results: that ends the process.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use prometheus::{Registry, register_int_gauge_vec_with_registry};

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::driver::Driver;
use super::fence::{Probe, Prober};
use super::lease::LeaseClient;
use super::machine::{Elector, Farewell, Goal};
use super::watchdog::{Fate, Watchdog};
use super::{DeadCaches, Election, FenceState, Fencing, Marks, Survey};
use crate::cache::{History, Key};
use crate::client::{Client, Cluster, Gate, Resource};
use crate::lifecycle::{Moment, Scope, Tree};

/// How long other standbys leave the Lease to the one that has offered to relieve the leader.
const RIGHT_OF_WAY: Duration = Duration::from_secs(5);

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
    /// The controllers to record on the Lease, if any.
    pub(crate) controllers: Vec<String>,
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
pub(crate) struct Sighting {
    pub(crate) holder: Option<Arc<str>>,
    pub(crate) version: Option<Arc<str>>,
    pub(crate) dead_caches: Option<DeadCaches>,
}

/// How the Lease came to be free.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Vacancy {
    Missing,
    Released,
    Expired,
    /// An earlier attempt of ours had won, and its answer was lost.
    Reclaimed,
}

#[derive(Debug)]
pub(crate) struct Victory {
    /// The resourceVersion at which the Lease was acquired.
    pub(crate) term: Arc<str>,
    pub(crate) lease_uid: Arc<str>,
    pub(crate) vacancy: Vacancy,
    /// Every earlier term had ended by then.
    pub(crate) vacant_since: Moment,
    /// What the predecessor left, if it drained and released.
    pub(crate) marks: Marks,
}

#[derive(Clone, Debug, Default)]
pub(super) struct News {
    pub(super) victory: Option<Arc<Victory>>,
    pub(super) farewell: Option<Farewell>,
    /// When the driver last went round its loop.
    pub(super) pulse: Moment,
}

#[derive(Clone)]
pub(crate) struct Campaign {
    pub(crate) lease: Key,
    pub(crate) identity: Arc<str>,
    /// `None` until the server has answered.
    pub(crate) sighting: watch::Receiver<Option<Sighting>>,
    pub(crate) fence: watch::Receiver<FenceState>,
    pub(crate) fencing: Fencing,
    goal: watch::Sender<Goal>,
    news: watch::Receiver<News>,
    client: Arc<LeaseClient>,
    patience: Duration,
    surveyor: Option<Client>,
}

impl Campaign {
    /// Starts by observing. `scope` must run on a thread that no reconciler can block.
    pub(crate) fn start(candidate: Candidate<'_>, scope: &Scope) -> Result<Self, StartError> {
        let Candidate { election, cluster, registry, gate, tree, history, workers, accounts, controllers } =
            candidate;
        let gauge = |name, help, label| register_int_gauge_vec_with_registry!(name, help, &[label], registry);
        let is_leader =
            gauge("leader_election_master_status", "1 while this replica holds the named Lease.", "name")?;
        // The random part tells apart two replicas on one host, and a process from its own predecessor.
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let identity: Arc<str> = format!("{host}_{}", uuid::Uuid::new_v4()).into();
        let (goal, goals) = watch::channel(Goal::Observe);
        let (hint, hints) = watch::channel(None);
        let (sighting, news) =
            (watch::Sender::new(None), watch::Sender::new(News { pulse: Moment::now(), ..News::default() }));
        let probe = Probe { client: cluster.ungated("fence-probe"), election: election.clone(), accounts };
        let fence_state = gauge("regent_fence_state", "1 for the state that the fence is in.", "state")?;
        let prober = Prober::new(probe, gate.clone(), sighting.subscribe(), fence_state);
        let campaign = Self {
            lease: election.lease.clone(),
            identity: identity.clone(),
            sighting: sighting.subscribe(),
            fence: prober.state(),
            fencing: election.fencing,
            goal,
            news: news.subscribe(),
            patience: election.timing.lease_duration,
            surveyor: (!controllers.is_empty()).then(|| cluster.ungated("lease-survey")),
            client: Arc::new(LeaseClient {
                // Its own, so that renewals never queue behind other requests.
                client: cluster.ungated("leader-election"),
                election: election.clone(),
                identity: identity.clone(),
                controllers,
                marks: Default::default(),
                dead_caches: Default::default(),
                trail: history.trail(Resource::of::<Lease>(), None),
            }),
        };
        scope.spawn_until_stopped("probe of the fence", prober.run());

        let fate = Arc::new(Fate::new(tree, gate, &election));
        let driver = Driver {
            elector: Elector::new(identity, election.timing),
            is_leader: is_leader.with_label_values(&[&*election.lease.name]),
            lease: campaign.client.clone(),
            was_unanswered: false,
            _watchdog: Watchdog::start(fate.clone())?,
            fate,
            workers,
            goals,
            hints,
            sighting,
            news,
        };
        let watched = driver.lease.clone();
        scope.spawn_until_stopped("watch of the Lease", async move { watched.watch(&hint).await });
        scope.spawn_until_stopped("election", driver.run());
        Ok(campaign)
    }

    pub(crate) fn victory(&self) -> Option<Arc<Victory>> {
        self.news.borrow().victory.clone()
    }

    /// `None` unless this replica leads and records its controllers.
    pub(crate) fn survey(&self) -> Option<Survey> {
        let (client, term) = (self.surveyor.clone()?, self.victory()?.term.clone());
        Some(Survey { client, lease: self.lease.clone(), term, renewals: Default::default() })
    }

    /// Competes until the term begins.
    pub(crate) async fn win(&self) -> Arc<Victory> {
        let (mut news, mut fence) = (self.news.clone(), self.fence.clone());
        let (mut sighting, mut offer_seen) = (self.sighting.clone(), None);
        loop {
            if let Some(victory) = news.borrow_and_update().victory.clone() {
                return victory;
            }
            // A replica that could do no work must not keep the Lease from one that can.
            let can_work =
                *fence.borrow_and_update() == FenceState::Live || self.fencing != Fencing::Required;
            let successor =
                sighting.borrow_and_update().as_ref().and_then(|it| it.dead_caches.clone()?.successor);
            if let Some(other) = successor.filter(|successor| **successor != *self.identity) {
                offer_seen = offer_seen.filter(|(known, _)| *known == other).or(Some((other, Moment::now())));
            }
            let gives_way = offer_seen.as_ref().is_some_and(|(_, seen)| Moment::now() < *seen + RIGHT_OF_WAY);
            let goal = if can_work && !gives_way { Goal::Lead } else { Goal::Observe };
            self.goal.send_if_modified(|current| std::mem::replace(current, goal) != goal);
            tokio::select! {
                Ok(()) = news.changed() => {}
                Ok(()) = fence.changed() => {}
                // It is read every retry period, which also ends the giving way.
                Ok(()) = sighting.changed() => {}
                // The election has crashed, which stops the tree.
                else => std::future::pending().await,
            }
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
    pub(crate) async fn resign(&self, marks: Marks) -> Farewell {
        self.client.marks.get_or_init(|| marks);
        self.goal.send_replace(Goal::Resign);
        let mut news = self.news.clone();
        let farewell = news.wait_for(|news| news.farewell.is_some()).await.map(|news| news.farewell);
        farewell.ok().flatten().unwrap_or(Farewell::Unreachable)
    }

    /// Fails if the driver has stalled, in which case this replica would never take over.
    pub(crate) fn check(&self) -> Result<(), String> {
        let silence = Moment::now().since(self.news.borrow().pulse);
        if silence > self.patience && *self.goal.borrow() != Goal::Resign {
            return Err(format!("the election has made no step for {silence:.0?}"));
        }
        Ok(())
    }
}
