//! Following children past the supervisor's death. Job Objects do all of it, so there is nothing to record,
//! adopt or guard.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use regent_process::os::ProcessMark;
use regent_process::{Reach, Setup};
use tokio_util::sync::CancellationToken;

use crate::config::Name;

pub struct Records;
pub struct Record;

impl Record {
    pub fn remove(self) {}
}

impl Records {
    pub fn open(_: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn errands(&self) -> ProcessMark {
        ProcessMark::default()
    }

    pub fn enter(&self, _: &Name, _: Reach) -> (Record, Setup) {
        (Record, Setup::default())
    }

    pub async fn clear_leftovers(&self) {}

    pub async fn clear_leftovers_of(&self, _: &Name) {}

    pub async fn close(&self) {}
}

pub fn adopt_orphans() -> io::Result<impl Future<Output = ()>> {
    Ok(async {})
}

pub fn reap_last() {}

pub fn keep_warden(_: &Records, _: CancellationToken) -> impl Future<Output = ()> + use<> {
    std::future::ready(())
}

/// The supervisor starts no copy of itself here.
pub fn run_helper(_: &[OsString]) -> Option<io::Result<()>> {
    None
}
