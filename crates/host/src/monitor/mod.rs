//! Watches one unit of the system's service manager, and repairs it.

mod budget;

use std::sync::Arc;
use std::time::{Duration, Instant};

use regent_process::os::ProcessMark;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::budget::{Permit, RepairBudget};
use super::config::{DumpSignal, MonitorSpec, Name};
use super::launch::{Surroundings, aside};
use super::os::{ServiceManager, UnitError};
use super::probe::{Condition, Ground, Health, Miss, Prober};
use super::state::{Monitor, Shared, Wish};
use super::status::State;

/// The pace while a repair is under way.
const CLOSELY: Duration = Duration::from_millis(500);

/// What the service manager says of a unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Missing,
    Starting,
    Stopping,
    /// It was told to stop.
    Stopped,
    /// It does not run, and nothing is known of how that came about.
    Idle,
    /// It ended by itself, and the service manager will not start it again.
    Down,
    /// `life` is different after each start.
    Running {
        life: String,
        age: Duration,
    },
}

pub(super) struct Watcher {
    name: Name,
    host_state: Shared,
    stop: CancellationToken,
    wake: Arc<Notify>,
    manager: ServiceManager,
    prober: Prober,
    health: Option<(String, Health)>,
    budget: RepairBudget,
    /// We have restarted it, and it has been neither healthy nor sick since.
    awaits_confirmation: bool,
}

impl Watcher {
    pub(super) fn new(
        monitor: &Monitor,
        host_state: Shared,
        errands: ProcessMark,
        stop: CancellationToken,
    ) -> Self {
        let name = monitor.spec.unit.value.clone();
        Self {
            manager: ServiceManager::new(name.clone(), errands),
            name,
            host_state,
            stop,
            wake: monitor.wake.clone(),
            prober: Prober::new(errands),
            health: None,
            budget: RepairBudget::default(),
            awaits_confirmation: false,
        }
    }

    pub(super) async fn run(mut self) {
        let (stop, wake) = (self.stop.clone(), self.wake.clone());
        while let Some((spec, wish)) = self.with(|monitor| (monitor.spec.clone(), monitor.wish.take())) {
            if wish.is_some() {
                self.budget = RepairBudget::default();
            }
            // A repair is not cancelled with the rest: having signalled the unit, we must see it restarted.
            let outcome = match wish {
                Some(Wish::Restart) => self.restart().await,
                _ => {
                    let finding = tokio::select! {
                    () = stop.cancelled() => return,
                    () = wake.notified() => continue,
                    finding = self.examine(&spec) => finding,
                    };
                    match finding {
                        Ok(Some(sick)) => self.repair(&spec, sick).await,
                        finding => finding.map(drop),
                    }
                }
            };
            if let Err(error) = outcome {
                self.show(State::Unknown, error);
            }
            let pause = match &self.health {
                Some((_, health)) => health.pause(&spec.probe, Instant::now()),
                None if self.awaits_confirmation => CLOSELY.min(spec.probe.period),
                None => spec.probe.period,
            };
            tokio::select! {
                () = stop.cancelled() => return,
                () = self.wake.notified() => {}
                () = sleep(pause) => {}
            }
        }
    }

    /// Returns the unit as it was seen, if it needs repair. It asks before it probes, because a probe could
    /// wake a stopped unit through its socket.
    async fn examine(&mut self, spec: &Arc<MonitorSpec>) -> Result<Option<Unit>, UnitError> {
        let unit = self.manager.observe().await?;
        let (state, detail) = match &unit {
            Unit::Running { life, age } => return Ok(self.probe(spec, life, *age).await.then_some(unit)),
            Unit::Missing => (State::Unknown, "there is no such unit, or it is masked"),
            Unit::Starting => (State::Starting, "the service manager is starting it"),
            Unit::Stopping => (State::Stopping, "the service manager is stopping it"),
            Unit::Stopped => (State::Stopped, "it was told to stop, so it is left alone"),
            Unit::Idle => (State::Stopped, "it has not been started, so it is left alone"),
            Unit::Down if self.ground(Instant::now()) == Ground::Shaky => (State::Failing, "it is down"),
            Unit::Down => {
                self.health = None;
                return Ok(Some(unit));
            }
        };
        self.health = None;
        self.awaits_confirmation &= matches!(unit, Unit::Starting | Unit::Stopping | Unit::Down);
        self.show(state, detail);
        Ok(None)
    }

    /// Returns whether it is sick.
    async fn probe(&mut self, spec: &Arc<MonitorSpec>, life: &str, age: Duration) -> bool {
        let began = Instant::now();
        let mut health = match self.health.take() {
            Some((known, health)) if known == life => health,
            _ => Health::new(began.checked_sub(age).unwrap_or(began)),
        };
        let (source, node_ip) = (spec.clone(), self.host_state.lock().node_ip.clone());
        let verdict = match aside(move || Surroundings::of_monitor(&source.variables(), node_ip)).await {
            Ok(surroundings) => self.prober.probe(&spec.probe, &Arc::new(surroundings)).await,
            Err(error) => Err(Miss::Unusable(error.to_string())),
        };
        let now = Instant::now();
        let condition = health.judge(&spec.probe, &verdict, self.ground(now), (began, now));
        self.health = Some((life.into(), health));
        self.with(|monitor| {
            if condition != Condition::Sick {
                (monitor.state, monitor.detail) =
                    (condition.into(), verdict.as_ref().err().map(Miss::to_string));
            }
            monitor.vitals.record(&self.name, verdict, began, condition);
        });
        if condition == Condition::Ready && std::mem::take(&mut self.awaits_confirmation) {
            tracing::info!(name = %self.name, "repaired: it is healthy again");
            self.with(|monitor| monitor.repairs.confirmed += 1);
        }
        condition == Condition::Sick
    }

