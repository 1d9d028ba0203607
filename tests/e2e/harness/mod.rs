//! What the end-to-end tests stand on. Everything here panics, with the reason, where it cannot go on.

// A toolbox: not every fault or field has a test that uses it.
#![allow(dead_code, unused_imports, unused_macros)]

mod audit;
mod cluster;
mod example;
mod guard;
mod kubectl;
mod launch;
mod metrics_api;
mod openssl;
mod proxy;
mod replica;
mod shadow;
mod wait;

pub use audit::{AuditEvent, LeaseRecord, MANAGER_LEASE, Stage, Verb, read_audit};
pub use cluster::{Cluster, unique};
pub use example::{example, regent};
pub use guard::{SCHEDULER_LEASE, pod_for, scheduler_user};
pub use kubectl::{Kubectl, Output};
pub use launch::{Launch, regents_controllers};
pub use metrics_api::USAGE;
pub use openssl::openssl;
pub use proxy::{Fault, Match, Proxy, Rule, Seen, open_acceptor};
pub use replica::{Auth, Replica, Reply};
pub use shadow::{Finding, Shadow};
pub use wait::{Check, PATIENCE, eventually, eventually_within, throughout};
pub(crate) use wait::{ensure, holds};
