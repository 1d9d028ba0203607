//! One run of a process: prepare, start, probe, and clear away.

use std::pin::pin;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use regent_process::{Child, Reach, Setup};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::config::{CommandLine, Name, ProcessSpec};
use super::launch::{LaunchError, Surroundings, aside};
use super::os::{Record, Records};
use super::output::{Drain, Sink};
use super::plan::CRASH_LOOP;
use super::probe::{Condition, Health, Prober};
use super::state::{Doom, LastEnding, Process, Run, Shared, Stage};

const FILE_POLL: Duration = Duration::from_millis(250);
/// How long SIGKILL may take before it is worth a warning.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Runner {
    host_state: Shared,
    records: Arc<Records>,
    name: Name,
    /// As it was at the start. What a reload can change without a restart is read from the state.
    spec: Arc<ProcessSpec>,
    sink: Sink,
    stop: CancellationToken,
    respecified: Arc<Notify>,
}

#[derive(Debug, thiserror::Error)]
enum Ending {
    #[error("{0}")]
    Exited(ExitStatus),
    #[error("it was stopped before it had started")]
    Forestalled,
    #[error("preStart {0:?} ended with {1}")]
    PreStart(std::path::PathBuf, ExitStatus),
    #[error(transparent)]
    Launch(#[from] LaunchError),
}

struct Started {
    child: Child,
    surroundings: Arc<Surroundings>,
    drain: Drain,
    record: Record,
}

impl Runner {
    pub(super) fn new(process: &Process, host_state: Shared, records: Arc<Records>) -> Option<Self> {
        let Run { started_from, stop, respecified, .. } = process.run.as_ref()?;
        let (spec, stop, respecified) = (started_from.clone(), stop.clone(), respecified.clone());
        Some(Self {
            host_state,
            records,
            name: process.name().clone(),
            spec,
            sink: process.sink.clone(),
            stop,
            respecified,
        })
    }

    pub(super) async fn run(self) {
        let (Ok(ending) | Err(ending)) = self.live().await;
        if !matches!(ending, Ending::Exited(_) | Ending::Forestalled) {
            tracing::error!(name = %self.name, "cannot start: {ending}");
        }
        if !matches!(ending, Ending::Forestalled) {
            let has_failed = match &ending {
                Ending::Exited(status) => {
                    !status.success() && self.with_run(|run| run.doom) == Some(Some(Doom::Ended))
                }
                other => matches!(other, Ending::PreStart(..)),
            };
            let line = self.sink.last_line().filter(|_| has_failed);
            let last = LastEnding { how: ending.to_string(), time: jiff::Timestamp::now(), line };
            self.with(|process| process.last_ending = Some(last));
        }
    }

    async fn live(&self) -> Result<Ending, Ending> {
        self.sink.direct(self.spec.log.clone());
        let prerequisites = self.stop.run_until_cancelled(self.await_prerequisites());
        prerequisites.await.ok_or(Ending::Forestalled)??;
        for step in &self.spec.pre_start {
            match self.prepare(&step.value.value).await {
                Err(error @ (Ending::PreStart(..) | Ending::Launch(_))) if step.is_optional => {
                    tracing::info!(name = %self.name, "going on although {error}");
                }
                outcome => outcome?,
            }
        }
        let started = self.start(&self.spec.command, self.spec.stop.scope).await?;
        let (name, pid) = (&self.name, started.child.id());
        tracing::info!(%name, pid, "started");
        self.with_run(|run| {
            (run.stage, run.surroundings) = (Stage::Running(pid), Some(started.surroundings.clone()));
            run.ready_since = self.spec.probe.is_none().then(Instant::now);
        });
        tokio::select! {
            biased;
            status = started.child.exited() => {
                let doom = self.with_run(|run| *run.doom.get_or_insert(Doom::Ended));
                if doom == Some(Doom::Ended) {
                    tracing::warn!(%name, pid, "ended with {status}");
                }
            }
            () = self.stop.cancelled() => {
                let cause = self.with_run(|run| run.doom).flatten().map(tracing::field::display);
                tracing::info!(%name, pid, cause, "stopping");
            }
            () = self.tend(&started.surroundings) => {}
        }
        Ok(Ending::Exited(self.clear_away(started).await))
    }

    async fn await_prerequisites(&self) -> Result<(), Ending> {
        self.records.clear_leftovers_of(&self.name).await;
        let mut announced = None;
        // The list is read anew, so that a reload can correct a path that would never appear.
        while let Some(paths) = self.with_spec(|spec| spec.wait_for.clone())
            && let Some(missing) = aside(|| paths.into_iter().find(|path| !path.exists())).await
        {
            if announced.replace(missing.clone()).as_ref() != Some(&missing) {
                tracing::info!(name = %self.name, "waiting for {}", missing.display());
                self.enter(Stage::WaitingFor(missing))?;
            }
            sleep(FILE_POLL).await;
        }
        Ok(())
    }

    async fn prepare(&self, line: &CommandLine) -> Result<(), Ending> {
        let started = self.start(line, Reach::Group).await?;
        let finished = self.stop.run_until_cancelled(started.child.exited()).await;
        self.clear_away(started).await;
        let status = finished.ok_or(Ending::Forestalled)?;
        status.success().then_some(()).ok_or_else(|| Ending::PreStart(line.program.clone(), status))
    }

