//! The programs that these tests need besides the sandbox's.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::Check;

pub fn locate(name: &str) -> PathBuf {
    let search = ["KUBEBUILDER_ASSETS", "PATH"].map(|name| std::env::var_os(name).unwrap_or_default());
    let mut candidates = search.iter().flat_map(std::env::split_paths).map(|directory| directory.join(name));
    let found = candidates.find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH; .ci/ship installs it and runs this test"))
}

/// What `command` printed, or if it failed, also what it complained of.
pub async fn output(command: Command) -> Check<String> {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await?;
    let [said, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    match output.status.success() {
        true => Ok(said.trim().into()),
        false => Err(format!("{}: {said}{complaint}", output.status).into()),
    }
}

/// Runs a program in `directory`, which is also its home, and shows it no other variable.
pub async fn run(name: &str, directory: &Path, arguments: &[&str]) -> Check<String> {
    let mut command = Command::new(locate(name));
    command.env_clear().env("HOME", directory).current_dir(directory).args(arguments);
    output(command).await
}
