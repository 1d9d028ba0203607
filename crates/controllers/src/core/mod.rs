//! Controllers that remove what is no longer wanted.

pub(super) mod garbage;
mod live;
pub(super) mod namespace;
pub(super) mod pod_garbage;
