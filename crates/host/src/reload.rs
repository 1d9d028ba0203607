//! What a new configuration would do to the processes that run.

use std::sync::Arc;

use super::config::{Config, Name, ProcessSpec, Slip};
use super::launch::Surroundings;
use super::state::HostState;

#[derive(Default)]
pub(super) struct Changes {
    started: Vec<Name>,
    restarted: Vec<Name>,
    stopped: Vec<Name>,
    /// Changed, and restarted only once they are resumed.
    held: Vec<Name>,
    /// Whether a process that runs would stop, now or when it is resumed.
    stops_any: bool,
    /// What is amiss in the files of those that run, and has not kept them from it.
    borne: Vec<String>,
    /// Those that go on, each with what it was started in.
    kept: Vec<(Arc<ProcessSpec>, Arc<Surroundings>)>,
}

impl Changes {
    pub(super) fn between(state: &HostState, config: &Config) -> Self {
        let mut changes = Self::default();
        for spec in &config.processes {
            let (name, known) =
                (spec.name.value.clone(), state.processes.iter().find(|it| it.spec.name == spec.name));
            match known.and_then(|it| it.run.as_ref()) {
                None if known.is_some_and(|it| spec.starts_like(&it.spec)) => {}
                Some(run) if spec.starts_like(&run.started_from) => {
                    changes.kept.extend(run.surroundings.clone().map(|it| (spec.clone(), it)));
                }
                run => {
                    changes.stops_any |= run.is_some();
                    changes
                        .borne
                        .extend(run.iter().flat_map(|it| &it.surroundings).flat_map(|it| it.faults.clone()));
                    match run {
                        _ if state.holds.contains_key(&name) => changes.held.push(name),
                        Some(_) => changes.restarted.push(name),
                        None => changes.started.push(name),
                    }
                }
            }
        }
        let gone = state
            .processes
            .iter()
            .filter(|it| it.run.is_some() && config.processes.iter().all(|spec| spec.name != it.spec.name));
        changes.stopped.extend(gone.map(|it| it.name().clone()));
        changes.stops_any |= !changes.stopped.is_empty();
        // These follow the process that they restart with, which may itself follow another.
        let follows = |changes: &Self, spec: &ProcessSpec| {
            !state.holds.contains_key(&spec.name.value)
                && spec.restart_with.as_ref().is_some_and(|it| changes.restarted.contains(it))
        };
        while let Some(at) = changes.kept.iter().position(|(spec, _)| follows(&changes, spec)) {
            let (spec, _) = changes.kept.remove(at);
            changes.restarted.push(spec.name.value.clone());
        }
        changes
    }

    /// A slip for which a process that runs would be given up in vain.
    pub(super) fn objection<'a>(&self, slips: &'a [Slip], awaited: &'a [Slip]) -> Option<&'a Slip> {
        let is_to_start =
            |name| [&self.started, &self.restarted, &self.held].iter().any(|names| names.contains(name));
        // A process that starts beside it may make the file.
        let awaited = awaited.iter().filter(|_| self.started.len() + self.restarted.len() == 1);
        let mut all = slips.iter().filter(|slip| !self.borne.contains(slip.problem())).chain(awaited);
        all.find(|slip| self.stops_any && slip.spoils.iter().any(is_to_start))
    }

    /// It reads each `envFile`, and so may block.
    pub(super) fn describe(&self, config: &Config) -> String {
        let is_stale = |(spec, started_in): &&(Arc<ProcessSpec>, Arc<Surroundings>)| {
            Surroundings::of_process(spec, config.node_ip.clone())
                .is_ok_and(|now| !now.starts_like(started_in, &spec.command))
        };
        let stale =
            Vec::from_iter(self.kept.iter().filter(is_stale).map(|(spec, _)| spec.name.value.clone()));
        let parts = [
            ("restarting ", &self.restarted, ""),
            ("starting ", &self.started, ""),
            ("stopping ", &self.stopped, ""),
            ("on hold, and changed once resumed: ", &self.held, ""),
            ("still running with the old envFile or nodeIP: ", &stale, ", until `regent host restart NAME`"),
        ];
        let parts = parts.into_iter().filter(|(_, names, _)| !names.is_empty());
        let parts = Vec::from_iter(parts.map(|(before, names, after)| {
            format!("{before}{}{after}", Vec::from_iter(names.iter().map(|it| &**it)).join(", "))
        }));
        format!(
            "reloaded the configuration; {}",
            if parts.is_empty() { "no process needs a restart".into() } else { parts.join("; ") }
        )
    }
}
