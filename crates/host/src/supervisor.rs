//! The life of the supervisor, from locking its directory to closing its port.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::Registry;
use regent_base::lifecycle::{Cause, Notifier, Phase, Scope, Tree};
use regent_base::serve::{Check, PlainServer};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;

use super::config::{Checked, Config, ConfigError};
use super::control::{Desk, Request};
use super::launch::aside;
use super::lock::StateLock;
use super::monitor::Watcher;
use super::os::{self, Records};
use super::run::{Runner, await_kill};
use super::state::Shared;
use super::status::{Report, State};
use super::{holds, metrics, plan};

/// The limit for stages that end by themselves.
const PROMPTLY: Duration = Duration::from_secs(2);
/// After this, most of the code that has run will not run again.
const START_UP: Duration = Duration::from_secs(3);
/// Long enough for a repair that has begun to ask for its restart.
const REPAIR_LIMIT: Duration = Duration::from_secs(45);
/// What an earlier supervisor left holds everything back for this long, and after that only its own successor.
const LEFTOVER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot use the stateDir {path}: {1}", path = .0.display())]
    StateDir(PathBuf, io::Error),
    #[error("cannot read the holds in {path}: {1}; correct the file, or delete it to resume everything", path = .0.display())]
    Holds(PathBuf, io::Error),
    #[error("cannot bind {0}: {1}; stop what uses the port, or change `listen`")]
    Bind(SocketAddr, io::Error),
    #[error("cannot adopt orphaned processes: {0}")]
    Orphans(io::Error),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// Beside the monitors, which begin no repair once the stop has.
    Processes,
    Monitors,
    /// After all that starts commands.
    Probes,
    /// After the last child, whose last words may say why it was slow.
    Output,
    /// Last, so that the stop can be watched and orphans are reaped throughout.
    Servers,
}

pub struct Supervisor {
    tree: Tree,
    host_state: Shared,
    records: Arc<Records>,
    runs: Scope,
    monitors: Scope,
    servers: Scope,
    /// Ends the warden. It is outside the tree, since an abort cancels that and leaves the warden its work.
    dismissal: CancellationToken,
    /// Dropped last: the next supervisor must not start while anything of ours runs.
    _lock: StateLock,
}

impl Supervisor {
    /// Takes the directory and the port. Call it on a single-threaded runtime on the main thread, which is the
    /// thread that the kernel gives orphans to. `load` is called again whenever `hangups` is notified.
    pub async fn start(
        config: &Config,
        load: impl Fn() -> Result<Checked, ConfigError> + Send + Sync + 'static,
        hangups: Arc<Notify>,
        tree: Tree,
        registry: Registry,
    ) -> Result<Self, StartError> {
        let Config { listen, state_dir, .. } = config;
        let in_state_dir = |error| StartError::StateDir(state_dir.clone(), error);
        let lock = StateLock::take(state_dir).await.map_err(in_state_dir)?;
        let holds =
            holds::load(state_dir).map_err(|error| StartError::Holds(holds::path(state_dir), error))?;
        let bind = |address| PlainServer::bind(address).map_err(|error| StartError::Bind(address, error));
        let server = listen.map(bind).transpose()?;
        let listener = os::Listener::bind(state_dir).map_err(in_state_dir)?;
        let orphans = os::adopt_orphans().map_err(StartError::Orphans)?;
        let records = Arc::new(Records::open(state_dir).map_err(in_state_dir)?);

        let host_state = Shared::default();
        host_state.lock().holds = holds;
        host_state.lock().adopt(config);
        metrics::register(host_state.clone(), &registry)?;
        let [runs, monitors, servers] = [(); 3].map(|()| tree.scope(Handle::current()));
        servers.spawn_until_stopped("reaper", orphans);
        servers.spawn_until_stopped("trimming", async {
            tokio::time::sleep(START_UP).await;
            os::shed_code();
        });
        let dismissal = CancellationToken::new();
        servers.spawn("warden", os::keep_warden(&records, dismissal.clone()));
        if let Some(server) = server {
            // It is answered on the supervisor's own thread, so any answer shows that this works.
            let (live, shown) = (vec![Check::new("ping", || Ok(()))], host_state.clone());
            server.start(&servers, live, move || readiness(&shown), registry);
        }
        let (load, state_dir, turn) = (Arc::new(load), state_dir.clone(), Default::default());
        let desk = Desk { host_state: host_state.clone(), load, listen: *listen, state_dir, turn };
        servers.spawn_until_stopped("control socket", async move {
            let reloads = async {
                loop {
                    hangups.notified().await;
                    desk.answer(Request::Reload).await;
                }
            };
            tokio::join!(desk.serve(listener), reloads);
        });
        Ok(Self { tree, host_state, records, runs, monitors, servers, dismissal, _lock: lock })
    }

