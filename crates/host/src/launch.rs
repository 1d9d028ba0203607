//! From a command line to a child. All of it may block, on files or name services.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use regent_process::os::{Account, AccountError};
use regent_process::{Child, Reach, Setup};

use super::config::{CommandLine, ProcessSpec, Variables};
use super::environment::{self, Environment, NoAddress, NodeIp};
use super::os;

/// These name the program as the file does, and never an argument or a variable's value.
#[derive(Debug, thiserror::Error)]
pub(super) enum LaunchError {
    #[error("cannot find the program {0:?} on PATH; install it, or give its full path")]
    NotOnPath(PathBuf),
    #[error("the program {0:?} is missing or not executable; correct the path, or list it under `waitFor`")]
    NotExecutable(PathBuf),
    #[error("the workingDir {0:?} is not a directory; create it")]
    WorkingDir(PathBuf),
    #[error("cannot run {0:?}: {1}")]
    Spawn(PathBuf, io::Error),
    #[error(transparent)]
    Environment(#[from] environment::FileError),
    #[error(transparent)]
    NodeIp(#[from] NoAddress),
    #[error(transparent)]
    Account(#[from] AccountError),
}

/// What an entry's commands and probes run in.
#[derive(Clone)]
pub(super) struct Surroundings {
    pub(super) environment: Environment,
    pub(super) node_ip: Arc<NodeIp>,
    /// What was amiss in its files, and was put up with.
    pub(super) faults: Vec<String>,
    account: Option<Account>,
    directory: Option<PathBuf>,
}

impl Surroundings {
    pub(super) fn of_process(spec: &ProcessSpec, node_ip: Arc<NodeIp>) -> Result<Self, LaunchError> {
        let account = spec.user.as_deref().map(|user| Account::look_up(user)).transpose()?;
        let login = account.as_ref().map_or(&[][..], |account| &account.variables);
        let environment = Environment::load(&spec.variables(), login)?;
        let faults = spec.variables().files.iter().flat_map(|file| environment::faults_of(file)).collect();
        Ok(Self { environment, node_ip, faults, account, directory: spec.working_dir.as_deref().cloned() })
    }

    pub(super) fn of_monitor(variables: &Variables<'_>, node_ip: Arc<NodeIp>) -> Result<Self, LaunchError> {
        Ok(Self {
            environment: Environment::load(variables, &[])?,
            node_ip,
            faults: Vec::new(),
            account: None,
            directory: None,
        })
    }

    /// Whether `line` would get the same variables and arguments in both.
    pub(super) fn starts_like(&self, other: &Self, line: &CommandLine) -> bool {
        let values = |it: &Self| it.environment.values_for(&line.arguments, &it.node_ip).ok();
        self.environment == other.environment
            && (self.node_ip == other.node_ip || values(self) == values(other))
    }

    /// The output is discarded unless `setup` takes it.
    pub(super) fn spawn(&self, line: &CommandLine, reach: Reach, setup: Setup) -> Result<Child, LaunchError> {
        let values = self.environment.values_for(&line.arguments, &self.node_ip)?;
        let mut command = os::command(locate(line, &self.environment)?, &line.program);
        command.args(line.arguments.iter().flat_map(|argument| argument.arguments(&values)));
        command.env_clear().envs(self.environment.pairs());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(directory) = &self.directory {
            // The system's own error would not say whether the directory or the program is missing.
            if !directory.is_dir() {
                return Err(LaunchError::WorkingDir(directory.clone()));
            }
            command.current_dir(directory);
        }
        let setup = Setup { account: self.account.clone(), ..setup };
        let child = Child::spawn(command, reach, setup);
        child.map_err(|error| LaunchError::Spawn(line.program.clone(), error))
    }
}

pub(super) fn locate(line: &CommandLine, environment: &Environment) -> Result<PathBuf, LaunchError> {
    let program = &line.program;
    if !line.is_bare() {
        return os::executable(program.clone()).ok_or_else(|| LaunchError::NotExecutable(program.clone()));
    }
    // A relative entry would run whatever lies in the current directory.
    std::env::split_paths(environment.get("PATH").unwrap_or(os::DEFAULT_PATH.as_ref()))
        .filter(|directory| directory.is_absolute())
        .find_map(|directory| os::executable(directory.join(program)))
        .ok_or_else(|| LaunchError::NotOnPath(program.clone()))
}

/// The arguments that a start would give it now, but for the host's address. `None` if a file is not there yet.
pub fn preview_arguments(spec: &ProcessSpec) -> Option<Vec<String>> {
    let values = Environment::load(&spec.variables(), &[]).ok()?;
    Some(spec.command.arguments.iter().flat_map(|argument| argument.arguments(&values)).collect())
}

/// Runs `work` off the supervisor's thread. If the future is dropped, so is the result, once there is one.
pub(super) async fn aside<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
