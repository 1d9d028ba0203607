//! Controllers that work on objects of every kind.

pub(super) mod garbage;
mod live;
pub(super) mod namespace;
