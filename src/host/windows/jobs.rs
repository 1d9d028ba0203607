//! Following children past the supervisor's death. Job Objects do all of it, so there is nothing to record,
//! adopt or guard.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use tokio_util::sync::CancellationToken;

use crate::host::config::Name;
use crate::process::os::Mark;
use crate::process::{Reach, Setup};

pub(in crate::host) struct Records;
pub(in crate::host) struct Record;

impl Record {
    pub(in crate::host) fn remove(self) {}
}

impl Records {
    pub(in crate::host) fn open(_: &Path) -> io::Result<Self> {
        Ok(Self)
    }

    pub(in crate::host) fn errands(&self) -> Mark {
        Mark::default()
    }

    pub(in crate::host) fn enter(&self, _: &Name, _: Reach) -> (Record, Setup) {
        (Record, Setup::default())
    }

    pub(in crate::host) async fn clear_leftovers(&self) {}

    pub(in crate::host) async fn clear_leftovers_of(&self, _: &Name) {}

    pub(in crate::host) async fn close(&self) {}
}

pub(in crate::host) fn adopt_orphans() -> io::Result<impl Future<Output = ()>> {
    Ok(async {})
}

pub(in crate::host) fn reap_last() {}

pub(in crate::host) fn keep_warden(_: &Records, _: CancellationToken) -> impl Future<Output = ()> + use<> {
    std::future::ready(())
}

/// The supervisor starts no copy of itself here.
pub(crate) fn run_helper(_: &[OsString]) -> Option<io::Result<()>> {
    None
}
