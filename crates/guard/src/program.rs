//! The guarded program's process.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::OnceLock;
use std::time::Duration;

use regent_base::lifecycle::{Cause, Exit, Tree};
use regent_process::os::{Family, ProcessMark, warden};
use regent_process::{Child, Reach, Setup};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::access::Kubeconfig;
use crate::{Error, Options};

const PLACEHOLDER: &str = "{kubeconfig}";
const LEAVING: Duration = Duration::from_secs(1);
const WARDEN: &str = "warden";

pub(crate) struct Program {
    child: Child,
    mark: ProcessMark,
    grace: Duration,
    stop: CancellationToken,
    gone: CancellationToken,
    /// Unset if it was told to stop.
    ending: OnceLock<Ending>,
    _kubeconfig: Kubeconfig,
}

#[derive(Clone, Copy)]
pub(crate) enum Ending {
    ByItself,
    Hung,
}

impl Program {
    pub(crate) fn start(options: &Options, kubeconfig: Kubeconfig) -> Result<Self, Error> {
        let mut words = options.command.iter().map(|word| fill_in(word, kubeconfig.path.as_os_str()));
        let (program, mark) = (words.next().unwrap_or_default(), ProcessMark::default());
        let mut command = Command::new(&program);
        // It is the guard that reports to systemd.
        command.args(words).env("KUBECONFIG", &kubeconfig.path).env_remove("NOTIFY_SOCKET");
        let child = Child::spawn(command, Reach::Tree, Setup { mark, ..Setup::default() });
        let child = child.map_err(|reason| Error::Start { program, reason })?;
        tracing::info!(pid = child.id(), "started the program");
        let (stop, gone, ending) = Default::default();
        Ok(Self { child, mark, grace: options.grace, stop, gone, ending, _kubeconfig: kubeconfig })
    }

    /// Returns when the program and its descendants have gone. If it exits unasked, the guard stops.
    pub(crate) async fn supervise(&self, tree: &Tree, stopping: impl Future<Output = ()>) {
        // Outside the tree, since an abort cancels that and leaves the warden its work.
        let dismissal = CancellationToken::new();
        let warden = warden::keep(["guard".into(), WARDEN.into(), self.mark.to_string()], dismissal.clone());
        let life = async {
            let is_asked = tokio::select! {
                _ = self.child.exited() => false,
                _ = self.stop.run_until_cancelled(stopping) => true,
            };
            // One that has released its Lease is on its way out, and a signal would hide its status.
            let is_asked = is_asked
                && (self.ending.get().is_none() || timeout(LEAVING, self.child.exited()).await.is_err());
            if !is_asked {
                self.end(Ending::ByItself, tree);
            } else if !self.child.stop(self.grace).await {
                tracing::warn!("the program has not ended {:.1?} after SIGTERM; killing it", self.grace);
            }
            self.child.kill().await;
            self.gone.cancel();
            tracing::info!("the program ended with {}", self.child.exited().await);
            dismissal.cancel();
        };
        tokio::join!(life, warden);
    }

    pub(crate) fn ask_to_stop(&self) {
        self.stop.cancel();
    }

    pub(crate) fn kill(&self) {
        self.child.abandon();
    }

    /// With its descendants, since the first process may be only a wrapper.
    pub(crate) async fn gone(&self) {
        self.gone.cancelled().await;
    }

    /// Stops the guard, unless it is stopping anyway.
    pub(crate) fn end(&self, ending: Ending, tree: &Tree) {
        if !tree.is_stopping() {
            self.ending.get_or_init(|| ending);
            tree.stop(Cause::Requested);
        }
    }

    /// A death by a signal is told as a shell tells it.
    pub(crate) fn exit_code(&self) -> ExitCode {
        match (self.ending.get(), self.child.exit_status()) {
            (None, _) => Exit::Clean.into(),
            (Some(Ending::ByItself), Some(status)) => {
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                code.and_then(|code| u8::try_from(code).ok()).map_or(Exit::Failure.into(), ExitCode::from)
            }
            (Some(_), _) => Exit::Failure.into(),
        }
    }
}

fn fill_in(word: &OsStr, kubeconfig: &OsStr) -> OsString {
    let (mut filled, mut rest) = (Vec::new(), word.as_bytes());
    while let Some(at) = memchr::memmem::find(rest, PLACEHOLDER.as_bytes()) {
        filled.extend([&rest[..at], kubeconfig.as_bytes()].concat());
        rest = &rest[at + PLACEHOLDER.len()..];
    }
    OsString::from_vec([&filled, rest].concat())
}

/// `None` unless the arguments are those that the guard gives to its warden. `idle` is called before that waits.
pub fn run_helper(arguments: &[OsString], idle: impl FnOnce()) -> Option<io::Result<()>> {
    let [word, mark] = arguments else { return None };
    let mark = serde_json::from_slice(mark.as_bytes()).ok().filter(|_| word == WARDEN)?;
    Some(warden::serve(idle, || vec![Family::recorded(Reach::Tree, mark, None)]))
}
