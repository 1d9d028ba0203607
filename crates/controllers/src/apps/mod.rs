//! Controllers of the `apps` group.

pub(super) mod daemonset;
pub(super) mod deployment;
mod history;
pub(super) mod replicaset;
pub(super) mod statefulset;
