//! All that host mode needs of Windows. `linux/mod.rs` has the same items.
#![allow(unsafe_code)]

mod event_log;
mod installation;
mod jobs;
mod security;
mod services;
mod state_dir;

use std::ffi::OsString;
use std::fs::{File, OpenOptions};
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::process::Command;

use windows_sys::Win32::Storage::FileSystem::{BY_HANDLE_FILE_INFORMATION, GetFileInformationByHandle};

pub use self::event_log::log_output;
pub use self::installation::{install_service, uninstall_service};
pub use self::jobs::run_helper;
pub(super) use self::jobs::{Record, Records, adopt_orphans, keep_warden, reap_last};
pub(super) use self::services::{ServiceManager, UnitError};
pub(super) use self::state_dir::{Listener, claim_state_dir, connect};
use super::config::Setting;
pub use regent_base::lifecycle::os::run_as_service;
use regent_base::lifecycle::os::service_name;

pub(super) const DEFAULT_PATH: &str = r"C:\Windows\System32;C:\Windows";

/// Not under ProgramData, where any user could create it first.
pub fn default_config() -> PathBuf {
    folder("ProgramFiles", r"C:\Program Files").join("host.yaml")
}

pub fn default_state_dir() -> PathBuf {
    folder("ProgramData", r"C:\ProgramData")
}

fn folder(variable: &str, usual: &str) -> PathBuf {
    PathBuf::from(std::env::var_os(variable).unwrap_or_else(|| usual.into())).join("regent")
}

/// A service has no output of its own for a child to share.
pub(super) fn default_log(state_dir: &Path, name: &str) -> Option<PathBuf> {
    service_name().map(|_| state_dir.join("logs").join(name.replace([':', '\\'], "_") + ".log"))
}

/// Most folders let any user add to them, and a service runs whatever a drop-in says.
pub(super) fn check_drop_in(path: &Path) -> std::io::Result<()> {
    service_name().map_or(Ok(()), |_| security::check_owner(path))
}

pub(super) fn objection(setting: Setting) -> Option<&'static str> {
    Some(match setting {
        Setting::Limits => "Windows has no such resource limits",
        Setting::OomScore => "Windows has no OOM killer",
        Setting::User => {
            "Windows cannot change to a user without a password, so children run as the service's account"
        }
        Setting::DumpSignal => "Windows has no signals",
    })
}

/// Windows trims an idle process by itself.
pub fn shed_code() {}

pub(super) fn variable_name(name: OsString) -> OsString {
    name.to_ascii_uppercase()
}

/// A batch file is none, since it would take a shell.
pub(super) fn executable(path: PathBuf) -> Option<PathBuf> {
    let is_whole = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("exe"));
    Some(if is_whole { path } else { path.with_added_extension("exe") }).filter(|path| path.is_file())
}

pub(super) fn command(path: PathBuf, _: &Path) -> Command {
    Command::new(std::path::absolute(&path).unwrap_or(path))
}

/// A file takes its permissions from its folder.
pub(super) fn private_file() -> OpenOptions {
    File::options()
}

pub(super) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |file: &File| {
        let mut about = BY_HANDLE_FILE_INFORMATION::default();
        // SAFETY: the handle is open, and `about` is a valid place for the result.
        let is_known = unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) } != 0;
        is_known.then_some((about.dwVolumeSerialNumber, about.nFileIndexHigh, about.nFileIndexLow))
    };
    File::open(path).is_ok_and(|named| identity(&named) == identity(file))
}

/// The Event Log is for the supervisor's own lines.
pub(super) struct Journal;

impl Journal {
    pub(super) fn new(_: &str) -> Self {
        Self
    }

    pub(super) fn write(&mut self, _: &[u8]) -> bool {
        false
    }
}
