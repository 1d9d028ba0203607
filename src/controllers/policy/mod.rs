//! Controllers of the `policy` group.

pub(super) mod disruption;
