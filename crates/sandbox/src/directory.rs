//! A private temporary directory that is removed even if its owner never runs a destructor.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::Error;

const PREFIX: &str = "regent-sandbox-";
/// Locked for as long as the owner lives.
const LOCK: &str = "owner.lock";

#[derive(Debug)]
pub(super) struct Directory {
    directory: TempDir,
    _lock: File,
}

impl Directory {
    /// Makes a directory in `parent`, and removes those whose owners have ended.
    pub(super) fn create(parent: &Path) -> Result<Self, Error> {
        sweep(parent);
        let create = || {
            let private = Permissions::from_mode(0o700);
            let directory =
                tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(parent)?;
            // Named only once it is locked, or a sweep could take a new directory for an abandoned one.
            let unnamed = directory.path().join("unlocked");
            let lock = File::create(&unnamed)?;
            lock.lock()?;
            fs::rename(unnamed, directory.path().join(LOCK))?;
            Ok(Self { directory, _lock: lock })
        };
        create().map_err(Error::io("create a directory in", parent))
    }

    pub(super) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(super) fn write(&self, name: &str, contents: &str) -> Result<PathBuf, Error> {
        let path = self.path().join(name);
        fs::write(&path, contents).map_err(Error::io("write", &path))?;
        Ok(path)
    }
}

fn sweep(parent: &Path) {
    let me = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == me);
        if ours && File::open(entry.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_abandoned_directories_are_swept() {
        let parent = tempfile::tempdir().unwrap();
        let live = Directory::create(parent.path()).unwrap();
        let [abandoned, foreign] = ["regent-sandbox-old", "other"].map(|name| parent.path().join(name));
        for directory in [&abandoned, &foreign] {
            fs::create_dir(directory).unwrap();
            File::create(directory.join(LOCK)).unwrap();
        }

        Directory::create(parent.path()).unwrap();

        assert_eq!([live.path(), &abandoned, &foreign].map(Path::exists), [true, false, true]);
    }
}
