//! What would keep a process from starting as it is meant to, as far as that shows before it starts.
//!
//! A file with a slip is still accepted when the supervisor starts, since the rest of it may be all that keeps a node up.

use std::path::Path;

use super::{Config, ConfigError, Name, ProcessSpec, Target};
use crate::environment::{Environment, faults_of};

#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Slip {
    /// The processes that it would keep from working. Without any, it is only a doubt.
    pub spoils: Vec<Name>,
    pub error: ConfigError,
}

/// A configuration that was accepted, with its warnings.
pub type Checked = (Config, Vec<Slip>);

impl ProcessSpec {
    pub fn slip(&self, line: u64, problem: impl ToString) -> Slip {
        Slip { spoils: vec![self.name.value.clone()], error: self.origin.error(line, problem) }
    }

    fn slips(&self) -> Vec<Slip> {
        let mut slips = Vec::new();
        let is_awaited = |path: &Path| self.wait_for.iter().any(|it| it.starts_with(path));
        // An earlier entry may make a file. So may a `preStart`, but that needs the directory and the other files too.
        let missing = |line, problem: String| match self.after.is_empty() && self.restart_with.is_none() {
            true => self.slip(line, problem),
            false => Slip {
                spoils: Vec::new(),
                ..self.slip(line, problem + ", unless an entry that it starts after makes it")
            },
        };
        for file in self.variables().files.iter().filter(|file| !is_awaited(&file.value.value)) {
            if !file.is_optional && !file.value.value.exists() {
                slips.push(missing(
                    file.line,
                    format!(
                        "the envFile {:?} is missing; create it, or put - in front of its name",
                        file.value.value
                    ),
                ));
                continue;
            }
            slips.extend(faults_of(file).into_iter().map(|fault| self.slip(file.line, fault)));
        }
        if let Some(directory) = self.working_dir.as_ref().filter(|it| !it.is_dir() && !is_awaited(it)) {
            slips.push(missing(
                directory.line,
                format!("the workingDir {:?} is not a directory; create it", directory.value),
            ));
        }
        if let Some((probe, Target::Http(_, Some(tls)))) = self.probe.as_ref().map(|it| (it, &it.target)) {
            let values = Environment::so_far(&self.variables());
            for (key, path) in [("ca", &tls.ca), ("cert", &tls.cert), ("key", &tls.key)] {
                // The process may write it as it starts, and a probe that cannot run restarts nothing.
                if path.as_ref().is_some_and(|it| !tls.directory.join(it.text(&values)).exists()) {
                    let problem = format!(
                        "the file of the probe's `tls.{key}` is missing, so {} cannot become ready until it is there",
                        *self.name
                    );
                    slips.push(Slip { spoils: Vec::new(), ..self.slip(probe.line, problem) });
                }
            }
        }
        slips
    }
}

impl Config {
    /// It looks at this machine's files.
    pub fn slips(&self) -> Vec<Slip> {
        let monitors = self.monitors.iter().flat_map(|spec| {
            let faults = spec
                .variables()
                .files
                .iter()
                .flat_map(|file| faults_of(file).into_iter().map(|it| (file.line, it)));
            faults.map(|(line, fault)| Slip { spoils: Vec::new(), error: spec.origin.error(line, fault) })
        });
        self.processes.iter().flat_map(|spec| spec.slips()).chain(monitors).collect()
    }
}