    /// For watching it from outside.
    pub fn reporter(&self) -> impl Fn() -> Report + Send + Sync + use<> {
        let host_state = self.host_state.clone();
        move || host_state.lock().report(Instant::now())
    }

    /// Runs until the tree stops, and then until all that it started is gone.
    pub async fn run(self, notifier: Option<Notifier>) -> Cause {
        let heartbeat = async {
            while let Some(notifier) = &notifier {
                notifier.beat();
                self.tell(notifier);
                tokio::time::sleep(notifier.pace()).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            cause = self.supervise_and_stop(notifier.as_ref()) => cause,
            never = heartbeat => never,
        }
    }

    async fn supervise_and_stop(&self, notifier: Option<&Notifier>) -> Cause {
        for entry in self.reporter()().entries().filter(|entry| entry.held) {
            tracing::warn!(name = %entry.name, "on hold until `regent host resume {}`", entry.name);
        }
        let supervise = async {
            let _ = tokio::time::timeout(LEFTOVER_PATIENCE, self.records.clear_leftovers()).await;
            self.follow_plan(notifier).await;
        };
        let cause = tokio::select! {
            // If both are ready the stop wins, so nothing is started during it.
            biased;
            cause = self.tree.stopping() => cause,
            () = supervise => Cause::Requested,
        };
        tracing::info!(%cause, "stopping; no longer ready");
        self.host_state.lock().is_stopping = true;
        self.monitors.token().cancel();
        for stage in [Stage::Processes, Stage::Monitors, Stage::Probes, Stage::Output, Stage::Servers] {
            let started = Instant::now();
            match stage {
                Stage::Processes => {
                    self.follow_plan(notifier).await;
                    self.runs.stop_or_warn(PROMPTLY).await;
                }
                Stage::Monitors => self.monitors.stop_or_warn(REPAIR_LIMIT).await,
                Stage::Probes => await_kill("a probe", self.records.close()).await,
                Stage::Output => {
                    let sinks: Vec<_> =
                        self.host_state.lock().processes.iter().map(|each| each.sink.clone()).collect();
                    aside(move || sinks.iter().for_each(|sink| sink.flush(started + PROMPTLY))).await;
                }
                Stage::Servers => {
                    self.dismissal.cancel();
                    self.servers.stop_or_warn(PROMPTLY).await;
                }
            }
            tracing::info!(?stage, took = ?started.elapsed(), "stage stopped");
        }
        os::reap_last();
        cause
    }

    /// Returns only during the stop, when no process is left.
    async fn follow_plan(&self, notifier: Option<&Notifier>) {
        loop {
            let now = Instant::now();
            let is_over = self.step(now);
            notifier.inspect(|notifier| self.tell(notifier));
            if is_over {
                return;
            }
            let deadline = plan::next_deadline(&self.host_state.lock(), now);
            tokio::select! {
                () = self.host_state.updated() => {}
                () = sleep_until(deadline.unwrap_or(now).into()), if deadline.is_some() => {}
            }
        }
    }

    fn step(&self, now: Instant) -> bool {
        let mut host_state = self.host_state.lock();
        for name in plan::step(&mut host_state, now) {
            let runner = host_state
                .process(&name)
                .and_then(|it| Runner::new(it, self.host_state.clone(), self.records.clone()));
            runner.into_iter().for_each(|runner| self.runs.spawn(name.to_string(), runner.run()));
        }
        for monitor in host_state.monitors.iter_mut().filter(|monitor| monitor.stop.is_none()) {
            let stop = monitor.stop.insert(self.monitors.token().child_token()).clone();
            let watcher = Watcher::new(monitor, self.host_state.clone(), self.records.errands(), stop);
            self.monitors.spawn(monitor.spec.unit.to_string(), watcher.run());
        }
        host_state.is_stopping && host_state.processes.iter().all(|process| process.run.is_none())
    }

    fn tell(&self, notifier: &Notifier) {
        let report = self.reporter()();
        let is_ready = self.host_state.lock().has_started_up();
        let phase = match (report.stopping, is_ready) {
            (true, _) => Phase::Stopping,
            (false, true) => Phase::Ready,
            (false, false) => Phase::Starting,
        };
        notifier.report(phase, &report.summary());
    }
}

fn readiness(host_state: &Shared) -> Vec<Check> {
    let report = host_state.lock().report(Instant::now());
    let check = |name: &str, obstacle: Option<State>| {
        Check::new(name, move || obstacle.map_or(Ok(()), |state| Err(format!("its state is {state}"))))
    };
    let entries =
        report.entries().map(|entry| check(&entry.name, Some(entry.state).filter(|it| *it != State::Ready)));
    entries.chain([check("shutdown", report.stopping.then_some(State::Stopping))]).collect()
}
