//! The state directory, and the named pipe that goes with it.

use std::fmt::Write;
use std::io;
use std::path::Path;
use std::time::Duration;

use tokio::net::windows::named_pipe::{ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions};
use windows_sys::Win32::Foundation::ERROR_PIPE_BUSY;

use super::security;

/// Only administrators can create a pipe under this prefix, so nobody else can stand in for the supervisor.
const PREFIX: &str = r"\\.\pipe\ProtectedPrefix\Administrators\regent-";
const BUSY_PAUSE: Duration = Duration::from_millis(20);

pub(crate) fn claim_state_dir(directory: &Path) -> io::Result<()> {
    security::claim_directory(directory)
}

pub(crate) struct Listener {
    name: String,
    next: NamedPipeServer,
}

impl Listener {
    /// Call it with the directory locked.
    pub(crate) fn bind(directory: &Path) -> io::Result<Self> {
        let name = pipe_name(directory)?;
        let next =
            instance(&name).map_err(|error| io::Error::other(format!("{error}; run as an administrator")))?;
        Ok(Self { name, next })
    }

    pub(crate) async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        let connected = self.next.connect().await;
        // Replaced even after a failure, which a client that hung up at once would otherwise repeat for ever.
        let taken = std::mem::replace(&mut self.next, instance(&self.name)?);
        connected.map(|()| taken)
    }
}

fn instance(name: &str) -> io::Result<NamedPipeServer> {
    let mut options = ServerOptions::new();
    options.reject_remote_clients(true);
    // SAFETY: the attributes are valid during the call.
    security::for_administrators(|attributes| unsafe {
        options.create_with_security_attributes_raw(name, attributes.cast())
    })
}

pub(crate) async fn connect(directory: &Path) -> io::Result<NamedPipeClient> {
    let name = pipe_name(directory)?;
    loop {
        match ClientOptions::new().open(&name) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY as i32) => {
                tokio::time::sleep(BUSY_PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

fn pipe_name(directory: &Path) -> io::Result<String> {
    let path = directory.canonicalize()?.to_string_lossy().to_lowercase();
    let digest = ring::digest::digest(&ring::digest::SHA256, path.as_bytes());
    Ok(digest.as_ref()[..16].iter().fold(PREFIX.into(), |mut name, byte| {
        let _ = write!(name, "{byte:02x}");
        name
    }))
}
