//! The state directory, and the control socket in it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;
use tokio::net::{UnixListener, UnixStream};

const SOCKET: &str = "control.sock";
const MAX_SOCKET_PATH_BYTES: usize = 107;

pub(crate) fn claim_state_dir(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Whoever can write there can put processes on hold, and stand in for the socket.
    let metadata = fs::metadata(directory)?;
    if metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other(
            "other users can write to it; make it yours with mode 700, or name another",
        ));
    }
    Ok(())
}

pub(crate) struct Listener {
    socket: UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Call it with the directory locked.
    pub(crate) fn bind(directory: &Path) -> io::Result<Self> {
        let path = directory.join(SOCKET);
        let _ = fs::remove_file(&path);
        let (short, _open) = short_path(directory)?;
        let socket = UnixListener::bind(short)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { socket, path })
    }

    pub(crate) async fn accept(&mut self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.socket.accept().await?;
            // The socket had the umask's mode for a moment.
            if stream.peer_cred().is_ok_and(|peer| [0, geteuid().as_raw()].contains(&peer.uid())) {
                return Ok(stream);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub(crate) async fn connect(directory: &Path) -> io::Result<UnixStream> {
    let (short, _open) = short_path(directory)?;
    UnixStream::connect(short).await
}

/// A socket's address is short, so a long directory is named through a descriptor, for as long as that is open.
fn short_path(directory: &Path) -> io::Result<(PathBuf, Option<File>)> {
    let path = directory.join(SOCKET);
    if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return Ok((path, None));
    }
    let open = File::open(directory)?;
    Ok((format!("/proc/self/fd/{}/{SOCKET}", open.as_raw_fd()).into(), Some(open)))
}
