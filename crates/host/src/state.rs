//! All that the supervisor knows, in one place.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::config::{Config, MonitorSpec, Name, Origin, ProcessSpec};
use super::environment::NodeIp;
use super::holds::Holds;
use super::launch::Surroundings;
use super::output::Sink;
use super::probe::{Condition, Ground, Miss, Verdict};
use super::status::State;

#[derive(Default)]
pub(super) struct HostState {
    pub(super) processes: Vec<Process>,
    pub(super) monitors: Vec<Monitor>,
    pub(super) holds: Holds,
    pub(super) node_ip: Arc<NodeIp>,
    pub(super) is_stopping: bool,
    /// Why the last reload was refused, if it was.
    pub(super) rejection: Option<String>,
}

pub(super) struct Process {
    pub(super) spec: Arc<ProcessSpec>,
    pub(super) needs: BTreeSet<Name>,
    /// It has left the configuration, and stays here until it has stopped.
    pub(super) is_removed: bool,
    /// It has not been started in its present form.
    pub(super) is_new: bool,
    pub(super) run: Option<Run>,
    pub(super) not_before: Option<Instant>,
    /// Runs in a row that ended badly and soon.
    pub(super) setbacks: u32,
    pub(super) starts: u64,
    pub(super) last_ending: Option<LastEnding>,
    pub(super) vitals: Vitals,
    pub(super) sink: Sink,
}

#[derive(Clone)]
pub(super) struct LastEnding {
    pub(super) how: String,
    pub(super) time: jiff::Timestamp,
    /// What it printed last, if it failed by itself.
    pub(super) line: Option<String>,
}

/// From the decision to start a process until the last of its descendants is gone.
pub(super) struct Run {
    pub(super) started_from: Arc<ProcessSpec>,
    pub(super) stage: Stage,
    /// Set once its command runs.
    pub(super) surroundings: Option<Arc<Surroundings>>,
    pub(super) ready_since: Option<Instant>,
    /// Why it is to end. The first reason is kept.
    pub(super) doom: Option<Doom>,
    /// Cancelled when its turn to stop has come.
    pub(super) stop: CancellationToken,
    pub(super) respecified: Arc<Notify>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    ClearingLeftovers,
    WaitingFor(PathBuf),
    Preparing,
    Running(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Doom {
    #[error("it has ended")]
    Ended,
    #[error("its probe keeps failing")]
    Sick,
    #[error("a restart was asked for")]
    Asked,
    #[error("its configuration has changed")]
    Changed,
    #[error("the process that it restarts with is stopping")]
    Parent,
    #[error("it is on hold")]
    Held,
    #[error("it was put on hold, or lost a dependency, while it was being prepared")]
    Postponed,
    #[error("the supervisor is stopping")]
    Shutdown,
}

pub(super) struct Monitor {
    pub(super) spec: Arc<MonitorSpec>,
    pub(super) needs: BTreeSet<Name>,
    /// Cancelled to end its task. `None` until there is one.
    pub(super) stop: Option<CancellationToken>,
    pub(super) wake: Arc<Notify>,
    pub(super) wish: Option<Wish>,
    pub(super) state: State,
    pub(super) detail: Option<String>,
    pub(super) vitals: Vitals,
    pub(super) repairs: Tally,
}

/// What an administrator has asked of a monitor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wish {
    RenewBudget,
    Restart,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) begun: u64,
    pub(super) confirmed: u64,
    pub(super) failed: u64,
}

/// What an entry's probes have shown.
#[derive(Default)]
pub(super) struct Vitals {
    pub(super) condition: Condition,
    pub(super) miss: Option<Miss>,
    /// When the last probe that passed began.
    pub(super) last_pass: Option<Instant>,
    pub(super) passed: u64,
    pub(super) failed: u64,
    pub(super) unusable: u64,
}

impl Vitals {
    /// Logs only what is news.
    pub(super) fn record(&mut self, name: &Name, verdict: Verdict, began: Instant, condition: Condition) {
        let is_news =
            State::from(self.condition) != condition.into() || self.miss.as_ref() != verdict.as_ref().err();
        match &verdict {
            Ok(()) => (self.passed, self.last_pass) = (self.passed + 1, Some(began)),
            Err(Miss::Failed(_)) => self.failed += 1,
            Err(Miss::Unusable(_)) => self.unusable += 1,
        }
        match (&verdict, condition) {
            _ if !is_news => {}
            (Ok(()), _) => tracing::info!(%name, "ready"),
            (Err(Miss::Failed(_)), Condition::Starting) => {}
            (Err(miss), _) => tracing::warn!(%name, "{miss}"),
        }
        (self.condition, self.miss) = (condition, verdict.err());
    }
}

impl Process {
    pub(super) fn name(&self) -> &Name {
        &self.spec.name
    }

    pub(super) fn is_ready(&self) -> bool {
        self.run.as_ref().is_some_and(|run| matches!(run.stage, Stage::Running(_)) && run.doom.is_none())
            && (self.spec.probe.is_none() || self.vitals.condition == Condition::Ready)
    }

    /// It runs in a form that the configuration no longer has.
    pub(super) fn is_outdated(&self) -> bool {
        self.run.as_ref().is_some_and(|run| self.is_removed || !self.spec.starts_like(&run.started_from))
    }

    pub(super) fn doom(&self) -> Option<Doom> {
        self.run.as_ref()?.doom
    }
}

