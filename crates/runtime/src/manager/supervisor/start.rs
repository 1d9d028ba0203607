//! Start-up: serve, fill the caches, campaign, run the workers.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use regent_base::serve::Check;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::service_notify::ServiceNotify;
use super::{Supervisor, dead_caches, handover, overlap, undecodable};
use crate::cache::{Health, SharedCache};
use crate::client::{Client, Rate, Resource, Writer};
use crate::election::{Campaign, Candidate, FenceState, Fencing};
use crate::manager::controllers::Entry;
use crate::manager::error::Problem;
use crate::manager::{Manager, Serving, status};
use crate::reconcile::{Context, LeaderContext, ObjectRef, Recorder, Settings};
use crate::serve::Endpoints;

/// How long the first look at the Lease may hold up the informers.
const FIRST_LOOK: Duration = Duration::from_secs(1);
/// How long caches may hold up the campaign. After that they hold back only the controllers that need them.
const WARM_UP: Duration = Duration::from_secs(15);

impl Supervisor {
    pub(super) fn observe_election(
        &self,
        manager: &Manager,
        workers: &Handle,
    ) -> Result<Option<Campaign>, Problem> {
        let Some(election) = manager.election.clone() else { return Ok(None) };
        // A fence that is older than a feature must stay live for the other controllers when that is turned on.
        let lasting = manager.controllers.iter().filter(|entry| !entry.settings.may_be_idle());
        let accounts = lasting.filter_map(|entry| manager.account_of(&entry.settings));
        let names = manager.controllers.iter().map(|entry| entry.settings.name.clone());
        let candidate = Candidate {
            election,
            cluster: &manager.cluster,
            registry: &manager.registry,
            gate: self.gate.clone(),
            tree: self.tree.clone(),
            history: &self.caches.history,
            workers: workers.clone(),
            accounts: accounts.collect(),
            relays: manager.program_is_fit.is_some(),
            controllers: names.filter(|_| manager.is_stock).collect(),
            field_manager: manager.field_manager_of("leader-election"),
        };
        Campaign::start(candidate, &self.election).map(Some).map_err(Problem::Election)
    }

    /// Those of liveness, and those of readiness.
    fn checks(&self, manager: &Manager) -> (Vec<Check>, Vec<Check>) {
        let election =
            self.campaign.clone().map(|campaign| Check::new("leaderElection", move || campaign.check()));
        let tree = self.tree.clone();
        let shutdown = Check::new("shutdown", move || match tree.is_stopping() {
            true => Err("the process is stopping".into()),
            false => Ok(()),
        });
        let fence =
            self.campaign.clone().filter(|campaign| campaign.fencing == Fencing::Required).map(|campaign| {
                Check::new("fence", move || match *campaign.fence.borrow() {
                    FenceState::Live => Ok(()),
                    state => Err(format!("the fence is required, and is {}", state.as_str())),
                })
            });
        let unread = caches_check(manager);
        let live = election.into_iter().chain(manager.controllers.iter().map(Entry::liveness));
        // A library user's server would leave its Service on every replica at once, for one broken kind.
        let dead = manager.is_stock.then(|| dead_caches::check(needed_caches(manager)));
        let ready = manager
            .controllers
            .iter()
            .map(Entry::readiness)
            .chain(unread)
            .chain(dead)
            .chain(fence)
            .chain([shutdown]);
        (
            live.chain(manager.live_checks.clone()).collect(),
            ready.chain(manager.ready_checks.clone()).collect(),
        )
    }

    pub(super) fn start_service_notify(&self, manager: &Manager, workers: Handle) {
        let Some(notifier) = self.notifier.clone() else { return };
        let (live, ready) = self.checks(manager);
        let service_notify =
            ServiceNotify { notifier, workers, campaign: self.campaign.clone(), live, ready };
        self.service_notify.spawn_until_stopped("service manager's notices", service_notify.run());
    }

    pub(super) fn endpoints(&self, manager: &Manager, serving: Serving) -> Endpoints {
        let (live, ready) = self.checks(manager);
        let reporters = manager.controllers.iter().map(|entry| entry.reporter.clone()).collect();
        let to_kube = |client: Client| client.to_kube(&manager.cluster.default_namespace);
        Endpoints {
            live,
            ready,
            metrics: manager.registry.clone(),
            config: serving.config,
            routes: status::route(
                self.campaign.clone(),
                reporters,
                manager.caches.history.clone(),
                manager.shadow.clone(),
                manager.compatibility.clone(),
                manager.findings.clone(),
            )
            .merge(serving.guarded_routes),
            open_routes: serving.own_routes,
            authentication: serving.authentication.map(to_kube),
            authorization: serving.authorization.map(to_kube),
        }
    }

