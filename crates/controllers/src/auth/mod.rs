//! Controllers that give pods and nodes an identity, its rights, and something to trust.

pub(super) mod account;
pub(super) mod aggregation;
mod authority;
pub(super) mod bootstrap;
pub(super) mod certificates;
mod jwt;
pub(super) mod legacy;
pub(super) mod root_ca;
mod sync_metrics;
#[cfg(test)]
mod tests;
pub(super) mod token;
pub(super) mod trust_bundle;

pub(super) use authority::RootCa;
