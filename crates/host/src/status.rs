//! The state, as people and programs see it.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::config::Name;
use super::plan::{CRASH_LOOP, in_the_way};
use super::probe::Condition;
use super::state::{HostState, Monitor, Process, Stage};

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub pid: u32,
    pub stopping: bool,
    /// Why the last reload was refused.
    pub config_error: Option<String>,
    pub processes: Vec<EntryReport>,
    pub monitors: Vec<EntryReport>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EntryReport {
    pub name: Name,
    pub state: State,
    pub held: bool,
    pub pid: Option<u32>,
    pub restarts: u64,
    pub detail: Option<String>,
    /// How a process's last run ended.
    pub last_exit: Option<String>,
    pub last_exit_time: Option<jiff::Timestamp>,
    /// What that run printed last, if it failed by itself.
    pub last_line: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Waiting,
    Starting,
    Ready,
    Failing,
    Stopping,
    Stopped,
    Backoff,
    CrashLoop,
    Repairing,
    GaveUp,
    #[serde(other)]
    Unknown,
}

impl State {
    pub(super) const ALL: [Self; 11] = {
        use State::*;
        [Waiting, Starting, Ready, Failing, Stopping, Stopped, Backoff, CrashLoop, Repairing, GaveUp, Unknown]
    };
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl From<Condition> for State {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Starting => Self::Starting,
            Condition::Ready => Self::Ready,
            Condition::Failing | Condition::Sick => Self::Failing,
        }
    }
}

impl Report {
    pub fn entries(&self) -> impl Iterator<Item = &EntryReport> {
        self.processes.iter().chain(&self.monitors)
    }

    /// One line, for the service manager.
    pub(super) fn summary(&self) -> String {
        let unready: Vec<_> = self.entries().filter(|entry| entry.state != State::Ready).collect();
        let all = self.entries().count();
        let counts = format!("{} of {all} ready", all - unready.len());
        let lines = unready.iter().map(|entry| format!("; {}: {}", entry.name, entry.state));
        let rejection = self.config_error.iter().map(|_| "; the last reload was refused".into());
        [counts].into_iter().chain(rejection).chain(lines).collect()
    }
}

impl HostState {
    pub(super) fn report(&self, now: Instant) -> Report {
        Report {
            pid: std::process::id(),
            stopping: self.is_stopping,
            config_error: self.rejection.clone(),
            processes: self.processes.iter().map(|process| self.report_process(process, now)).collect(),
            monitors: self.monitors.iter().map(|monitor| self.report_monitor(monitor)).collect(),
        }
    }

    fn report_process(&self, process: &Process, now: Instant) -> EntryReport {
        let held = self.holds.contains_key(process.name());
        let stage = process.run.as_ref().map(|run| &run.stage);
        let obstacle = self.unready(&process.needs);
        let backoff = process.not_before.and_then(|time| time.checked_duration_since(now));
        let (state, detail) = match (stage, process.doom(), backoff) {
            (_, Some(doom), _) => (State::Stopping, Some(doom.to_string())),
            (None, ..) if held || self.is_stopping => (State::Stopped, None),
            (None, _, Some(left)) => {
                let state = if process.setbacks >= CRASH_LOOP { State::CrashLoop } else { State::Backoff };
                (state, Some(format!("the next start is in {:.0}s", left.as_secs_f64().ceil())))
            }
            (None, ..) => {
                let blocker = || in_the_way(self, process).map(|name| format!("for {name} to stop"));
                (State::Waiting, obstacle.map(|name| format!("for {name}")).or_else(blocker))
            }
            (Some(Stage::ClearingLeftovers), ..) => {
                (State::Waiting, Some("for an earlier instance to end".into()))
            }
            (Some(Stage::WaitingFor(path)), ..) => (State::Waiting, Some(format!("for {}", path.display()))),
            (Some(Stage::Preparing), ..) => (State::Starting, Some("preparing".into())),
            (Some(Stage::Running(_)), ..) if process.spec.probe.is_none() => (State::Ready, None),
            (Some(Stage::Running(_)), ..) => {
                let miss = process.vitals.miss.as_ref().map(|miss| excuse(miss.to_string(), obstacle));
                (process.vitals.condition.into(), miss)
            }
        };
        let pid = if let Some(Stage::Running(pid)) = stage { Some(*pid) } else { None };
        let last = process.last_ending.as_ref();
        EntryReport {
            name: process.name().clone(),
            state,
            held,
            pid,
            restarts: process.starts.saturating_sub(1),
            detail,
            last_exit: last.map(|it| it.how.clone()),
            last_exit_time: last.map(|it| it.time),
            last_line: last.and_then(|it| it.line.clone()),
        }
    }

    fn report_monitor(&self, monitor: &Monitor) -> EntryReport {
        let name = monitor.spec.unit.value.clone();
        let obstacle = self.unready(&monitor.needs).filter(|_| monitor.state == State::Failing);
        EntryReport {
            held: self.holds.contains_key(&name),
            name,
            state: monitor.state,
            pid: None,
            restarts: monitor.repairs.begun,
            detail: monitor.detail.clone().map(|detail| excuse(detail, obstacle)),
            last_exit: None,
            last_exit_time: None,
            last_line: None,
        }
    }
}

fn excuse(detail: String, obstacle: Option<&Name>) -> String {
    obstacle.map_or_else(|| detail.clone(), |name| format!("{detail}; left alone while {name} is not ready"))
}
