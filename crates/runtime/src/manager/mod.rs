//! Wires the cancellation tree, the election, the caches, the controllers and the server together.

mod controllers;
mod error;
#[doc(hidden)]
pub(crate) mod finding;
#[doc(hidden)]
pub(crate) mod inspector;
mod job;
mod leadership;
#[doc(hidden)]
pub(crate) mod status;
mod supervisor;

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use controllers::Entry;
pub use error::Error;
use error::Problem;
pub(crate) use job::Job;
pub use leadership::Leadership;
use prometheus::Registry;
use regent_base::log::LogWriter;

use crate::cache::Caches;
use crate::client::relay::Relay;
use crate::client::{Client, Cluster, FieldManager, Gate, Rate};
use crate::election::{Election, Fencing};
use crate::reconcile::shadow::Shadow;
use crate::reconcile::{self, QueueKey, Reconciler, Settings};
use crate::serve;
use crate::unstable::Remote;
use regent_base::lifecycle::{Cause, Exit, Notifier, Scope, Tree};
use regent_base::serve::Check;

/// Runs controllers on the one replica that holds a Lease, and stops them in order.
///
/// Every replica keeps its caches warm and serves health checks and metrics. SIGTERM or SIGINT starts a
/// graceful stop: readiness fails, reconciles finish, the Lease is released, watches end, the port closes.
///
/// ```no_run
/// use std::sync::Arc;
///
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use regent_runtime::{Action, Controller, Election, Manager, Server, Watch, kube};
///
/// #[tokio::main]
/// async fn main() -> Result<(), Box<dyn std::error::Error>> {
///     let mut manager = Manager::new(kube::Config::infer().await?)?;
///     manager.election(Some(Election::new("default", "greeter"))).serve(Server::http("0.0.0.0:8080".parse()?));
///     let maps = manager.cache(Watch::namespaced("default"));
///     manager.controller(Controller::new("greeter", &maps, async |map: Arc<ConfigMap>, _| {
///         println!("hello, {:?}", map.metadata.name);
///         Ok::<_, kube::Error>(Action::await_change())
///     }));
///     Ok(manager.run().await?)
/// }
/// ```
pub struct Manager {
    cluster: Cluster,
    registry: Registry,
    metrics: reconcile::Metrics,
    caches: Caches,
    tree: Tree,
    election: Option<Election>,
    /// The source of the event that announces a new leader.
    component: String,
    rate: Option<Rate>,
    field_manager: Option<FieldManager>,
    /// Whether it stands in for kube-controller-manager. Its controllers' names then mean the same in every program.
    is_stock: bool,
    /// The first thing that was wrong in a call that cannot fail.
    refusal: Option<String>,
    leadership: Leadership,
    notifier: Option<Arc<Notifier>>,
    shutdown_timeout: Duration,
    gate: Gate,
    shadow: Option<Arc<Shadow>>,
    pub(crate) compatibility: Option<tokio::sync::watch::Receiver<Option<status::Compatibility>>>,
    pub(crate) findings: Option<tokio::sync::watch::Receiver<Vec<finding::Finding>>>,
    /// A guard's. It competes for the Lease only while this is true.
    program_is_fit: Option<tokio::sync::watch::Receiver<bool>>,
    takes_signals: bool,
    linger: Duration,
    servers: Vec<Serving>,
    live_checks: Vec<Check>,
    ready_checks: Vec<Check>,
    leader_jobs: Vec<Job>,
    replica_jobs: Vec<Job>,
    controllers: Vec<Entry>,
    replica_work: Vec<ReplicaWork>,
}

type ReplicaWork = Box<dyn FnOnce(&Scope) + Send>;

pub(crate) struct Serving {
    pub(crate) options: serve::Options,
    pub(crate) authentication: Option<Client>,
    pub(crate) authorization: Option<Client>,
    pub(crate) config: serde_json::Value,
    pub(crate) guarded_routes: axum::Router,
    /// Set for a library user's server.
    pub(crate) own_routes: Option<axum::Router>,
}

