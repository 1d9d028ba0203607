//! A bounded buffer between those who log and the one thread that may block on the output.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus::IntCounter;

const MAX_PENDING_BYTES: usize = 256 << 10;
const FLUSH_LIMIT: Duration = Duration::from_millis(250);

pub(super) struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    pub(super) dropped: IntCounter,
}

#[derive(Default)]
struct State {
    pending: String,
    writing: bool,
}

impl Queue {
    /// The thread is never joined, since it may be stuck in a write for good. It ends with the process.
    pub(super) fn start(output: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let dropped =
            IntCounter::new("regent_log_lines_dropped_total", "Log lines that could not be written.");
        let dropped = dropped.map_err(io::Error::other)?;
        let queue = Arc::new(Self { state: Mutex::default(), changed: Condvar::new(), dropped });
        let drained = queue.clone();
        std::thread::Builder::new().name("regent-log".into()).spawn(move || drained.drain(output))?;
        Ok(queue)
    }

    pub(super) fn flush(&self) {
        let busy = |state: &mut State| state.writing || !state.pending.is_empty();
        self.changed.wait_while_for(&mut self.state.lock(), busy, FLUSH_LIMIT);
    }

    fn drain(&self, mut output: impl Write) {
        loop {
            let mut state = self.state.lock();
            state.writing = false;
            self.changed.notify_all();
            self.changed.wait_while(&mut state, |state| state.pending.is_empty());
            state.writing = true;
            let batch = std::mem::take(&mut state.pending);
            drop(state);
            // A write for each line, so that lines stay whole in a pipe that others share.
            for line in batch.split_inclusive('\n') {
                if output.write_all(line.as_bytes()).is_err() {
                    self.dropped.inc();
                }
            }
        }
    }
}

/// tracing hands over each event in one write.
impl Write for &Queue {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = super::one_line(&String::from_utf8_lossy(event.strip_suffix(b"\n").unwrap_or(event)));
        let mut state = self.state.lock();
        if state.pending.len() + line.len() < MAX_PENDING_BYTES {
            state.pending.extend([&line, "\n"]);
            self.changed.notify_all();
        } else {
            self.dropped.inc();
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
