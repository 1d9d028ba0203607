//! Makes and removes the directories of hostPath volumes, on this machine and only below `/tmp`.
//!
//! Anyone may write there, and so put a link in place of any directory. Each is therefore opened, checked to be where
//! its path says, and from then on reached through its descriptor.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};

const ROOT: &str = "/tmp";

/// A path below [`ROOT`], without that and without any `..`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::storage) struct Scratch(PathBuf);

struct Directory {
    _open: File,
    /// Leads to it even if it is moved or replaced.
    handle: PathBuf,
}

impl Scratch {
    pub(in crate::storage) fn parse(path: &str) -> Option<Self> {
        let rest = Path::new(path).strip_prefix(ROOT).ok()?;
        let is_below = rest.components().all(|it| matches!(it, Component::Normal(_)));
        (is_below && rest.file_name().is_some()).then(|| Self(rest.components().collect()))
    }

    pub(super) fn create(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        // Makes it no error that the directory exists.
        builder.recursive(true);
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o750);
        let mut made = PathBuf::new();
        for name in &self.0 {
            builder.create(Directory::open(&made)?.handle.join(name))?;
            made.push(name);
        }
        Directory::open(&made).map(drop)
    }

    /// If the path itself is a link, only the link goes.
    pub(super) fn remove(&self) -> io::Result<()> {
        let (Some(parent), Some(name)) = (self.0.parent(), self.0.file_name()) else { return Ok(()) };
        let outcome = Directory::open(parent).and_then(|parent| {
            let path = parent.handle.join(name);
            if fs::symlink_metadata(&path)?.is_dir() {
                fs::remove_dir_all(path)
            } else {
                fs::remove_file(path)
            }
        });
        outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
    }
}

impl Directory {
    fn open(below_root: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(ROOT)?.join(below_root);
        // With the dot, a named pipe is refused instead of waited for.
        let open = File::open(path.join("."))?;
        let handle = handle_of(&open)?;
        let actual = fs::read_link(&handle)
            .map_err(|error| io::Error::other(format!("cannot read {}: {error}", handle.display())))?;
        if actual != path {
            return Err(io::Error::other(format!("{} leads through a symbolic link", path.display())));
        }
        Ok(Self { _open: open, handle })
    }
}

#[cfg(unix)]
fn handle_of(file: &File) -> io::Result<PathBuf> {
    Ok(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into())
}

#[cfg(not(unix))]
fn handle_of(_: &File) -> io::Result<PathBuf> {
    Err(ErrorKind::Unsupported.into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn only_a_path_below_tmp_is_accepted() {
        for path in
            ["/tmp", "/tmp/", "/tmp/.", "/tmp/..", "/tmp/a/../b", "/tmpa/b", "/var/tmp/a", "tmp/a", ""]
        {
            assert_eq!(Scratch::parse(path), None, "{path}");
        }
        assert_eq!(Scratch::parse("//tmp/./a//b/"), Some(Scratch("a/b".into())));
    }

    #[test]
    fn no_link_is_followed() {
        let base = format!("/tmp/regent-host-path-{}", fastrand::u64(..));
        let (path, at) =
            (|rest| format!("{base}/{rest}"), |rest| Scratch::parse(&format!("{base}/{rest}")).unwrap());
        for directory in ["kept/data", "volume/inner", "volume/inner"] {
            at(directory).create().unwrap();
        }
        for link in ["link", "volume/inner/link"] {
            symlink(path("kept"), path(link)).unwrap();
        }
        assert!(at("link/data").remove().is_err());
        assert!(at("link/new").create().is_err() && at("link").create().is_err());
        for gone in ["volume", "link/", "absent/too"] {
            at(gone).remove().unwrap();
        }
        let names =
            |rest| Vec::from_iter(fs::read_dir(path(rest)).unwrap().map(|it| it.unwrap().file_name()));
        assert_eq!([names(""), names("kept")], [["kept"], ["data"]]);
        at("").remove().unwrap();
    }
}
