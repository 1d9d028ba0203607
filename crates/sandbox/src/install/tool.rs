//! Runs a package manager, which may take minutes.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::{InstallError, progress};
use crate::Process;

const REPORT_PERIOD: Duration = Duration::from_secs(5);

/// In `staging`, which also gets its log.
pub(super) fn run(name: &'static str, mut command: Command, staging: &Path) -> Result<(), InstallError> {
    command.current_dir(staging);
    let process = Process::spawn(command, staging.join(format!("{name}.log")))?;
    let (started, mut next_report) = (Instant::now(), REPORT_PERIOD);
    loop {
        match process.exit_status() {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(InstallError::Tool { name, status, log_tail: process.log_tail(20) }),
            None if started.elapsed() > next_report => {
                progress(format_args!("{name} is still at work after {next_report:?}"));
                next_report += REPORT_PERIOD;
            }
            None => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}
