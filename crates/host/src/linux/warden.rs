//! A small second process that kills the children if the supervisor is killed.
//!
//! The kernel's parent-death signal reaches only the children themselves, and not even those once they have
//! changed their user. The warden waits for the end of a pipe that only the supervisor holds.

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::future::join_all;
use regent_process::{Child, Reach, Setup};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio_util::sync::CancellationToken;

use super::records::{self, Records};

const REPLACE_AFTER: Duration = Duration::from_secs(1);

/// Starts a warden at once. The returned task replaces it whenever it dies, until `stop`.
pub(crate) fn keep_warden(records: &Records, stop: CancellationToken) -> impl Future<Output = ()> + use<> {
    let folder = records.own.clone();
    // When PID 1 dies, the kernel kills all the rest.
    let mut warden = (std::process::id() != 1).then(|| start(&folder));
    async move {
        let mut pause = REPLACE_AFTER;
        while let Some(started) = warden.take() {
            match started {
                Ok((child, _pipe)) => {
                    let Some(status) = stop.run_until_cancelled(child.exited()).await else {
                        return child.kill().await;
                    };
                    tracing::warn!("the warden ended with {status}; starting another");
                    pause = REPLACE_AFTER;
                }
                Err(error) => {
                    tracing::warn!("descendants may survive a kill: cannot start the warden: {error}");
                    pause = pause.saturating_mul(2);
                }
            }
            warden = stop.run_until_cancelled(tokio::time::sleep(pause)).await.map(|()| start(&folder));
        }
    }
}

fn start(folder: &Path) -> io::Result<(Child, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // This very program, even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("regent").args(["host", "warden"]).arg(folder).env_clear();
    command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((Child::spawn(command, Reach::Process, Setup { outlives_us: true, ..Setup::default() })?, writer))
}

/// `None` unless the arguments are those that the supervisor gives to a copy of itself.
pub fn run_helper(arguments: &[OsString]) -> Option<io::Result<()>> {
    let [word, folder] = arguments else { return None };
    (word == "warden").then(|| be_warden(folder.as_ref()))
}

fn be_warden(folder: &Path) -> io::Result<()> {
    let _ = rustix::thread::set_name(c"regent-warden");
    // A signal to the whole service starts the supervisor's stop, which may yet be cut short.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    super::shed_code();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let left = records::read(folder);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(join_all(left.iter().map(|(_, family)| family.exterminate())));
    Ok(())
}
