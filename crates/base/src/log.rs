//! A bounded buffer between those who log and the one thread that may block on the output.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus::{IntCounter, Registry};

const MAX_PENDING_BYTES: usize = 256 << 10;
const FLUSH_LIMIT: Duration = Duration::from_millis(250);

/// A writer for log lines that never blocks. It drops and counts the lines that a stalled output cannot take.
///
/// Each write is one line, and control characters in it are escaped, so turn colours off. Clones share a buffer
/// of 256 KiB.
#[derive(Clone)]
pub struct LogWriter(Arc<Buffer>);

struct Buffer {
    state: Mutex<State>,
    changed: Condvar,
    dropped: IntCounter,
}

#[derive(Default)]
struct State {
    pending: String,
    writing: bool,
}

impl LogWriter {
    /// Starts the thread that writes to `output`. It ends with the process, since it may be stuck in a write.
    pub fn new(output: impl Write + Send + 'static) -> io::Result<Self> {
        let dropped =
            IntCounter::new("regent_log_lines_dropped_total", "Log lines that could not be written.");
        let dropped = dropped.map_err(io::Error::other)?;
        let buffer = Arc::new(Buffer { state: Mutex::default(), changed: Condvar::new(), dropped });
        let drained = buffer.clone();
        std::thread::Builder::new().name("regent-log".into()).spawn(move || drained.drain(output))?;
        Ok(Self(buffer))
    }

    /// Adds the counter `regent_log_lines_dropped_total`.
    pub fn register(&self, registry: &Registry) -> prometheus::Result<()> {
        registry.register(Box::new(self.0.dropped.clone()))
    }

    /// Waits up to 250 ms for the buffer to be written out. Call it before the process exits.
    pub fn wait_until_written(&self) {
        let busy = |state: &mut State| state.writing || !state.pending.is_empty();
        self.0.changed.wait_while_for(&mut self.0.state.lock(), busy, FLUSH_LIMIT);
    }
}

impl Buffer {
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
impl Write for LogWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = one_line(&String::from_utf8_lossy(event.strip_suffix(b"\n").unwrap_or(event)));
        let mut state = self.0.state.lock();
        if state.pending.len() + line.len() < MAX_PENDING_BYTES {
            state.pending.extend([&line, "\n"]);
            self.0.changed.notify_all();
        } else {
            self.0.dropped.inc();
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for LogWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LogWriter").finish_non_exhaustive()
    }
}

/// Escapes what could end a line, reorder it or steer a terminal, in a way that is also valid inside a JSON string.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len() + 1);
    for character in text.chars() {
        match character {
            '\n' => line.push_str("\\n"),
            _ if character.is_control()
                || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') =>
            {
                line.push_str(&format!("\\u{:04x}", u32::from(character)));
            }
            _ => line.push(character),
        }
    }
    line
}
