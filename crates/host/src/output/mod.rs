//! Children's output. One thread drains each pipe and another writes, with a bounded queue between them, so a
//! stuck disk or reader costs output and never stops a child.

mod destination;
mod file;

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::oneshot;

use self::destination::Destination;
use super::config::{LogFile, Name};

/// A longer line is passed on in parts.
const MAX_LINE_BYTES: usize = 16 << 10;
const MAX_QUEUED_BYTES: usize = 256 << 10;
/// Of a last line, in the status.
const SHOWN_BYTES: usize = 400;
/// What a queued piece costs beyond its content.
const OVERHEAD: usize = 64;
/// A full queue slows the child down for this long, so that a burst is not lost. After that, output is dropped
/// until the writer has caught up.
const PATIENCE: Duration = Duration::from_millis(500);
/// A descendant that is allowed to survive keeps the pipe open, so its end cannot be waited for.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Where one process's output goes, through all its runs.
#[derive(Clone)]
pub(super) struct Sink(Arc<Owner>);

/// Lets the writer end once the last handle is gone.
struct Owner(Arc<Queue>);

struct Queue {
    name: Name,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    log: Option<LogFile>,
    pieces: VecDeque<Vec<u8>>,
    /// Includes the piece that is being written.
    queued_bytes: usize,
    dropped_bytes: u64,
    /// Of the latest command, and not blank.
    last_line: Vec<u8>,
    is_stalled: bool,
    has_writer: bool,
    is_closed: bool,
}

/// The reading end of one command's pipe.
pub(super) struct Drain(oneshot::Receiver<()>);

impl Sink {
    pub(super) fn new(name: Name) -> Self {
        Self(Arc::new(Owner(Arc::new(Queue { name, state: Mutex::default(), changed: Condvar::new() }))))
    }

    /// `None` is the supervisor's own output.
    pub(super) fn direct(&self, log: Option<LogFile>) {
        self.queue().state.lock().log = log;
    }

    /// A pipe for one command's output.
    ///
    /// Neither thread is joined, since either may be blocked for good. Each ends with its input.
    pub(super) fn capture(&self) -> io::Result<(PipeWriter, Drain)> {
        let mut state = self.queue().state.lock();
        state.last_line.clear();
        if !state.has_writer {
            let queue = self.queue().clone();
            thread::Builder::new().name("regent-write".into()).spawn(move || queue.write_out())?;
            state.has_writer = true;
        }
        let ((reader, writer), (done, drain), sink) = (io::pipe()?, oneshot::channel(), self.clone());

        thread::Builder::new().name("regent-drain".into()).spawn(move || {
            sink.drain(reader);
            let _ = done.send(());
        })?;
        Ok((writer, Drain(drain)))
    }

    pub(super) fn dropped_bytes(&self) -> u64 {
        self.queue().state.lock().dropped_bytes
    }

    pub(super) fn last_line(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&self.queue().state.lock().last_line).into_owned())
            .filter(|line| !line.is_empty())
    }

    pub(super) fn flush(&self, deadline: Instant) {
        let Queue { state, changed, .. } = &**self.queue();
        changed.wait_while_until(&mut state.lock(), |state| state.queued_bytes > 0, deadline);
    }

    fn queue(&self) -> &Arc<Queue> {
        &self.0.0
    }

    /// Passes on whole lines, so that what is dropped or rotated is whole lines too.
    fn drain(&self, mut pipe: PipeReader) {
        let (mut buffer, mut filled, mut is_in_line) = (vec![0; MAX_LINE_BYTES], 0, false);
        loop {
            match pipe.read(&mut buffer[filled..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Ok(0) | Err(_) => break,
                Ok(count) => filled += count,
            }
            let lines = memchr::memrchr(b'\n', &buffer[..filled]).map(|newline| newline + 1);
            if let Some(end) = lines.or((filled == MAX_LINE_BYTES).then_some(filled)) {
                self.queue().push(buffer[..end].into());
                buffer.copy_within(end..filled, 0);
                (filled, is_in_line) = (filled - end, lines.is_none());
            }
        }
        if filled > 0 || is_in_line {
            self.queue().push([&buffer[..filled], b"\n"].concat());
        }
    }
}

impl Drain {
    pub(super) async fn finish(self) {
        let _ = tokio::time::timeout(LAST_WORDS, self.0).await;
    }
}

impl Queue {
    fn push(&self, piece: Vec<u8>) {
        let mut state = self.state.lock();
        if let Some(line) =
            piece.rsplit(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).find(|line| !line.is_empty())
        {
            state.last_line = line[..line.len().min(SHOWN_BYTES)].into();
        }
        let is_full = |state: &mut State| state.queued_bytes >= MAX_QUEUED_BYTES;
        if !state.is_stalled && self.changed.wait_while_for(&mut state, is_full, PATIENCE).timed_out() {
            state.is_stalled = true;
            tracing::warn!(name = %self.name, "dropping output until its destination takes more");
        }
        if is_full(&mut state) {
            state.dropped_bytes += piece.len() as u64;
        } else {
            state.queued_bytes += piece.len() + OVERHEAD;
            state.pieces.push_back(piece);
            self.changed.notify_all();
        }
    }

    fn write_out(&self) {
        let (mut destination, mut was_failing) = (Destination::new(self.name.clone()), false);
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.pieces.is_empty() && !state.is_closed);
            let (Some(piece), log) = (state.pieces.pop_front(), state.log.clone()) else { return };
            drop(state);
            let outcome = destination.write(log.as_ref(), &piece);
            if let (Err(error), false) = (&outcome, std::mem::replace(&mut was_failing, outcome.is_err())) {
                let place = log.map_or("standard error".into(), |log| log.file.display().to_string());
                tracing::warn!(name = %self.name, "dropping output that cannot be written to {place}: {error}");
            }
            let mut state = self.state.lock();
            state.queued_bytes -= piece.len() + OVERHEAD;
            state.dropped_bytes += if outcome.is_err() { piece.len() as u64 } else { 0 };
            state.is_stalled &= state.queued_bytes > 0;
            self.changed.notify_all();
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.state.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}
