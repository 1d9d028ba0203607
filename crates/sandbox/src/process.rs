//! A child process with an owner.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use regent_process::{Child, Reach};

use super::{Error, Program};

const READY_POLL: Duration = Duration::from_millis(100);
/// Generous, for machines that start many control planes at once.
const READY_LIMIT: Duration = Duration::from_secs(120);

/// A child that is killed on drop, with its process group, and when this process ends in any way.
#[derive(Debug)]
pub struct Process {
    child: Child,
    program: PathBuf,
    log: PathBuf,
}

/// A signal for a [`Process`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGHUP.
    Hangup,
    /// SIGINT.
    Interrupt,
    /// SIGTERM.
    Terminate,
    /// SIGKILL.
    Kill,
    /// SIGSTOP, which freezes the process.
    Stop,
    /// SIGCONT, which thaws it.
    Continue,
}

impl Process {
    /// Starts `command` in a process group of its own, and appends its output to the file `log`.
    pub fn spawn(mut command: Command, log: impl Into<PathBuf>) -> Result<Self, Error> {
        let log = log.into();
        let open =
            || fs::File::options().create(true).append(true).open(&log).map_err(Error::io("open", &log));
        command.stdout(open()?).stderr(open()?);
        Self::spawn_as_is(command, log)
    }

    /// Like [`Process::spawn`], but the caller has directed the output, and `log` is where to read it.
    #[doc(hidden)]
    pub fn spawn_as_is(mut command: Command, log: impl Into<PathBuf>) -> Result<Self, Error> {
        command.stdin(Stdio::null());
        let program = PathBuf::from(command.get_program());
        let child =
            Child::spawn(command, Reach::Group, Default::default()).map_err(Error::io("run", &program))?;
        Ok(Self { child, program, log: log.into() })
    }

    /// The process ID, which is also the ID of its process group.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends `signal`, unless the process has exited.
    pub fn signal(&self, signal: Signal) -> Result<(), Error> {
        use rustix::process::Signal as Os;
        let signal = match signal {
            Signal::Hangup => Os::HUP,
            Signal::Interrupt => Os::INT,
            Signal::Terminate => Os::TERM,
            Signal::Kill => Os::KILL,
            Signal::Stop => Os::STOP,
            Signal::Continue => Os::CONT,
        };
        self.child.family().signal_founder(signal).map_err(Error::io("signal", &self.program))
    }

    /// How the process ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.exit_status()
    }

    /// Waits until the process has ended.
    pub async fn exited(&self) -> ExitStatus {
        self.child.exited().await
    }

    /// The file that holds the output.
    pub fn log_file(&self) -> &Path {
        &self.log
    }

    /// The last `lines` lines of the output.
    pub fn log_tail(&self, lines: usize) -> String {
        let bytes = match fs::read(&self.log) {
            Ok(bytes) => bytes,
            Err(error) => return format!("(cannot read {}: {error})", self.log.display()),
        };
        let text = String::from_utf8_lossy(&bytes);
        let all: Vec<_> = text.lines().collect();
        all[all.len().saturating_sub(lines)..].join("\n")
    }

    /// Waits until `probe` succeeds. An exit or a time-out is an error that quotes the log.
    pub(super) async fn ready<F>(&self, program: Program, probe: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), String>>,
    {
        let mut last = String::from("no answer");
        let probing = async {
            while let Err(failure) = probe().await {
                last = failure;
                tokio::time::sleep(READY_POLL).await;
            }
        };
        let reason = tokio::select! {
            status = self.exited() => format!("it ended with {status}"),
            outcome = tokio::time::timeout(READY_LIMIT, probing) => match outcome {
                Ok(()) => return Ok(()),
                Err(_) => format!("it is not ready after {READY_LIMIT:?} ({last})"),
            },
        };
        Err(Error::Start { program, reason, log_tail: self.log_tail(20) })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill_blocking();
    }
}