impl Manager {
    /// A manager for the API server and identity that `config` names. Nothing is contacted yet.
    pub fn new(config: kube::Config) -> Result<Self, Error> {
        let registry = Registry::new();
        let cluster = Cluster::new(&config, &registry).map_err(Problem::Client)?;
        Ok(Self {
            metrics: reconcile::Metrics::new(&registry).map_err(Problem::Metrics)?,
            caches: Caches::new(&cluster, &registry).map_err(Problem::Metrics)?,
            cluster,
            registry,
            tree: Tree::default(),
            election: None,
            component: "regent".into(),
            rate: None,
            field_manager: None,
            is_stock: false,
            refusal: None,
            leadership: Leadership::new(),
            notifier: None,
            shutdown_timeout: Duration::from_secs(10),
            gate: Gate::endless(),
            shadow: None,
            compatibility: None,
            findings: None,
            program_is_fit: None,
            takes_signals: true,
            linger: Duration::ZERO,
            servers: Vec::new(),
            live_checks: Vec::new(),
            ready_checks: Vec::new(),
            leader_jobs: Vec::new(),
            replica_jobs: Vec::new(),
            controllers: Vec::new(),
            replica_work: Vec::new(),
        })
    }

    /// Sets the Lease that replicas compete for. With `None`, the default, this replica always leads.
    pub fn election(&mut self, election: Option<Election>) -> &mut Self {
        if self.shadow.is_none() {
            self.gate = if election.is_some() { Gate::default() } else { Gate::endless() };
            self.election = election;
        }
        self
    }

    /// Makes this replica a shadow, which takes no Lease and sends no write. Its controllers run all the same, and a
    /// write that they still want after `patience` is logged, counted and shown in `/status`.
    ///
    /// Only requests to the API server are held back. What your code does to other systems still happens.
    pub fn shadow(&mut self, patience: Duration) -> Result<&mut Self, Error> {
        self.shadow = Some(Arc::new(Shadow::new(patience, &self.registry).map_err(Problem::Metrics)?));
        (self.election, self.gate) = (None, Gate::diverting());
        Ok(self)
    }

    /// Tells whether this replica leads, to a route or a task for example.
    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Sets the field manager of every write that names none. The default is the name of the controller or task.
    pub fn field_manager(&mut self, name: &str) -> &mut Self {
        match FieldManager::new(name) {
            Ok(name) => self.field_manager = Some(name),
            Err(problem) => _ = self.refuse(problem),
        }
        self
    }

    /// Sets how long a stop waits for reconciles and tasks under way. The default is 10 s.
    pub fn shutdown_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.shutdown_timeout = timeout;
        self
    }

    /// Keeps serving for this long after the Lease is released, so that a Service can first take the replica out
    /// of rotation. The default is no time.
    pub fn linger(&mut self, time: Duration) -> &mut Self {
        self.linger = time;
        self
    }

    /// Gives each controller and leader's task a token bucket of its own. The Lease and the caches are never
    /// throttled. By default, or at a rate of zero or less, there is only a bound on requests in flight.
    pub fn rate_limit(&mut self, per_second: f64, burst: NonZeroU32) -> &mut Self {
        self.rate = (per_second > 0.).then_some(Rate { per_second, burst });
        self
    }

    /// What `/metrics` shows. Register your own metrics in it.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Adds a check to `/healthz`, `/livez` and `/readyz`. It runs at each request, so it must not block.
    pub fn liveness_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.live_checks.push(Check::new(name, check));
        self
    }

    /// Like [`Manager::liveness_check`], for `/readyz` alone.
    pub fn readiness_check(
        &mut self,
        name: &str,
        check: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> &mut Self {
        self.ready_checks.push(Check::new(name, check));
        self
    }

    /// Names what writes out your buffered log lines. An exit with code 3 or 4 calls it, and waits 100 ms at most.
    pub fn flush_log_with(&mut self, flush: impl Fn() + Send + Sync + 'static) -> &mut Self {
        self.tree.flush_log_with(flush);
        self
    }

    /// Shows the lines that `log` drops in `/metrics`, and writes it out before an exit with code 3 or 4.
    pub fn log_writer(&mut self, log: &LogWriter) -> Result<&mut Self, Error> {
        log.register(&self.registry).map_err(Problem::Metrics)?;
        let log = log.clone();
        Ok(self.flush_log_with(move || log.wait_until_written()))
    }

    /// Like [`Manager::run`], for a program that handles signals itself: the stop begins when `stop` resolves.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        self.takes_signals = false;
        let tree = self.tree.clone();
        let asked = async {
            stop.await;
            tree.stop(Cause::Requested);
            std::future::pending().await
        };
        tokio::select! {
            outcome = self.run() => outcome,
            never = asked => never,
        }
    }

    /// Runs until a signal or a failure stops it. Dropping the future starts the same graceful stop.
    ///
    /// Two endings do not return, because work could still be running that must not go on. If the Lease is
    /// lost, the process exits at once with code 3. If reconciles outlast the shutdown timeout, or a second
    /// signal arrives, it exits with code 4 and leaves the Lease to expire.
    pub async fn run(self) -> Result<(), Error> {
        Ok(supervisor::run(self).await?)
    }
}