    async fn repair(&mut self, spec: &MonitorSpec, seen: Unit) -> Result<(), UnitError> {
        if std::mem::take(&mut self.awaits_confirmation) {
            tracing::warn!(name = %self.name, "it is not healthy after its restart");
            self.with(|monitor| monitor.repairs.failed += 1);
        }
        let trouble = if seen == Unit::Down { "it is down" } else { "its probe keeps failing" };
        let excuse = match self.budget.permit(&spec.repair, Instant::now()) {
            Permit::Now => None,
            Permit::Later => Some((State::Backoff, "the next repair is not due yet")),
            Permit::Spent => Some((State::GaveUp, "its budget of repairs is spent")),
        };
        if let Some((state, excuse)) = excuse {
            self.show(state, format!("{trouble}; {excuse}"));
            return Ok(());
        }
        // The probe may have taken long enough for someone else to act.
        let is_unchanged = is_same_life(&self.manager.observe().await?, &seen);
        if !is_unchanged || self.stop.is_cancelled() || self.ground(Instant::now()) == Ground::Shaky {
            self.wake.notify_one();
            return Ok(());
        }
        self.budget.spend(Instant::now());
        self.show(State::Repairing, trouble);
        let after_signal = match spec.repair.signal.filter(|_| seen != Unit::Down) {
            Some(signal) => self.ask_for_dump(signal, spec.repair.signal_wait, seen).await,
            None => SignalOutcome::Ours,
        };
        match after_signal {
            SignalOutcome::Ours => return self.restart().await,
            SignalOutcome::Restarted => self.await_confirmation(),
            SignalOutcome::LeftAlone => self.wake.notify_one(),
        }
        Ok(())
    }

    async fn ask_for_dump(&self, signal: DumpSignal, wait: Duration, seen: Unit) -> SignalOutcome {
        tracing::info!(name = %self.name, "asking for a stack dump with {signal}");
        if let Err(error) = self.manager.signal(signal).await {
            tracing::warn!(name = %self.name, "{error}");
        }
        let deadline = Instant::now() + wait;
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let is_last =
                self.stop.run_until_cancelled(sleep(left.min(CLOSELY))).await.is_none() || left <= CLOSELY;
            match self.manager.observe().await {
                // A unit that nothing refers to is forgotten as soon as it has exited with 0.
                Ok(Unit::Down | Unit::Idle) => return SignalOutcome::Ours,
                Ok(Unit::Stopped | Unit::Missing) => return SignalOutcome::LeftAlone,
                Ok(Unit::Starting) => return SignalOutcome::Restarted,
                Ok(unit @ Unit::Running { .. }) if !is_same_life(&unit, &seen) => {
                    return SignalOutcome::Restarted;
                }
                Ok(Unit::Running { .. }) if self.host_state.lock().holds.contains_key(&self.name) => {
                    return SignalOutcome::LeftAlone;
                }
                _ if is_last => return SignalOutcome::Ours,
                _ => {}
            }
        }
    }

    async fn restart(&mut self) -> Result<(), UnitError> {
        tracing::warn!(name = %self.name, "restarting the unit");
        match self.manager.restart().await {
            Ok(()) => self.await_confirmation(),
            Err(error) => {
                self.with(|monitor| monitor.repairs.failed += 1);
                return Err(error);
            }
        }
        Ok(())
    }

    fn await_confirmation(&mut self) {
        (self.health, self.awaits_confirmation) = (None, true);
        self.with(|monitor| {
            (monitor.state, monitor.repairs.begun) = (State::Repairing, monitor.repairs.begun + 1)
        });
    }

    fn ground(&self, now: Instant) -> Ground {
        let mut host_state = self.host_state.lock();
        let needs = host_state.monitor(&self.name).map(|monitor| monitor.needs.clone());
        needs.map_or(Ground::Shaky, |needs| host_state.ground(&self.name, &needs, now))
    }

    /// For all states but those that a probe decides. Logs only what is news.
    fn show(&self, state: State, detail: impl ToString) {
        let (name, detail) = (&self.name, detail.to_string());
        let is_news = self.with(|monitor| {
            if matches!(state, State::Starting | State::Stopping | State::Stopped | State::Unknown) {
                monitor.vitals.condition = Condition::Starting;
            }
            monitor.state = state;
            monitor.detail.replace(detail.clone()).as_ref() != Some(&detail)
        });
        match state {
            _ if is_news != Some(true) => {}
            State::Unknown | State::GaveUp => tracing::error!(%name, %state, "{detail}"),
            State::Failing | State::Backoff | State::Repairing => tracing::warn!(%name, %state, "{detail}"),
            _ => tracing::info!(%name, %state, "{detail}"),
        }
    }

    fn with<T>(&self, change: impl FnOnce(&mut Monitor) -> T) -> Option<T> {
        self.host_state.update(|host_state| host_state.monitor(&self.name).map(change))
    }
}

/// What became of a unit that was signalled.
enum SignalOutcome {
    /// It is still for us to restart.
    Ours,
    Restarted,
    /// An administrator has stopped it, or put it on hold.
    LeftAlone,
}

fn is_same_life(one: &Unit, other: &Unit) -> bool {
    match (one, other) {
        (Unit::Running { life, .. }, Unit::Running { life: other, .. }) => life == other,
        _ => one == other,
    }
}
