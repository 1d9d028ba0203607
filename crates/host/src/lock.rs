//! One supervisor for each state directory.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::os;

/// A supervisor that has just been killed holds the lock until the kernel has finished with it.
const ATTEMPTS: u32 = 40;
const PAUSE: Duration = Duration::from_millis(50);

pub(super) struct StateLock {
    _file: File,
}

impl StateLock {
    pub(super) async fn take(directory: &Path) -> io::Result<Self> {
        directory.parent().map(fs::create_dir_all).transpose()?;
        os::claim_state_dir(directory)?;
        let file =
            os::private_file().create(true).write(true).truncate(false).open(directory.join("lock"))?;
        for _ in 0..ATTEMPTS {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(PAUSE).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::Error::other("another supervisor is using it; stop that one, or name another"))
    }
}
