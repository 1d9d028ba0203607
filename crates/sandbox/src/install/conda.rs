//! Installation of Kubernetes from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{InstallError, KUBERNETES_VERSION, Program, progress, tool};

/// Puts its programs under `staging`. They need no other file of their packages.
pub(super) fn install(micromamba: &Path, staging: &Path) -> Result<Vec<(Program, PathBuf)>, InstallError> {
    let packages = ["server", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_VERSION}"));
    progress(format_args!("installing {} with micromamba", packages.join(", ")));
    let prefix = staging.join("prefix");
    let mut command = Command::new(micromamba);
    command.args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"]);
    command.arg(&prefix).args(packages);
    tool::run("micromamba", command, staging)?;
    let programs = [Program::ApiServer, Program::ControllerManager, Program::Kubectl, Program::Scheduler];
    Ok(programs.map(|program| (program, prefix.join("bin").join(program.name()))).into())
}