impl std::fmt::Debug for Manager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Manager").field("election", &self.election).finish_non_exhaustive()
    }
}

/// For the rest of this crate.
impl Manager {
    pub(crate) fn caches(&self) -> &Caches {
        &self.caches
    }

    pub(crate) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn component(&mut self, name: &str) -> &mut Self {
        self.component = name.into();
        self
    }

    pub(crate) fn stand_in_for_stock(&mut self) -> &mut Self {
        const NAME: &str = "kube-controller-manager";
        self.is_stock = true;
        self.metrics.omit_controller_runtime();
        // Tools such as Argo CD are told to ignore this manager's fields, so ours keep the name.
        self.component(NAME).field_manager(NAME)
    }

    /// Makes [`Manager::run`] fail with `problem`.
    pub(crate) fn refuse(&mut self, problem: String) -> &mut Self {
        self.refusal.get_or_insert(problem);
        self
    }

    fn field_manager_of(&self, name: &str) -> FieldManager {
        self.field_manager.clone().unwrap_or_else(|| FieldManager::after(name))
    }

    /// A token request is a write, and a shadow needs no more than a reader's rights.
    fn account_of(&self, settings: &Settings) -> Option<&'static str> {
        settings.service_account.filter(|_| self.shadow.is_none())
    }

    pub(crate) fn notify(&mut self, notifier: Option<Notifier>) -> &mut Self {
        self.notifier = notifier.map(Arc::new);
        self
    }

    /// `end` is called in place of ending the process.
    pub(crate) fn remote(&self, end: impl Fn(Exit) + Send + Sync + 'static) -> Remote {
        self.tree.stand_in_for_process(end);
        Remote {
            tree: self.tree.clone(),
            leadership: self.leadership(),
            lease: self.election.as_ref().map(|it| it.lease.clone()),
        }
    }

    /// Call it once the election is set.
    pub(crate) fn relay(&mut self, is_fit: tokio::sync::watch::Receiver<bool>) -> (Relay, Tree) {
        self.program_is_fit = Some(is_fit);
        self.metrics.omit_controller_runtime();
        let needs_stamps = self.election.as_ref().is_some_and(|it| it.fencing == Fencing::Required);
        (Relay::new(self.cluster.clone(), self.gate.clone(), needs_stamps), self.tree.clone())
    }

    pub(crate) fn add_server(&mut self, serving: Serving) -> &mut Self {
        self.servers.push(serving);
        self
    }

    pub(crate) fn add_leader_job(&mut self, job: Job) -> &mut Self {
        self.leader_jobs.push(job);
        self
    }

    pub(crate) fn add_replica_job(&mut self, job: Job) -> &mut Self {
        self.replica_jobs.push(job);
        self
    }

    /// Serves with these options, asking the given servers to review access. `config` is shown at `/configz`.
    pub(crate) fn serve_as_stock(
        &mut self,
        options: serve::Options,
        authentication: Option<kube::Config>,
        authorization: Option<kube::Config>,
        (config, guarded_routes): (serde_json::Value, axum::Router),
    ) -> Result<&mut Self, Error> {
        let reviewer = |config: Option<kube::Config>| {
            let cluster =
                config.map(|config| self.cluster.sibling(&config)).transpose().map_err(Problem::Client)?;
            Ok::<_, Error>(cluster.map(|cluster| cluster.ungated("access-reviews")))
        };
        let (authentication, authorization) = (reviewer(authentication)?, reviewer(authorization)?);
        Ok(self.add_server(Serving {
            options,
            authentication,
            authorization,
            config,
            guarded_routes,
            own_routes: None,
        }))
    }

    pub(crate) fn add(&mut self, settings: Settings, reconciler: Reconciler<impl QueueKey>) -> &mut Self {
        self.controllers.push(Entry::new(settings, reconciler, &self.metrics));
        self
    }

    /// Starts work on every replica, in the informers' scope.
    pub(crate) fn beside_informers(&mut self, start: impl FnOnce(&Scope) + Send + 'static) -> &mut Self {
        self.replica_work.push(Box::new(start));
        self
    }
}
