//! Controllers that tell the network where Services lead.

mod backend;
pub(super) mod endpoints;
pub(crate) mod explain;
pub(super) mod service_cidr;
pub(super) mod slices;
#[cfg(test)]
mod tests;
mod view;

pub(super) use view::{Service, ServiceType};
