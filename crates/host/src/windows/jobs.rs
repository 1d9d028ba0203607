//! Following children past the supervisor's death. Job Objects do all of it, so there is nothing to record,
//! adopt or guard.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use regent_process::os::ProcessMark;
use regent_process::{Reach, Setup};
use tokio_util::sync::CancellationToken;

use crate::config::Name;

pub(crate) struct Records;
pub(crate) struct Record;

impl Record {
    pub(crate) fn remove(self) {}
}

impl Records {
    pub(crate) fn open(_: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn errands(&self) -> ProcessMark {
        ProcessMark::default()
    }

    pub(crate) fn enter(&self, _: &Name, _: Reach) -> (Record, Setup) {
        (Record, Setup::default())
    }

    pub(crate) async fn clear_leftovers(&self) {}

    pub(crate) async fn clear_leftovers_of(&self, _: &Name) {}

    pub(crate) async fn close(&self) {}
}

pub(crate) fn adopt_orphans() -> io::Result<impl Future<Output = ()>> {
    Ok(async {})
}

pub(crate) fn reap_last() {}

pub(crate) fn keep_warden(_: &Records, _: CancellationToken) -> impl Future<Output = ()> + use<> {
    std::future::ready(())
}

/// The supervisor starts no copy of itself here.
pub fn run_helper(_: &[OsString]) -> Option<io::Result<()>> {
    None
}
