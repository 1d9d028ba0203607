//! Tells systemd how we are doing, by sd_notify(3)'s protocol.
//!
//! The crates for it block when systemd is slow to read, and this shares a thread with the election.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;
use std::{env, io};

use parking_lot::Mutex;

use crate::lifecycle::Phase;

const SLOWEST_BEAT: Duration = Duration::from_secs(10);
/// What each beat adds to the time allowed for starting.
const EXTENSION: Duration = Duration::from_secs(60);

pub struct Notifier {
    socket: UnixDatagram,
    address: SocketAddr,
    watchdog: Option<Duration>,
    told: Mutex<(Phase, String)>,
}

impl Notifier {
    /// `None` unless a service manager listens.
    pub fn from_environment() -> Option<Self> {
        let name = env::var_os("NOTIFY_SOCKET").filter(|name| !name.is_empty())?;
        let number = |name| env::var(name).ok()?.parse::<u64>().ok();
        let is_watched = number("WATCHDOG_PID").is_none_or(|id| id == u64::from(std::process::id()));
        let watchdog =
            number("WATCHDOG_USEC").filter(|time| is_watched && *time > 0).map(Duration::from_micros);
        Self::open(&name, watchdog)
            .inspect_err(|error| tracing::warn!("cannot use NOTIFY_SOCKET: {error}"))
            .ok()
    }

    pub fn open(name: &OsStr, watchdog: Option<Duration>) -> io::Result<Self> {
        let address = match name.as_bytes().strip_prefix(b"@") {
            #[cfg(target_os = "linux")]
            Some(name) => <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name)?,
            _ => SocketAddr::from_pathname(name)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, address, watchdog, told: Mutex::default() })
    }

    /// How often to call [`Notifier::beat`].
    pub fn pace(&self) -> Duration {
        self.watchdog.map_or(SLOWEST_BEAT, |limit| SLOWEST_BEAT.min(limit / 4))
    }

    /// Sends what has changed. What cannot be sent now is sent by the next call.
    pub fn report(&self, phase: Phase, status: &str) {
        let mut told = self.told.lock();
        if told.0 == Phase::Stopping && phase != Phase::Stopping {
            return;
        }
        let news = match phase {
            Phase::Ready if told.0 < phase => "READY=1\n",
            Phase::Stopping if told.0 < phase => "STOPPING=1\n",
            _ if told.1 == status => return,
            _ => "",
        };
        // systemd drops a message of over 4 KiB, and a new line would start another field.
        let line: String = status.chars().filter(|character| !character.is_control()).take(500).collect();
        if self.send(&format!("{news}STATUS={line}\n")) {
            *told = (told.0.max(phase), status.into());
        }
    }

    /// Says that the process works. Waiting for something else to come up is no reason to be killed.
    pub fn beat(&self) {
        if self.watchdog.is_some() {
            self.send("WATCHDOG=1\n");
        }
        if self.told.lock().0 == Phase::Starting {
            self.send(&format!("EXTEND_TIMEOUT_USEC={}\n", EXTENSION.as_micros()));
        }
    }

    fn send(&self, message: &str) -> bool {
        self.socket.send_to_addr(message.as_bytes(), &self.address).is_ok()
    }
}
