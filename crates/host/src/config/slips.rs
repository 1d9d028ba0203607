//! What would keep a process from starting as it is meant to, as far as that shows before it starts.
//!
//! A file with a slip is still accepted when the supervisor starts, since the rest of it may be all that keeps a node up.

use std::path::Path;

use super::{Config, ConfigError, Name, ProcessSpec, Target};
use crate::environment::{Environment, faults_of};
use crate::text;

#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Slip {
    /// The processes that it would keep from working. Without any, it is only a doubt.
    pub spoils: Vec<Name>,
    pub error: ConfigError,
}

/// A configuration that was accepted, with its warnings.
pub type Checked = (Config, Vec<Slip>);

impl Slip {
    pub fn doubtful(self) -> Self {
        Self { spoils: Vec::new(), ..self }
    }

    pub(crate) fn problem(&self) -> &String {
        &self.error.problem
    }
}

impl ProcessSpec {
    pub fn slip(&self, line: u64, problem: impl ToString) -> Slip {
        Slip { spoils: vec![self.name.value.clone()], error: self.origin.error(line, problem) }
    }

    /// Whether a file that it would open is neither there nor waited for.
    pub fn lacks(&self, path: &Path) -> bool {
        let path = self.working_dir.as_ref().map_or(path.into(), |directory| directory.join(path));
        !path.exists() && !self.wait_for.iter().any(|it| it.starts_with(&path))
    }

    /// Whether a `preStart` may yet write an `envFile`.
    pub fn may_get_more_variables(&self) -> bool {
        !self.pre_start.is_empty() && self.variables().files.iter().any(|file| !file.value.value.exists())
    }

    pub fn has_variable(&self, name: &str) -> bool {
        Environment::so_far(&self.variables()).get(name).is_some()
    }

    fn slips(&self) -> Vec<Slip> {
        const IF_MADE_LATER: &str = "list it under `waitFor` if another process makes it";
        let mut slips = Vec::from_iter(self.split_argument());
        for file in self.variables().files {
            let path = &file.value.value;
            if path.exists() {
                slips.extend(faults_of(file).into_iter().map(|fault| self.slip(file.line, fault)));
            } else if !file.is_optional && self.lacks(path) {
                slips.push(self.slip(file.line, format!("the envFile {path:?} is missing; create it, put - in front of its name, or {IF_MADE_LATER}")));
            }
        }
        if let Some(directory) = self.working_dir.as_ref().filter(|it| self.lacks(it) || it.is_file()) {
            slips.push(self.slip(
                directory.line,
                format!(
                    "the workingDir {:?} is not a directory; create it, or {IF_MADE_LATER}",
                    directory.value
                ),
            ));
        }
        if let Some(log) = self.log.as_ref().filter(|log| log.file.is_dir()) {
            slips.push(
                self.slip(
                    log.file.line,
                    "`log.file` is a directory, so the output would be lost; name a file",
                ),
            );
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
                    slips.push(self.slip(probe.line, problem).doubtful());
                }
            }
        }
        slips
    }

    /// `--flag=a,b` without quotes, in a list in brackets. Only the program knows whether it takes the `b` alone.
    fn split_argument(&self) -> Option<Slip> {
        let words = Vec::from_iter(self.command.arguments.iter().map(|it| it.text(&Environment::default())));
        let is_suspect = |[flag, rest]: &&[String; 2]| {
            flag.starts_with('-') && flag.contains('=') && !rest.is_empty() && !rest.starts_with("--")
        };
        let mut suspects = words.array_windows().enumerate().filter(|(_, pair)| is_suspect(pair)).peekable();
        let source = suspects.peek().and_then(|_| text::read(&self.origin.0).ok())?;
        let (at, _) = suspects.find(|(_, [flag, rest])| source.contains(&format!("{flag},{rest}")))?;
        let problem = format!(
            "YAML splits argument {} of {} at its comma; if it is one argument, put it in quotes",
            at + 1,
            *self.name
        );
        Some(self.slip(self.command.line, problem).doubtful())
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

    /// Files that are waited for and missing. That is usual at a start, so they are no warning.
    pub(crate) fn awaited(&self) -> Vec<Slip> {
        let awaited = self
            .processes
            .iter()
            .filter_map(|spec| Some((spec, spec.wait_for.iter().find(|path| !path.exists())?)));
        let problem = |name: &Name, path| {
            format!("{name} would wait for {path:?}, which is missing; create it, or correct `waitFor`")
        };
        awaited.map(|(spec, path)| spec.slip(spec.name.line, problem(&spec.name, path))).collect()
    }
}