    pub(super) async fn warm_up_and_lead(&self, mut manager: Manager) {
        for (job, scope) in
            std::mem::take(&mut manager.replica_jobs).into_iter().zip(self.tasks.iter().cycle())
        {
            let client = match manager.shadow {
                // A shadow's gate turns every write aside.
                Some(_) => self.client(&manager, &Settings::new(&job.name)),
                None => manager.cluster.ungated_writer(&job.name, manager.field_manager_of(&job.name)),
            };
            job.start(scope, client, manager.cluster.default_namespace.clone());
        }
        if let Some(campaign) = &self.campaign {
            // Lists that begin after the Lease was seen to be free need not be repeated on winning it.
            let _ = timeout(FIRST_LOOK, campaign.observed_lease.clone().wait_for(Option::is_some)).await;
        }
        let caches = manager.caches.declared();
        for cache in &caches {
            manager.caches.inform(cache.clone(), &self.informers);
        }
        manager.replica_work.drain(..).for_each(|start| start(&self.informers));
        let answered = caches.iter().map(|cache| async {
            let _ = cache.status().wait_for(|status| status.health != Health::Filling).await;
        });
        let _ = timeout(WARM_UP, join_all(answered)).await;

        if let Some(campaign) = self.campaign.clone() {
            let looking = dead_caches::look_after(needed_caches(&manager), campaign, self.tree.clone());
            self.informers.spawn_until_stopped("look-out for dead caches", looking);
        }
        self.win(&manager).await;
        let events = self.context(&manager, &Settings::new(&manager.component)).events;
        let warnings = undecodable::warn_of(self.caches.clone(), events);
        self.workers.spawn_until_stopped("warnings of undecodable objects", warnings);
        for job in std::mem::take(&mut manager.leader_jobs) {
            let client = self.client(&manager, &Settings::new(&job.name));
            job.start(&self.workers, client, manager.cluster.default_namespace.clone());
        }
        let controllers = std::mem::take(&mut manager.controllers);
        let start = |entry: Entry| {
            report_if_inactive(&entry.settings);
            let context = self.context(&manager, &entry.settings);
            entry.start(LeaderContext {
                context,
                workers: self.workers.clone(),
                history: self.caches.history.clone(),
                shadow: manager.shadow.clone(),
            });
        };
        overlap::start_unclaimed(
            controllers,
            self.campaign.as_ref().and_then(Campaign::overlap_check),
            start,
        )
        .await;
    }

    /// Waits for the term to begin.
    async fn win(&self, manager: &Manager) {
        let Some(campaign) = &self.campaign else { return };
        let is_fit = manager.program_is_fit.clone().unwrap_or_else(|| tokio::sync::watch::channel(true).1);
        let acquisition = campaign.win(is_fit).await;
        let catching_up =
            handover::catch_up(self.caches.clone(), campaign.clone(), acquisition.clone()).await;
        self.workers.spawn_until_stopped("catching up", catching_up);
        self.has_taken_over.set(true);
        let lease = ObjectRef::unversioned(&Resource::of::<Lease>(), &campaign.lease, &acquisition.lease_uid);
        let events = self.context(manager, &Settings::new(&manager.component)).events;
        events.note(&lease, "LeaderElection", format!("{} became leader", campaign.identity));
    }

    fn client(&self, manager: &Manager, settings: &Settings) -> Client {
        let (speed, size) = settings.rate_factors;
        manager.cluster.gated(Writer {
            name: &settings.name,
            service_account: manager.account_of(settings),
            field_manager: manager.field_manager_of(&settings.name),
            rate: manager.rate.map(|rate| Rate {
                per_second: rate.per_second * f64::from(speed.get()),
                burst: rate.burst.saturating_mul(size),
            }),
            gate: &self.gate,
            observer: self.caches.observer(),
            draining: self.workers.token(),
        })
    }

    fn context(&self, manager: &Manager, settings: &Settings) -> Context {
        let client = self.client(manager, settings);
        let events = Recorder::start(settings, client.clone(), &manager.metrics, &self.events);
        let namespace = manager.cluster.default_namespace.clone();
        Context::new(client, events, namespace, self.workers.runtime().clone(), self.workers.token().clone())
    }
}

/// The built-in controllers also keep caches that they can work without. Of a library user's, we cannot tell.
fn needed_caches(manager: &Manager) -> dead_caches::Needed {
    let (declared, is_stock) = (manager.caches.declared(), manager.is_stock);
    let controllers = Vec::from_iter(manager.controllers.iter().map(|entry| entry.settings.clone()));
    Arc::new(move || {
        let working = Vec::from_iter(controllers.iter().filter(|settings| !settings.is_idle()));
        let is_needed = |cache: &&Arc<SharedCache>| !is_stock || working.iter().any(|it| it.awaits(cache));
        declared.iter().filter(is_needed).cloned().collect()
    })
}

/// For caches that no controller's own check covers, such as one that a route reads.
fn caches_check(manager: &Manager) -> Option<Check> {
    let mut caches = manager.caches.declared();
    caches.retain(|cache| !manager.controllers.iter().any(|entry| entry.settings.awaits(cache)));
    let is_needed = !caches.is_empty() && !manager.is_stock;
    is_needed.then(|| {
        Check::new("caches", move || match caches.iter().find(|cache| !cache.status().borrow().is_ready()) {
            Some(cache) => Err(format!("the cache of {} is not filled", cache.source().resource)),
            None => Ok(()),
        })
    })
}

fn report_if_inactive(settings: &Arc<Settings>) {
    if let Some(cache) = settings
        .caches
        .iter()
        .find(|cache| cache.status().borrow().health == Health::NotServed && !cache.is_idle())
    {
        let resource = &cache.source().resource;
        tracing::warn!(controller = settings.name, "inactive until the API server serves {resource}");
    }
}
