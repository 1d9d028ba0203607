//! Holds a configuration to this machine: its programs and users must exist.

use regent_process::os::Account;

use super::values::At;
use super::{CommandLine, Config, ConfigError, Origin, ProbeSpec, Target};
use crate::environment::Environment;
use crate::launch::locate;

impl Config {
    /// Files that are read later, such as `envFile` and certificates, need not exist yet.
    pub fn check_machine(&self) -> Result<(), ConfigError> {
        for spec in &self.processes {
            if let Some(At { value, line }) = &spec.user {
                Account::look_up(value).map_err(|error| spec.origin.error(*line, error))?;
            }
            let steps = spec.pre_start.iter().filter(|step| !step.is_optional);
            let commands = steps.map(|step| (&step.value.value, step.line));
            let commands = commands
                .chain([(&*spec.command, spec.command.line)])
                .chain(spec.probe.iter().filter_map(exec));
            let environment = Environment::so_far(&spec.variables());
            for (command, line) in commands.filter(|(command, _)| !spec.wait_for.contains(&command.program)) {
                find(command, &environment, &spec.origin, line)?;
            }
        }
        for (spec, (command, line)) in
            self.monitors.iter().filter_map(|spec| Some((spec, exec(&spec.probe)?)))
        {
            find(command, &Environment::so_far(&spec.variables()), &spec.origin, line)?;
        }
        Ok(())
    }
}

fn exec(probe: &At<ProbeSpec>) -> Option<(&CommandLine, u64)> {
    match &probe.target {
        Target::Exec(command) => Some((command, probe.line)),
        Target::Http(..) | Target::Tcp(_) => None,
    }
}

fn find(
    command: &CommandLine,
    environment: &Environment,
    origin: &Origin,
    line: u64,
) -> Result<(), ConfigError> {
    locate(command, environment).map(drop).map_err(|error| origin.error(line, error))
}
