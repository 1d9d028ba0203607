//! Signals, read on a thread of their own so that no busy runtime can delay them.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{Cause, Exit, Tree, os};

/// Tools such as timeout(1) signal both a process and its group. That is one request to stop, not two.
const ECHO: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    Stop(&'static str),
    HangUp,
}

/// Feeds SIGTERM and SIGINT, or their like on Windows, into a tree until it is dropped.
pub struct SignalListener {
    close: Box<dyn Fn() + Send + Sync>,
    thread: Option<JoinHandle<()>>,
}

impl SignalListener {
    /// The first signal starts a graceful stop. The second aborts, and `unfinished` says what it cut short.
    /// SIGHUP only calls `hang_up`, so that a closed terminal or a log rotation does not kill the process.
    pub fn start(
        tree: Tree,
        unfinished: impl Fn() -> String + Send + 'static,
        hang_up: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let (signals, close) = os::signals()?;
        let thread = thread::Builder::new().name("regent-signals".into()).spawn(move || {
            let mut stops = signals.filter_map(|signal| match signal {
                Signal::Stop(name) => Some(name),
                Signal::HangUp => {
                    hang_up();
                    None
                }
            });
            let Some(first) = stops.next() else { return };
            tree.stop(Cause::Signal(first));
            let first = Instant::now();
            if let Some(second) = stops.find(|_| first.elapsed() > ECHO) {
                let reason = format!("a second signal, {second}, cut the stop short; {}", unfinished());
                tree.abort(Exit::DrainIncomplete, reason);
            }
        })?;
        Ok(Self { close: Box::new(close), thread: Some(thread) })
    }
}

impl Drop for SignalListener {
    fn drop(&mut self) {
        (self.close)();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
