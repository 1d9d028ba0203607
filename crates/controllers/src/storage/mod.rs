//! Controllers of persistent volumes.

pub(super) mod attachment;
pub(super) mod binder;
pub(super) mod disk;
pub(super) mod ephemeral;
pub(super) mod expander;
pub(super) mod in_tree;
mod metrics;
pub(super) mod protection;
pub(super) mod selinux;
#[cfg(test)]
mod tests;
mod unused;
mod volume;