impl HostState {
    pub(super) fn process(&mut self, name: &Name) -> Option<&mut Process> {
        self.processes.iter_mut().find(|process| process.name() == name)
    }

    pub(super) fn monitor(&mut self, name: &Name) -> Option<&mut Monitor> {
        self.monitors.iter_mut().find(|monitor| *monitor.spec.unit == *name)
    }

    /// The file of each entry.
    pub(super) fn origins(&self) -> Vec<Origin> {
        let processes =
            self.processes.iter().filter(|process| !process.is_removed).map(|process| &process.spec.origin);
        processes.chain(self.monitors.iter().map(|monitor| &monitor.spec.origin)).cloned().collect()
    }

    /// The first of `needs` that is not ready.
    pub(super) fn unready(&self, needs: &BTreeSet<Name>) -> Option<&Name> {
        let processes = self.processes.iter().filter(|process| !process.is_ready()).map(Process::name);
        let monitors = self.monitors.iter().filter(|monitor| monitor.state != State::Ready);
        processes.chain(monitors.map(|monitor| &*monitor.spec.unit)).find(|name| needs.contains(name))
    }

    /// Every process is ready, or waits for what the service manager must not wait for: an administrator, or a
    /// unit that may be ordered after ours.
    pub(super) fn has_started_up(&self) -> bool {
        let held = self.processes.iter().filter(|process| !process.is_ready()).map(Process::name);
        let units = self
            .monitors
            .iter()
            .filter(|monitor| monitor.state != State::Ready)
            .map(|monitor| &*monitor.spec.unit);
        let excuses: Vec<_> = held.filter(|name| self.holds.contains_key(name)).chain(units).collect();
        let is_excused = |process: &Process| {
            excuses.iter().any(|name| *name == process.name() || process.needs.contains(name))
        };
        self.processes.iter().all(|process| process.is_ready() || is_excused(process))
    }

    pub(super) fn ground(&self, name: &Name, needs: &BTreeSet<Name>, now: Instant) -> Ground {
        if self.holds.contains_key(name) || self.unready(needs).is_some() {
            return Ground::Shaky;
        }
        let probed = self.processes.iter().filter(|process| process.spec.probe.is_some());
        let probed = probed.map(|process| (process.name(), &process.vitals));
        let all = probed.chain(self.monitors.iter().map(|monitor| (&*monitor.spec.unit, &monitor.vitals)));
        let passes = all.filter(|(name, _)| needs.contains(name)).filter_map(|(_, vitals)| vitals.last_pass);
        Ground::FirmAsOf(passes.min().unwrap_or(now))
    }

    /// Takes a configuration in. What was there before keeps its state; [`super::plan`] sees to the rest.
    pub(super) fn adopt(&mut self, config: &Config) {
        let needs = |name: &Name| config.needs.get(name).cloned().unwrap_or_default();
        let mut old = std::mem::take(&mut self.processes);
        for spec in &config.processes {
            let known = old.extract_if(.., |process| process.spec.name == spec.name).next();
            let mut process = known.unwrap_or_else(|| Process::new(spec.clone()));
            if !spec.starts_like(&process.spec) {
                (process.is_new, process.not_before, process.setbacks) = (true, None, 0);
            }
            process.run.iter().filter(|_| *spec != process.spec).for_each(|run| run.respecified.notify_one());
            self.processes.push(Process {
                spec: spec.clone(),
                needs: needs(&spec.name),
                is_removed: false,
                ..process
            });
        }
        self.processes.extend(old.into_iter().map(|process| Process { is_removed: true, ..process }));

        let mut old = std::mem::take(&mut self.monitors);
        for spec in &config.monitors {
            let known = old.extract_if(.., |monitor| monitor.spec.unit == spec.unit).next();
            known.iter().filter(|known| known.spec != *spec).for_each(|known| known.wake.notify_one());
            let monitor = known.unwrap_or_else(|| Monitor::new(spec.clone()));
            self.monitors.push(Monitor { spec: spec.clone(), needs: needs(&spec.unit), ..monitor });
        }
        old.iter().flat_map(|monitor| &monitor.stop).for_each(CancellationToken::cancel);
        (self.node_ip, self.rejection) = (config.node_ip.clone(), None);
    }
}

impl Process {
    fn new(spec: Arc<ProcessSpec>) -> Self {
        Self {
            sink: Sink::new(spec.name.value.clone()),
            spec,
            needs: BTreeSet::new(),
            is_removed: false,
            is_new: true,
            run: None,
            not_before: None,
            setbacks: 0,
            starts: 0,
            last_ending: None,
            vitals: Vitals::default(),
        }
    }
}

impl Monitor {
    fn new(spec: Arc<MonitorSpec>) -> Self {
        Self {
            spec,
            needs: BTreeSet::new(),
            stop: None,
            wake: Arc::default(),
            wish: None,
            state: State::Unknown,
            detail: None,
            vitals: Vitals::default(),
            repairs: Tally::default(),
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Shared(Arc<(Mutex<HostState>, Notify)>);

impl Shared {
    /// For looking, and for the supervisor's own changes.
    pub(super) fn lock(&self) -> MutexGuard<'_, HostState> {
        self.0.0.lock()
    }

    /// Wakes the supervisor afterwards.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut HostState) -> T) -> T {
        let result = change(&mut self.lock());
        self.0.1.notify_one();
        result
    }

    pub(super) async fn updated(&self) {
        self.0.1.notified().await;
    }
}
