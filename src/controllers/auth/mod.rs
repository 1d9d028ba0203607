//! Controllers that give pods an identity and something to trust.

pub(super) mod account;
mod authority;
mod jwt;
pub(super) mod root_ca;
pub(super) mod token;

pub(super) use authority::RootCa;
