//! Controllers of the `batch` group.

pub(super) mod cronjob;
pub(super) mod job;
pub(super) mod ttl;
