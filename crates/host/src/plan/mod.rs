//! What to start and stop next. It looks only at the state and the time, never at what has just changed.

#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use super::config::Name;
use super::holds::Hold;
use super::probe::Condition;
use super::state::{Doom, HostState, Process, Run, Stage};

/// A run that was ready for this long ends a series of setbacks.
const STABLE: Duration = Duration::from_secs(30);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
pub(super) const CRASH_LOOP: u32 = 3;

/// Dooms and stops runs, and begins new ones. Returns the processes that now need a task.
pub(super) fn step(host_state: &mut HostState, now: Instant) -> Vec<Name> {
    host_state.processes.retain(|process| !process.is_removed || process.run.is_some());
    // A doom can pass from parent to helper, and on.
    while let Some((index, doom)) = host_state
        .processes
        .iter()
        .enumerate()
        .find_map(|(index, process)| Some((index, new_doom(host_state, process)?)))
    {
        host_state.processes[index].run.iter_mut().for_each(|run| run.doom = Some(doom));
    }
    let stoppable = host_state.processes.iter().filter(|process| may_stop(host_state, process));
    stoppable.flat_map(|process| &process.run).for_each(|run| run.stop.cancel());

    let due: Vec<_> =
        host_state.processes.iter().map(|process| may_start(host_state, process, now)).collect();
    let starting = host_state.processes.iter_mut().zip(due).filter(|(_, is_due)| *is_due);
    starting.map(|(process, _)| process.begin()).collect()
}

/// When a backoff next runs out.
pub(super) fn next_deadline(host_state: &HostState, now: Instant) -> Option<Instant> {
    host_state.processes.iter().filter_map(|process| process.not_before).filter(|time| *time > now).min()
}

fn new_doom(host_state: &HostState, process: &Process) -> Option<Doom> {
    process.run.as_ref().filter(|run| run.doom.is_none())?;
    let parent_is_ending = || {
        let parent = host_state.processes.iter().find(|other| is_helper_of(process, other));
        parent.is_some_and(|parent| parent.run.is_none() || parent.doom().is_some())
    };
    match host_state.holds.get(process.name()) {
        _ if host_state.is_stopping => Some(Doom::Shutdown),
        _ if process.is_removed => Some(Doom::Changed),
        Some(Hold::Stopped) => Some(Doom::Held),
        Some(Hold::AsItIs) => None,
        None if process.is_outdated() => Some(Doom::Changed),
        None if process.spec.probe.is_some() && process.vitals.condition == Condition::Sick => {
            Some(Doom::Sick)
        }
        None => parent_is_ending().then_some(Doom::Parent),
    }
}

fn is_helper_of(helper: &Process, parent: &Process) -> bool {
    helper.spec.restart_with.as_deref() == Some(parent.name())
}

/// Of those that are to stop, dependants go first. Nothing can be relying on a program that has not started.
fn may_stop(host_state: &HostState, process: &Process) -> bool {
    let has_started = process.run.as_ref().is_some_and(|run| matches!(run.stage, Stage::Running(_)));
    let goes_first = |other: &Process| other.doom().is_some() && other.needs.contains(process.name());
    process.doom().is_some() && !(has_started && host_state.processes.iter().any(goes_first))
}

fn may_start(host_state: &HostState, process: &Process, now: Instant) -> bool {
    process.run.is_none()
        && !host_state.is_stopping
        && !host_state.holds.contains_key(process.name())
        && process.not_before.is_none_or(|time| time <= now)
        && host_state.unready(&process.needs).is_none()
        && in_the_way(host_state, process).is_none()
}

/// A run that must end before `process` may start.
pub(super) fn in_the_way<'a>(host_state: &'a HostState, process: &Process) -> Option<&'a Name> {
    let is_old_helper = |other: &Process| other.doom().is_some() && is_helper_of(other, process);
    // What a reload replaces, held or not, may have the port or the controller that this one is to take over.
    let is_predecessor = |other: &Process| process.is_new && other.is_outdated();
    host_state.processes.iter().find(|other| is_old_helper(other) || is_predecessor(other)).map(Process::name)
}

impl Process {
    fn begin(&mut self) -> Name {
        self.run = Some(Run {
            surroundings: None,
            started_from: self.spec.clone(),
            stage: Stage::ClearingLeftovers,
            ready_since: None,
            doom: None,
            stop: Default::default(),
            respecified: Default::default(),
        });
        (self.is_new, self.not_before, self.starts) = (false, None, self.starts + 1);
        (self.vitals.condition, self.vitals.miss) = (Condition::Starting, None);
        self.name().clone()
    }

    /// Closes the run. Returns the delay before the next, if this one ended badly.
    pub(super) fn end(&mut self, now: Instant) -> Option<Duration> {
        let is_outdated = self.is_outdated();
        let run = self.run.take()?;
        // The time that it took to find it sick was no time of health.
        let ready_until =
            self.vitals.last_pass.filter(|_| self.vitals.condition != Condition::Ready).unwrap_or(now);
        if run.doom == Some(Doom::Postponed) {
            self.starts -= 1;
        }
        if is_outdated || run.ready_since.is_some_and(|since| ready_until.duration_since(since) >= STABLE) {
            self.setbacks = 0;
        }
        if is_outdated || !matches!(run.doom, None | Some(Doom::Ended | Doom::Sick)) {
            return None;
        }
        self.setbacks = self.setbacks.saturating_add(1);
        let delay = backoff(self.spec.restart_delay, self.setbacks);
        self.not_before = Some(now + delay);
        Some(delay)
    }

    /// An administrator's restart waits for no backoff, and wipes the slate.
    pub(super) fn restart(&mut self) {
        (self.not_before, self.setbacks) = (None, 0);
        self.run.iter_mut().for_each(|run| run.doom = Some(Doom::Asked));
    }
}

fn backoff(first: Duration, setbacks: u32) -> Duration {
    let doubled =
        first.max(SHORTEST_BACKOFF).saturating_mul(2_u32.saturating_pow(setbacks.saturating_sub(1)));
    if setbacks <= 1 { first } else { doubled.min(LONGEST_BACKOFF).max(first) }
}
