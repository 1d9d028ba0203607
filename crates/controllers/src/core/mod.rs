//! Controllers that act on objects of every kind, and the collector of pods.

pub(super) mod garbage;
mod live;
pub(super) mod migration;
pub(super) mod namespace;
pub(super) mod pod_garbage;
