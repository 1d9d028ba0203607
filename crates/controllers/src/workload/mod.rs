//! What controllers that own pods have in common.

pub(super) mod bulk;
pub(super) mod claim;
pub(super) mod damper;
pub(super) mod int_or_percent;
pub(super) mod node;
pub(super) mod ownership;
pub(super) mod pod;
pub(super) mod pod_status;
pub(super) mod pod_writes;
pub(super) mod quantity;
pub(super) mod selector;
pub(super) mod template;
pub(super) mod unconfirmed;

#[cfg(test)]
mod protobuf_tests;
#[cfg(test)]
mod tests;
