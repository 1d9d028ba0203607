//! Children on Windows.
#![allow(unsafe_code)]

mod console;
mod family;
mod spawn;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::core::BOOL;

pub use self::family::Family;
pub use self::spawn::{Founder, spawn};

/// A Job Object knows its members, so they need no mark.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessMark(());

#[derive(Clone, Debug)]
pub struct Account {
    pub variables: Vec<(&'static str, OsString)>,
}

#[derive(Debug, thiserror::Error)]
#[error("on Windows, children run as the service's account")]
pub struct AccountError;

impl Account {
    pub fn look_up(_: &str) -> Result<Self, AccountError> {
        Err(AccountError)
    }
}

/// With the terminating zero.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// `handle` is null, or was just returned by a function that leaves it for the caller to close.
pub unsafe fn own(handle: HANDLE) -> io::Result<OwnedHandle> {
    // SAFETY: the caller's promise.
    check((!handle.is_null()).into()).map(|()| unsafe { OwnedHandle::from_raw_handle(handle) })
}
