//! The life of a manager, from binding its port to closing it.
//!
//! It runs on a thread of its own, together with the election. Everything else runs on the caller's runtime,
//! so whatever a reconciler does to that runtime, the stop still keeps to its time limits.

mod dead_caches;
mod handover;
mod overlap;
mod service_notify;
mod start;
mod stop;
mod undecodable;

use std::cell::Cell;
use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use regent_base::lifecycle::{Cause, Notifier, Scope, SignalListener, Tree};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::error::Problem;
use super::{Manager, Serving};
use crate::cache::Caches;
use crate::client::Gate;
use crate::election::Campaign;
use crate::serve::Server;

/// The scopes of one manager, in the order in which they stop.
struct Supervisor {
    tree: Tree,
    gate: Gate,
    workers: Scope,
    events: Scope,
    election: Scope,
    tasks: Option<Scope>,
    informers: Scope,
    servers: Scope,
    service_notify: Scope,
    notifier: Option<Arc<Notifier>>,
    campaign: Option<Campaign>,
    caches: Caches,
    /// Whether the caches have been held to the previous leader's writes, and so can vouch for them.
    has_taken_over: Cell<bool>,
    /// Dropped once the Lease has been dealt with.
    resigning: Cell<Option<mpsc::Sender<Infallible>>>,
}

/// Stops the manager if the future that runs it is dropped.
struct StopOnDrop {
    tree: Tree,
    takeover: Option<Duration>,
    resigned: mpsc::Receiver<Infallible>,
}

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        match self.takeover.filter(|_| thread::panicking()) {
            // The process is about to end, so the release must be waited for here.
            Some(limit) => {
                self.tree.stop(Cause::Failed { component: "the program".into(), reason: "panicked".into() });
                let _ = self.resigned.recv_timeout(limit);
            }
            None => self.tree.stop(Cause::Requested),
        }
    }
}

pub(super) async fn run(manager: Manager) -> Result<(), Problem> {
    let (resigning, resigned) = mpsc::channel();
    let takeover = manager.election.as_ref().and_then(|election| election.timing.takeover());
    let _stop = StopOnDrop { tree: manager.tree.clone(), takeover, resigned };
    if let Some(problem) = &manager.refusal {
        return Err(Problem::Usage(problem.clone()));
    }
    if let Some(election) = &manager.election {
        election.validate().map_err(Problem::Timing)?;
    }
    manager
        .caches
        .declared()
        .iter()
        .try_for_each(|cache| cache.source().validate())
        .map_err(Problem::Usage)?;
    let mut names = HashSet::new();
    if let Some(twin) = manager.controllers.iter().find(|entry| !names.insert(&entry.settings.name)) {
        return Err(Problem::DuplicateName(twin.settings.name.clone()));
    }
    manager.metrics.register_controller_runtime(&manager.registry);
    manager.leadership.follow(&manager.gate);
    let callers_runtime = Handle::current();
    let (report, outcome) = oneshot::channel();
    let supervise = move || {
        let runtime = Builder::new_current_thread().enable_all().build().map_err(Problem::Threads);
        let _ = report.send(runtime.and_then(|runtime| {
            let outcome = runtime.block_on(supervise(manager, callers_runtime, resigning));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        }));
    };
    let thread =
        thread::Builder::new().name("regent-control".into()).spawn(supervise).map_err(Problem::Threads)?;
    let outcome = outcome.await;
    let _ = thread.join();
    outcome.unwrap_or_else(|_| {
        Err(Problem::Failed(Cause::Failed { component: "the supervisor".into(), reason: "panicked".into() }))
    })
}

async fn supervise(
    mut manager: Manager,
    runtime: Handle,
    resigning: mpsc::Sender<Infallible>,
) -> Result<(), Problem> {
    let tree = manager.tree.clone();
    let scope = || tree.scope(runtime.clone());
    let mut supervisor = Supervisor {
        gate: manager.gate.clone(),
        workers: scope(),
        events: scope(),
        election: tree.scope(Handle::current()),
        tasks: (!manager.replica_jobs.is_empty()).then(scope),
        informers: scope(),
        servers: scope(),
        service_notify: tree.scope(Handle::current()),
        notifier: manager.notifier.clone(),
        campaign: None,
        caches: manager.caches.clone(),
        has_taken_over: Cell::new(false),
        resigning: Some(resigning).into(),
        tree: tree.clone(),
    };
    let workers = supervisor.workers.clone();
    let unfinished = move || format!("still running: [{}]", workers.laggards());
    let signals = manager.takes_signals.then(|| SignalListener::start(tree.clone(), unfinished, || ()));
    let _signals = signals.transpose().map_err(Problem::Threads)?;

    // The port comes first: a replica that cannot be probed must not become the leader.
    let bind = |serving: Serving| {
        let explain = if serving.own_routes.is_some() { Problem::of_own_server } else { Problem::Serve };
        Ok((Server::bind(serving.options.clone()).map_err(explain)?, serving))
    };
    let servers = manager.servers.drain(..).map(bind).collect::<Result<Vec<_>, Problem>>()?;
    supervisor.campaign = supervisor.observe_election(&manager, &runtime)?;
    for (server, serving) in servers {
        let _on_callers_runtime = runtime.enter();
        server.start(&supervisor.servers, supervisor.endpoints(&manager, serving));
    }

    supervisor.start_service_notify(&manager, runtime);

    let (drain_limit, linger, shadow) = (manager.shutdown_timeout, manager.linger, manager.shadow.clone());
    let cause = tokio::select! {
        // If both are ready the stop wins, so a replica that is stopping starts no controller.
        biased;
        cause = tree.stopping() => cause,
        () = supervisor.warm_up_and_lead(manager) => tree.stopping().await,
    };
    supervisor.stop(&cause, drain_limit, linger).await;
    if let Some(shadow) = shadow {
        tracing::info!("shadow: {}", shadow.summary());
    }
    match cause {
        Cause::Signal(_) | Cause::Requested => Ok(()),
        Cause::Failed { .. } => Err(Problem::Failed(cause)),
    }
}
