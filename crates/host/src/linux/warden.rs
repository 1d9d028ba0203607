//! The supervisor's warden, which kills the recorded children if the supervisor is killed.

use std::ffi::OsString;
use std::io;

use regent_process::os::warden;
use tokio_util::sync::CancellationToken;

use super::records::{self, Records};

pub(crate) fn keep_warden(records: &Records, stop: CancellationToken) -> impl Future<Output = ()> + use<> {
    warden::keep::<OsString>(["host".into(), "warden".into(), records.own.clone().into()], stop)
}

/// `None` unless the arguments are those that the supervisor gives to a copy of itself.
pub fn run_helper(arguments: &[OsString]) -> Option<io::Result<()>> {
    let [word, folder] = arguments else { return None };
    let left = || records::read(folder.as_ref()).into_iter().map(|(_, family)| family).collect();
    (word == "warden").then(|| warden::serve(super::shed_code, left))
}
