//! Installation from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::{InstallError, KUBERNETES_VERSION, Program, progress};
use crate::Process;

const ETCD_VERSION: &str = "3.4.16";
const REPORT_PERIOD: Duration = Duration::from_secs(5);

/// Puts every program under `staging`. They need no other file of their packages.
pub(super) fn install(micromamba: &Path, staging: &Path) -> Result<Vec<(Program, PathBuf)>, InstallError> {
    let packages = [
        format!("kubernetes-server={KUBERNETES_VERSION}"),
        format!("kubernetes-client={KUBERNETES_VERSION}"),
        format!("etcd={ETCD_VERSION}"),
    ];
    progress(format_args!("installing {} with micromamba", packages.join(", ")));
    let prefix = staging.join("prefix");
    let mut command = Command::new(micromamba);
    command.args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]);
    command.arg(&prefix).args(packages);
    let process = Process::spawn(command, staging.join("micromamba.log"))?;

    let started = Instant::now();
    let mut next_report = REPORT_PERIOD;
    let status = loop {
        if let Some(status) = process.exit_status() {
            break status;
        }
        if started.elapsed() > next_report {
            progress(format_args!("micromamba is still at work after {next_report:?}"));
            next_report += REPORT_PERIOD;
        }
        std::thread::sleep(Duration::from_millis(100));
    };
    if !status.success() {
        return Err(InstallError::Conda { status, log_tail: process.log_tail(20) });
    }
    Ok(Program::ALL.map(|program| (program, prefix.join("bin").join(program.name()))).into())
}
