//! The scenarios, a file for each controller or family.

mod deployment;
mod garbage_collector;
mod namespace;
mod replicas;
mod service_account;
