//! Controllers that tell the network where Services lead.

mod backend;
pub(super) mod endpoints;
pub(super) mod service_cidr;
pub(super) mod slices;
#[cfg(test)]
mod tests;
mod view;

use std::time::Duration;

pub(super) use view::{Exposure, Service};

/// The flags of this family.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) endpoints: Pace,
    pub(crate) slices: Pace,
    pub(crate) mirroring: Pace,
    pub(crate) endpoints_per_slice: usize,
    pub(crate) mirrored_per_subset: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pace {
    pub(crate) workers: usize,
    /// How long changes of pods are gathered before they are written.
    pub(crate) batch_period: Duration,
}
