//! Descendants whose parents have died. They come to us, whether or not we are PID 1, and we reap them.

use std::io;

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use tokio::signal::unix::{SignalKind, signal};

/// The returned task must run on the main thread. Orphans are that thread's children, while those that we start
/// belong to threads of their own, so waiting for this thread's alone steals nobody's exit status.
pub(crate) fn adopt_orphans() -> io::Result<impl Future<Output = ()>> {
    set_child_subreaper(Some(getpid()))?;
    let mut exits = signal(SignalKind::child())?;
    Ok(async move {
        loop {
            reap(WaitOptions::from_bits_retain(nix::libc::__WNOTHREAD as u32));
            exits.recv().await;
        }
    })
}

/// Reaps whatever has ended, once no exit status is wanted any more.
pub(crate) fn reap_last() {
    reap(WaitOptions::empty());
}

fn reap(options: WaitOptions) {
    while let Ok(Some(_)) = wait(options | WaitOptions::NOHANG) {}
}
