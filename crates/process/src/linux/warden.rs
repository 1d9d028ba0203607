//! A second process that learns when its owner has ended, in whatever way, so that it can end the owner's children.
//!
//! The kernel's parent-death signal reaches only the children themselves, and not even those once they have
//! changed their user. The warden waits for the end of a pipe that only its owner holds.

use std::ffi::OsStr;
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::future::join_all;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use tokio_util::sync::CancellationToken;

use super::Family;
use crate::{Child, Reach, Setup};

const REPLACE_AFTER: Duration = Duration::from_secs(1);

/// Starts this program again at once, with `arguments` that must lead it to [`serve`]. The returned task replaces the
/// warden whenever it dies, until `stop`.
pub fn keep<A: AsRef<OsStr>>(arguments: [A; 3], stop: CancellationToken) -> impl Future<Output = ()> {
    // When PID 1 dies, the kernel kills all the rest.
    let mut warden = (std::process::id() != 1).then(|| start(&arguments));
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
            warden = stop.run_until_cancelled(tokio::time::sleep(pause)).await.map(|()| start(&arguments));
        }
    }
}

fn start(arguments: &[impl AsRef<OsStr>]) -> io::Result<(Child, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // This very program, even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("regent").args(arguments).env_clear();
    command.stdin(reader).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((Child::spawn(command, Reach::Process, Setup { outlives_us: true, ..Setup::default() })?, writer))
}

/// The warden's whole life. `idle` is called before the wait, and `left` once the owner has gone.
pub fn serve(idle: impl FnOnce(), left: impl FnOnce() -> Vec<Family>) -> io::Result<()> {
    let _ = rustix::thread::set_name(c"regent-warden");
    // A signal to the whole service starts the owner's stop, which may yet be cut short.
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, std::sync::Arc::default())?;
    }
    idle();
    io::copy(&mut io::stdin(), &mut io::sink())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(join_all(left().iter().map(Family::exterminate)));
    Ok(())
}
