//! Controllers of persistent volumes. Stock's built-in volume plug-ins are left out, and CSI drivers do that work.

pub(super) mod attachment;
pub(super) mod binder;
pub(super) mod ephemeral;
pub(super) mod expander;
mod metrics;
pub(super) mod protection;
#[cfg(test)]
mod tests;
mod unused;
mod volume;

/// The end of a warning about a volume that needs one of those plug-ins.
const IN_TREE: &str = "Regent has no built-in volume plug-ins; move the volume to a CSI driver";
