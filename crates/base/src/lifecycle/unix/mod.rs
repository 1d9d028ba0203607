//! What the lifecycle needs of Unix.

mod notify;

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

pub use self::notify::Notifier;
use super::signals::Signal;

#[cfg(any(target_os = "linux", target_os = "android"))]
const CLOCK: ClockId = ClockId::Boottime;
#[cfg(not(any(target_os = "linux", target_os = "android")))]
const CLOCK: ClockId = ClockId::Monotonic;

pub(super) fn uptime() -> Duration {
    let reading = clock_gettime(CLOCK);
    Duration::new(reading.tv_sec.unsigned_abs(), reading.tv_nsec as u32)
}

/// A blocking iterator, and what ends it.
pub(super) fn signals() -> io::Result<(impl Iterator<Item = Signal> + Send, impl Fn() + Send + Sync)> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    let handle = signals.handle();
    let named = std::iter::from_fn(move || signals.forever().next()).map(|signal| match signal {
        SIGTERM => Signal::Stop("SIGTERM"),
        SIGINT => Signal::Stop("SIGINT"),
        _ => Signal::HangUp,
    });
    Ok((named, move || handle.close()))
}

pub fn raise_file_limit() {
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
}
