//! Processes and monitors, as the file describes them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use regent_process::{Limit, Reach, Resource};
use serde::{Deserialize, Serialize};

use super::values::{self, At, VariableName, VariableValue};
use super::{CommandLine, Name, Optional, Origin, ProbeSpec};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ProcessSpec {
    pub name: At<Name>,
    pub command: At<CommandLine>,
    #[serde(default)]
    pub(super) after: Vec<At<Name>>,
    pub restart_with: Option<At<Name>>,
    #[serde(default)]
    env: BTreeMap<VariableName, VariableValue>,
    #[serde(default)]
    env_file: Vec<At<Optional<PathBuf>>>,
    strip_env_prefix: Option<VariableName>,
    #[serde(default)]
    pub wait_for: Vec<PathBuf>,
    #[serde(default)]
    pub pre_start: Vec<At<Optional<CommandLine>>>,
    #[serde(default, deserialize_with = "values::limits")]
    pub limits: BTreeMap<Resource, Limit>,
    #[serde(default, deserialize_with = "values::oom_score")]
    pub oom_score_adjust: Option<i16>,
    pub user: Option<At<String>>,
    pub working_dir: Option<At<PathBuf>>,
    #[serde(default = "seconds::<5>", deserialize_with = "values::duration")]
    pub restart_delay: Duration,
    #[serde(default)]
    pub stop: Stop,
    pub log: Option<LogFile>,
    pub probe: Option<At<ProbeSpec>>,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    #[serde(deserialize_with = "values::grace")]
    pub grace: Duration,
    pub scope: Reach,
}

impl Default for Stop {
    fn default() -> Self {
        Self { grace: seconds::<10>(), scope: Reach::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LogFile {
    pub file: At<PathBuf>,
    #[serde(default = "LogFile::usual_size", deserialize_with = "values::size")]
    pub max_size: u64,
    #[serde(default = "LogFile::usual_number", deserialize_with = "values::keep")]
    pub keep: u8,
}

impl LogFile {
    pub(super) fn usual(file: At<PathBuf>) -> Self {
        Self { file, max_size: Self::usual_size(), keep: Self::usual_number() }
    }

    fn usual_size() -> u64 {
        50 << 20
    }

    fn usual_number() -> u8 {
        3
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MonitorSpec {
    pub unit: At<Name>,
    pub probe: At<ProbeSpec>,
    #[serde(default)]
    pub(super) after: Vec<At<Name>>,
    #[serde(default)]
    env: BTreeMap<VariableName, VariableValue>,
    #[serde(default)]
    env_file: Vec<At<Optional<PathBuf>>>,
    #[serde(default)]
    pub repair: Repair,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Repair {
    pub signal: Option<DumpSignal>,
    #[serde(deserialize_with = "values::duration")]
    pub signal_wait: Duration,
    #[serde(deserialize_with = "values::duration")]
    pub backoff: Duration,
    #[serde(deserialize_with = "values::budget")]
    pub budget: u8,
    #[serde(deserialize_with = "values::interval")]
    pub window: Duration,
}

impl Default for Repair {
    fn default() -> Self {
        let [signal_wait, backoff, window] = [5, 30, 3600].map(Duration::from_secs);
        Self { signal: None, signal_wait, backoff, budget: 5, window }
    }
}

/// The signals that programs answer with a stack dump.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum DumpSignal {
    #[serde(rename = "SIGABRT", alias = "ABRT")]
    Abort,
    #[serde(rename = "SIGQUIT", alias = "QUIT")]
    Quit,
    #[serde(rename = "SIGUSR1", alias = "USR1")]
    User1,
    #[serde(rename = "SIGUSR2", alias = "USR2")]
    User2,
}

impl std::fmt::Display for DumpSignal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Where an entry's environment comes from.
#[derive(PartialEq)]
pub struct Variables<'a> {
    pub given: &'a BTreeMap<VariableName, VariableValue>,
    pub files: &'a [At<Optional<PathBuf>>],
    pub strip_prefix: Option<&'a str>,
}

pub(super) fn seconds<const N: u64>() -> Duration {
    Duration::from_secs(N)
}

impl ProcessSpec {
    pub fn variables(&self) -> Variables<'_> {
        let strip_prefix = self.strip_env_prefix.as_ref().map(|prefix| prefix.0.as_str());
        Variables { given: &self.env, files: &self.env_file, strip_prefix }
    }

    /// Whether a process that was started from `other` can go on under `self`.
    pub fn starts_like(&self, other: &Self) -> bool {
        let Self { command, pre_start, limits, oom_score_adjust, user, working_dir, stop, .. } = other;
        (&self.command, &self.pre_start, &self.limits, &self.oom_score_adjust)
            == (command, pre_start, limits, oom_score_adjust)
            && (&self.user, &self.working_dir, self.stop.scope) == (user, working_dir, stop.scope)
            && self.variables() == other.variables()
    }

    /// Makes its paths absolute.
    pub(super) fn anchored(mut self, origin: &Origin) -> Self {
        let directory = origin.directory();
        let files = self.env_file.iter_mut().map(|file| &mut file.value.value);
        let working_dir = self.working_dir.as_mut().map(|it| &mut it.value);
        let log = self.log.as_mut().map(|log| &mut log.file.value);
        for path in files.chain(&mut self.wait_for).chain(working_dir).chain(log) {
            *path = directory.join(&path);
        }
        self.command.value.anchor(&directory);
        self.pre_start.iter_mut().for_each(|step| step.value.value.anchor(&directory));
        self.probe.iter_mut().for_each(|probe| probe.value.anchor(&directory));
        Self { origin: origin.clone(), ..self }
    }
}

impl MonitorSpec {
    pub fn variables(&self) -> Variables<'_> {
        Variables { given: &self.env, files: &self.env_file, strip_prefix: None }
    }

    pub(super) fn anchored(mut self, origin: &Origin) -> Self {
        let directory = origin.directory();
        self.env_file.iter_mut().for_each(|file| file.value.value = directory.join(&file.value.value));
        self.probe.value.anchor(&directory);
        Self { origin: origin.clone(), ..self }
    }
}
