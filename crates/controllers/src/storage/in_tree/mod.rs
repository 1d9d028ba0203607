//! The sources of volumes that predate CSI, and the disks that they stand for.

mod inline;
mod naming;
mod plugin;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use self::inline::InlineVolume;
pub(super) use self::naming::{Origin, Unattachable};
pub(super) use self::plugin::Plugin;
pub(crate) use self::source::InTree;
pub(super) use self::source::Source;

/// How the name of every in-tree plug-in begins, also of those that Kubernetes has removed.
pub(super) const PREFIX: &str = "kubernetes.io/";
