//! What controllers that own pods have in common.

pub(super) mod ownership;
pub(super) mod pod;
pub(super) mod pod_writes;
mod quantity;
pub(super) mod selector;
pub(super) mod template;
pub(super) mod unconfirmed;

#[cfg(test)]
mod tests;
