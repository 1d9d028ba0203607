//! Controllers of the `apps` group.

pub(super) mod deployment;
pub(super) mod replicaset;
