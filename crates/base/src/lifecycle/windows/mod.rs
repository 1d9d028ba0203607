//! What the lifecycle needs of Windows. Console events and the service manager's controls are its signals.

mod service;

use std::io;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, CTRL_LOGOFF_EVENT, SetConsoleCtrlHandler,
};
use windows_sys::core::BOOL;

pub use self::service::{Notifier, run_as_service, service_name};
use super::signals::Signal;

#[derive(Default)]
struct Audience {
    listeners: Vec<mpsc::Sender<Option<Signal>>>,
    /// A service can be told to stop before it has begun to listen.
    unheard: Option<Signal>,
}

static AUDIENCE: LazyLock<Mutex<Audience>> = LazyLock::new(Mutex::default);

/// Here the standard clock counts sleep.
pub(super) fn uptime() -> Duration {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    ORIGIN.elapsed() + Duration::from_secs(1)
}

/// A blocking iterator, and what ends it.
#[allow(unsafe_code)]
pub(super) fn signals() -> io::Result<(impl Iterator<Item = Signal> + Send, impl Fn() + Send + Sync)> {
    // SAFETY: the handler is a function, so it lives as long as the process. The first call undoes an inherited
    // deafness to Ctrl-C, which our children would inherit in turn.
    if unsafe { SetConsoleCtrlHandler(None, 0) == 0 || SetConsoleCtrlHandler(Some(on_console_event), 1) == 0 }
    {
        return Err(io::Error::last_os_error());
    }
    let ((sender, receiver), mut audience) = (mpsc::channel(), AUDIENCE.lock());
    if let Some(unheard) = audience.unheard.take() {
        let _ = sender.send(Some(unheard));
    }
    audience.listeners.push(sender.clone());
    Ok((receiver.into_iter().map_while(|signal| signal), move || _ = sender.send(None)))
}

fn raise(signal: Signal) {
    let mut audience = AUDIENCE.lock();
    audience.listeners.retain(|listener| listener.send(Some(signal)).is_ok());
    if audience.listeners.is_empty() && signal != Signal::HangUp {
        audience.unheard = Some(signal);
    }
}

extern "system" fn on_console_event(event: u32) -> BOOL {
    match event {
        CTRL_C_EVENT => raise(Signal::Stop("Ctrl-C")),
        CTRL_BREAK_EVENT => raise(Signal::Stop("Ctrl-Break")),
        // It is sent whoever logs off. A service gets its own notice of a shutdown.
        _ if event == CTRL_LOGOFF_EVENT || service_name().is_some() => {}
        _ => {
            raise(Signal::Stop("the closing of the console"));
            // Windows ends the process as soon as this returns.
            loop {
                std::thread::park();
            }
        }
    }
    1
}

/// Windows has no such limit.
pub fn raise_file_limit() {}
