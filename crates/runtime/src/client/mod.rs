//! How requests reach the API server.
//!
//! A [`Client`] takes each request through the same steps: wait for its budget, get credentials, get a
//! connection, check the [`Gate`], send. Nothing queues or retries beneath the gate, which is why this module
//! keeps connections itself: a general-purpose pool dials and retries after the caller has let go.

mod adapter;
mod api;
mod backoff;
mod bearer;
mod cluster;
mod credentials;
mod dial;
pub(crate) mod divert;
mod error;
mod field_manager;
mod gate;
pub(crate) mod journal;
#[doc(hidden)]
pub(crate) mod kubeconfig;
mod limiter;
mod metrics;
mod plugin;
mod pool;
pub(crate) mod precondition;
pub(crate) mod protobuf;
#[doc(hidden)]
pub(crate) mod relay;
mod resource;
mod send;
mod service_account;
mod stamp;
mod suspicion;
mod tls;
mod unanswered;
mod upgrade;
mod write;

pub use api::{Api, Patch, Propagation};
pub(crate) use backoff::{Backoff, spread};
pub(crate) use cluster::{Cluster, Writer};
pub(crate) use credentials::ConfigError;
pub use error::Error;
pub(crate) use error::retry_after;
pub(crate) use field_manager::FieldManager;
pub(crate) use gate::{Gate, GateState, Passage};
pub(crate) use limiter::{MAX_IN_FLIGHT, Rate};
pub(crate) use pool::Body;
pub(crate) use resource::field_equals;
pub use resource::{Address, Path, Resource};
pub(crate) use send::{Client, KEPT_BYTES, MAX_OBJECT_BYTES, REQUEST_TIMEOUT, StandIn, request};
pub(crate) use service_account::ACCOUNT_NAMESPACE;
pub(crate) use stamp::{
    HOLDER_EXTRA, LEASE_EXTRA, Principal, Stamp, Stamping, TERM_EXTRA, is_impersonation_refusal,
};
pub(crate) use unanswered::DOUBT;
#[doc(hidden)]
pub use upgrade::is_upgrade;

#[cfg(test)]
mod tests;
