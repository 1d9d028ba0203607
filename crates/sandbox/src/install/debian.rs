//! Installation of etcd from Debian, through the mirror that the machine already uses. conda-forge's is too old.
//!
//! apt works in the staging directory, so this needs no privilege and leaves the machine's packages alone.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{InstallError, progress, tool};
use crate::Error;

/// It has etcd 3.5.16.
const SUITE: &str = "trixie";
/// Those on which that build runs.
const HOSTS: [&str; 2] = ["bookworm", SUITE];
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

pub(super) struct Mirror {
    apt_get: PathBuf,
    url: String,
}

impl Mirror {
    /// `None` unless the machine is one of [`HOSTS`].
    pub(super) fn of(apt_get: PathBuf) -> Option<Self> {
        let arguments = ["indextargets", "--no-release-info", "--format=$(RELEASE) $(COMPONENT) $(REPO_URI)"];
        let targets = Command::new(&apt_get).args(arguments).output().ok()?.stdout;
        Some(Self { apt_get, url: archive_url(&String::from_utf8_lossy(&targets))?.into() })
    }

    /// Puts etcd under `staging`. apt checks it against the archive's signature.
    pub(super) fn install_etcd(&self, staging: &Path) -> Result<PathBuf, InstallError> {
        progress(format_args!("installing etcd from Debian {SUITE}"));
        let (sources, lists) = (staging.join("sources.list"), staging.join("lists"));
        fs::create_dir_all(lists.join("partial")).map_err(Error::io("create", &lists))?;
        fs::write(&sources, format!("deb [signed-by={KEYRING}] {} {SUITE} main\n", self.url))
            .map_err(Error::io("write", &sources))?;
        for action in [&["update"][..], &["download", &format!("etcd-server/{SUITE}")]] {
            let mut command = Command::new(&self.apt_get);
            let places = [("Etc::SourceList", &*sources), ("State::Lists", &lists), ("Cache", staging)];
            command.args(places.map(|(name, path)| format!("--option=Dir::{name}={}", path.display())));
            command.arg("--option=Dir::Etc::SourceParts=-").args(action);
            tool::run("apt-get", command, staging)?;
        }
        let files = fs::read_dir(staging).map_err(Error::io("read", staging))?.flatten();
        let package = files.map(|file| file.path()).filter(|path| path.extension() == Some("deb".as_ref()));
        let mut command = Command::new("dpkg-deb");
        command.arg("--extract").args(package).arg("root");
        tool::run("dpkg-deb", command, staging)?;
        Ok(staging.join("root/usr/bin/etcd"))
    }
}

/// Others' repositories use Debian's names for their suites too.
fn archive_url(targets: &str) -> Option<&str> {
    targets.lines().find_map(|line| {
        let (suite, url) = line.split_once(" main ")?;
        (HOSTS.contains(&suite) && url.ends_with("/debian/")).then_some(url)
    })
}

#[test]
fn only_the_archive_of_a_recent_debian_counts_as_a_mirror() {
    let others = "noble main http://example.com/ubuntu/\n\
                  bullseye main http://example.com/debian/\n\
                  bookworm-security main http://example.com/debian-security/\n\
                  bookworm main https://example.org/tools/\n";
    assert_eq!(archive_url(others), None);
    let all = format!("{others}bookworm main http://example.net/debian/\n");
    assert_eq!(archive_url(&all), Some("http://example.net/debian/"));
}
