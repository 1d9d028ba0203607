//! All that host mode needs of Linux. `windows/mod.rs` has the same items.

mod journal;
mod memory;
mod orphans;
mod records;
mod state_dir;
mod systemd;
mod warden;

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(super) use self::journal::Journal;
pub use self::memory::shed_code;
pub(super) use self::orphans::{adopt_orphans, reap_last};
pub(super) use self::records::{Record, Records};
pub(super) use self::state_dir::{Listener, claim_state_dir, connect};
pub(super) use self::systemd::{ServiceManager, UnitError};
pub(super) use self::warden::keep_warden;
pub use self::warden::run_helper;
use super::config::Setting;
use regent_base::lifecycle::Exit;

pub(super) const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const NO_SERVICES: &str = "that is for Windows; here, run `regent host` from a systemd unit with Type=notify";

pub fn default_config() -> PathBuf {
    "/etc/regent/host.yaml".into()
}

pub fn default_state_dir() -> PathBuf {
    "/var/lib/regent".into()
}

/// The file for a process that names none. Without one, it shares our output.
pub(super) fn default_log(_: &Path, _: &str) -> Option<PathBuf> {
    None
}

/// Fails if someone other than an administrator could have put it there unnoticed.
pub(super) fn check_drop_in(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Why `setting` has no meaning here, if it has none.
pub(super) fn objection(_: Setting) -> Option<&'static str> {
    None
}

/// The one spelling of all the names that mean this variable.
pub(super) fn variable_name(name: OsString) -> OsString {
    name
}

/// `path`, if it is a program.
pub(super) fn executable(path: PathBuf) -> Option<PathBuf> {
    fs::metadata(&path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0).then_some(path)
}

/// Runs `path` under the name that it was asked for by, as a shell would.
pub(super) fn command(path: PathBuf, name: &Path) -> Command {
    let mut command = Command::new(path);
    command.arg0(name);
    command
}

/// Options for a file that other users cannot read.
pub(super) fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o640);
    options
}

/// Whether `path` still names the open `file`.
pub(super) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    fs::metadata(path).is_ok_and(|named| file.metadata().map(identity).ok() == Some(identity(named)))
}

/// Where the supervisor's own lines go.
pub fn log_output() -> Box<dyn Write + Send> {
    Box::new(io::stderr())
}

pub fn install_service(_: &str, _: Vec<OsString>) -> io::Result<Option<&'static str>> {
    Err(io::Error::other(NO_SERVICES))
}

pub fn uninstall_service(_: &str) -> io::Result<()> {
    Err(io::Error::other(NO_SERVICES))
}

pub fn run_as_service(_: &str, _: impl FnOnce() -> Exit) -> io::Result<()> {
    Err(io::Error::other(NO_SERVICES))
}
