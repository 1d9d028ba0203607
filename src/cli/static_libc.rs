//! Lookups in a program that carries its own glibc.

#![allow(unsafe_code, reason = "no crate wraps this function")]

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
}

/// Any other source in `nsswitch.conf` is a plug-in of the host's glibc, and loading one can crash us.
/// Call it before any thread starts.
pub(super) fn use_built_in_sources() {
    let databases =
        [(c"passwd", c"files"), (c"group", c"files"), (c"initgroups", c"files"), (c"hosts", c"files dns")];
    for (database, sources) in databases {
        // SAFETY: both strings end with a NUL and live for ever, and no lookup is under way.
        unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
    }
}