    /// The environment is read for each command, since an earlier one may have written an `envFile`.
    async fn start(&self, line: &CommandLine, reach: Reach) -> Result<Started, Ending> {
        self.enter(Stage::Preparing)?;
        let (spec, line, sink, records) =
            (self.spec.clone(), line.clone(), self.sink.clone(), self.records.clone());
        let node_ip = self.host_state.lock().node_ip.clone();
        let start = move || {
            let surroundings = Surroundings::of_process(&spec, node_ip)?;
            let (record, setup) = records.enter(&spec.name, reach);
            let limits = spec.limits.iter().map(|(resource, limit)| (*resource, *limit)).collect();
            let (output, drain) =
                sink.capture().map_err(|error| LaunchError::Spawn(line.program.clone(), error))?;
            let setup =
                Setup { output: Some(output), limits, oom_score_adjust: spec.oom_score_adjust, ..setup };
            let child = surroundings.spawn(&line, reach, setup)?;
            Ok(Started { child, surroundings: Arc::new(surroundings), drain, record })
        };
        aside(start).await
    }

    /// Probes for as long as it is left to. A reload that changes the probe starts it afresh.
    async fn tend(&self, surroundings: &Arc<Surroundings>) {
        let mut prober = Prober::new(self.records.errands());
        loop {
            let probe = self.with_spec(|spec| spec.probe.clone()).flatten();
            let probing = async {
                let Some(probe) = &probe else { return std::future::pending().await };
                let mut health = Health::new(Instant::now());
                loop {
                    let began = Instant::now();
                    let (verdict, now) = (prober.probe(probe, surroundings).await, Instant::now());
                    self.host_state.update(|host_state| {
                        let needs = host_state.process(&self.name)?.needs.clone();
                        let ground = host_state.ground(&self.name, &needs, now);
                        let condition = health.judge(probe, &verdict, ground, (began, now));
                        let process = host_state.process(&self.name)?;
                        process.vitals.record(&self.name, verdict, began, condition);
                        let run = process.run.as_mut().filter(|_| condition == Condition::Ready)?;
                        run.ready_since.get_or_insert(now);
                        Some(())
                    });
                    sleep(health.pause(probe, now)).await;
                }
            };
            let changed = async {
                while self.with_spec(|spec| spec.probe == probe).unwrap_or(true) {
                    self.respecified.notified().await;
                    self.sink.direct(self.with_spec(|spec| spec.log.clone()).flatten());
                }
            };
            tokio::select! {
                () = probing => {}
                () = changed => {}
            }
        }
    }

    /// Also after an exit of its own: what it left behind could hold what the next run needs.
    async fn clear_away(&self, Started { child, drain, record, .. }: Started) -> ExitStatus {
        let (name, began) = (&self.name, Instant::now());
        let grace = self.with_spec(|spec| spec.stop.grace).unwrap_or_default();
        if !child.stop(grace).await {
            tracing::warn!(%name, "killing it, or what it started, after a grace of {grace:?}");
            await_kill(name, child.kill()).await;
        }
        let status = child.exited().await;
        aside(|| record.remove()).await;
        drain.finish().await;
        if self.stop.is_cancelled() && self.with_run(|run| run.doom != Some(Doom::Ended)) == Some(true) {
            tracing::info!(%name, took = ?began.elapsed(), "stopped with {status}");
        }
        status
    }

    /// Preparing can take long, so what allowed the start is checked again before each step.
    fn enter(&self, stage: Stage) -> Result<(), Ending> {
        let entered = self.host_state.update(|host_state| {
            let needs = host_state.process(&self.name)?.needs.clone();
            let is_allowed =
                !host_state.holds.contains_key(&self.name) && host_state.unready(&needs).is_none();
            let run = host_state.process(&self.name)?.run.as_mut()?;
            run.doom = run.doom.or((!is_allowed).then_some(Doom::Postponed));
            run.doom.is_none().then(|| run.stage = stage)
        });
        entered.ok_or(Ending::Forestalled)
    }

    fn with<T>(&self, change: impl FnOnce(&mut Process) -> T) -> Option<T> {
        self.host_state.update(|host_state| host_state.process(&self.name).map(change))
    }

    fn with_run<T>(&self, change: impl FnOnce(&mut Run) -> T) -> Option<T> {
        self.with(|process| process.run.as_mut().map(change)).flatten()
    }

    fn with_spec<T>(&self, read: impl FnOnce(&ProcessSpec) -> T) -> Option<T> {
        self.host_state.lock().process(&self.name).map(|process| read(&process.spec))
    }
}

/// Waits however long it takes, but not in silence.
pub(super) async fn await_kill(name: &str, killing: impl Future<Output = ()>) {
    let mut killing = pin!(killing);
    if timeout(KILL_PATIENCE, &mut killing).await.is_err() {
        tracing::warn!("still waiting for the kernel to end {name}; look for a hung mount or device");
        killing.await;
    }
}

/// In a destructor, so that not even a panic leaves a run that the stop would wait for.
impl Drop for Runner {
    fn drop(&mut self) {
        let ended = self.with(|process| Some((process.end(Instant::now())?, process.setbacks)));
        match (ended.flatten(), &self.name) {
            (Some((delay, setbacks)), name) if setbacks >= CRASH_LOOP => {
                tracing::error!(%name, setbacks, "in a crash loop; the next start is due in {delay:?}");
            }
            (Some((delay, _)), name) => tracing::info!(%name, "the next start is due in {delay:?}"),
            (None, _) => {}
        }
    }
}
