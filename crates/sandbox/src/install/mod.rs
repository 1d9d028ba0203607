//! Finds the programs that the sandbox runs, and installs those that are missing.
//!
//! An installation works in a staging directory under a file lock, and a program gets its final name only
//! once it is whole and verified. So whatever has such a name in the cache can be trusted.

mod conda;
mod debian;
mod release;
mod tool;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use super::Error;
use release::Releases;

const KUBERNETES_VERSION: &str = "1.34.3";

/// A program of the Kubernetes or etcd project.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `etcd`.
    Etcd,
    /// `kube-apiserver`.
    ApiServer,
    /// `kube-controller-manager`.
    ControllerManager,
    /// `kubectl`.
    Kubectl,
    /// `kube-scheduler`.
    Scheduler,
}

impl Program {
    /// The program's absolute path: in the directory `KUBEBUILDER_ASSETS`, else on `PATH`, else in `regent`
    /// under the user's cache directory (`XDG_CACHE_HOME` or `~/.cache`).
    ///
    /// A program that is in none of them is installed into the cache, with progress on standard error:
    /// Kubernetes by `micromamba` if that is on `PATH`, and etcd from the machine's mirror on Debian; else from the
    /// project's release, checked against the published SHA-256 sum. Any number of processes may do so at once.
    pub async fn locate(self) -> Result<PathBuf, Error> {
        let missing = |reason| Error::Missing { program: self, reason };
        let search = move || Search::new(|name| env::var_os(name)).locate(self);
        tokio::task::spawn_blocking(search)
            .await
            .map_err(|e| missing(e.into()))?
            .map_err(|e| missing(e.into()))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Scheduler => "kube-scheduler",
        }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[derive(Debug, thiserror::Error)]
enum InstallError {
    #[error("neither XDG_CACHE_HOME nor HOME names a directory to install into")]
    NoCache,
    #[error("the Kubernetes project releases no server for {}/{}", env::consts::OS, env::consts::ARCH)]
    Platform,
    #[error("cannot download {url}: {reason}")]
    Download { url: String, reason: io::Error },
    #[error("{url} lists no SHA-256 sum for {file}")]
    NoChecksum { url: String, file: String },
    #[error("{url} has the SHA-256 sum {actual}, not the published {expected}")]
    Checksum { url: String, expected: String, actual: String },
    #[error("{name} ended with {status}:\n{log_tail}\n")]
    Tool { name: &'static str, status: std::process::ExitStatus, log_tail: String },
    #[error(transparent)]
    Local(#[from] Error),
}

/// Where to look, and where to install.
struct Search {
    directories: Vec<PathBuf>,
    cache: Option<PathBuf>,
    releases: Releases,
}

impl Search {
    fn new(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let assets = variable("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let path = variable("PATH").unwrap_or_default();
        let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
        Self {
            // Absolute, since the servers run in a directory of their own.
            directories: assets
                .into_iter()
                .chain(env::split_paths(&path))
                .flat_map(std::path::absolute)
                .collect(),
            // Not `kubernetes-…`, where earlier releases keep an etcd that cannot serve consistent lists from a cache.
            cache: cache.map(|cache| cache.join(format!("regent/sandbox-{KUBERNETES_VERSION}"))),
            releases: Releases::official(),
        }
    }

    fn find(&self, name: &str) -> Option<PathBuf> {
        self.directories
            .iter()
            .chain(&self.cache)
            .map(|directory| directory.join(name))
            .find(|p| is_program(p))
    }

    fn locate(&self, program: Program) -> Result<PathBuf, InstallError> {
        if let Some(found) = self.find(program.name()) {
            return Ok(found);
        }
        let cache = self.cache.as_ref().ok_or(InstallError::NoCache)?;
        let _lock = lock(cache).map_err(Error::io("lock", cache))?;
        let installed = cache.join(program.name());
        if !is_program(&installed) {
            let staging = cache.join("staging");
            // Whatever an interrupted installation left.
            let _ = fs::remove_dir_all(&staging);
            fs::create_dir(&staging).map_err(Error::io("create", &staging))?;
            let outcome = self.install(program, &staging, cache);
            let _ = fs::remove_dir_all(&staging);
            outcome?;
        }
        Ok(installed)
    }

    fn install(&self, program: Program, staging: &Path, cache: &Path) -> Result<(), InstallError> {
        let mirror = || self.find("apt-get").and_then(debian::Mirror::of);
        let staged = match (program, self.find("micromamba")) {
            (Program::Etcd, _) if let Some(mirror) = mirror() => {
                vec![(program, mirror.install_etcd(staging)?)]
            }
            (Program::Etcd, _) | (_, None) => vec![(program, self.releases.download(program, staging)?)],
            (_, Some(micromamba)) => conda::install(&micromamba, staging)?,
        };
        for (program, path) in staged {
            let publish = || {
                let file = File::open(&path)?;
                file.set_permissions(fs::Permissions::from_mode(0o755))?;
                // Or a power cut could leave the name without the content.
                file.sync_all()?;
                fs::rename(&path, cache.join(program.name()))
            };
            publish().map_err(Error::io("install", &path))?;
            progress(format_args!("installed {program} in {}", cache.display()));
        }
        Ok(())
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn lock(cache: &Path) -> io::Result<File> {
    fs::create_dir_all(cache)?;
    let lock = File::create(cache.join("install.lock"))?;
    if lock.try_lock().is_err() {
        progress(format_args!("waiting for another installation into {}", cache.display()));
        lock.lock()?;
    }
    Ok(lock)
}

/// Not `eprintln!`, which the test runner would hold back while the user waits.
fn progress(message: fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "sandbox: {message}");
}

#[cfg(test)]
mod tests;
