//! The root of the cancellation tree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::{Cause, Exit, Scope};

/// How long an abort waits for its one log line. The log may be a pipe that nobody reads.
const LAST_WORDS: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Tree(Arc<Inner>);

#[derive(Default)]
struct Inner {
    /// The parent of every scope's token. Only an abort cancels it.
    root: CancellationToken,
    stopping: CancellationToken,
    cause: OnceLock<Cause>,
    aborted: AtomicBool,
    flush_log: OnceLock<Box<dyn Fn() + Send + Sync>>,
    /// In a test, what ends the stand-in for the process.
    stand_in: OnceLock<Box<dyn Fn(Exit) + Send + Sync>>,
}

impl Tree {
    /// A new scope whose tasks run on `runtime`.
    pub fn scope(&self, runtime: Handle) -> Scope {
        Scope::new(self.clone(), runtime, self.0.root.child_token())
    }

    /// Asks for a graceful stop. The first cause is kept.
    pub fn stop(&self, cause: Cause) {
        let later = self.0.cause.set(cause);
        self.0.stopping.cancel();
        if let Err(failure @ Cause::Failed { .. }) = later {
            tracing::error!("while stopping, {failure}");
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    /// Waits until a graceful stop is asked for.
    pub async fn stopping(&self) -> Cause {
        self.0.stopping.cancelled().await;
        self.0.cause.wait().clone()
    }

    /// Names what writes out buffered log lines before an abort ends the process.
    pub fn flush_log_with(&self, flush: impl Fn() + Send + Sync + 'static) {
        self.0.flush_log.get_or_init(|| Box::new(flush));
    }

    /// An abort then calls `end` and parks its thread, and the process goes on.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only the sandbox needs it"))]
    pub fn stand_in_for_process(&self, end: impl Fn(Exit) + Send + Sync + 'static) {
        self.0.stand_in.get_or_init(|| Box::new(end));
    }

    /// Cancels everything at once.
    pub fn halt(&self) {
        self.0.root.cancel();
    }

    pub fn is_halted(&self) -> bool {
        self.0.root.is_cancelled()
    }

    /// Cancels everything, logs `reason` and ends the process without waiting for any task.
    pub fn abort(&self, exit: Exit, reason: String) -> ! {
        if self.0.aborted.swap(true, Ordering::SeqCst) {
            // Another thread is already ending the process, and its exit code stands.
            loop {
                thread::park();
            }
        }
        self.halt();
        let (logged, wait) = mpsc::channel::<()>();
        let tree = self.clone();
        let _ = thread::Builder::new().name("regent-abort".into()).spawn(move || {
            tracing::error!(exit_code = exit as u8, "{reason}");
            if let Some(flush) = tree.0.flush_log.get() {
                flush();
            }
            drop(logged);
        });
        let _ = wait.recv_timeout(LAST_WORDS);
        if let Some(end) = self.0.stand_in.get() {
            end(exit);
            loop {
                thread::park();
            }
        }
        // Not `process::exit`, which runs exit handlers and flushes stdout: either may block.
        signal_hook::low_level::exit(exit as i32)
    }
}
