//! How requests reach the API server.
//!
//! A [`Client`] takes each request through the same steps: wait for its budget, get credentials, get a
//! connection, check the [`Gate`], send. Nothing queues or retries beneath the gate, which is why this module
//! keeps connections itself: a general-purpose pool dials and retries after the caller has let go.

mod adapter;
mod api;
mod backoff;
mod budget;
mod cluster;
mod credentials;
mod dial;
pub(crate) mod divert;
mod error;
mod gate;
pub(crate) mod journal;
pub(crate) mod kubeconfig;
mod metrics;
mod plugin;
mod pool;
pub(crate) mod precondition;
pub(crate) mod protobuf;
mod resource;
mod send;
mod service_account;
mod stamp;
mod suspicion;
mod tls;
mod write;

pub(crate) use api::{Api, Patch, Propagation};
pub(crate) use backoff::{Backoff, spread};
pub(crate) use budget::{MAX_IN_FLIGHT, Rate};
pub(crate) use cluster::{Cluster, Writer};
pub(crate) use credentials::ConfigError;
pub(crate) use error::{Error, retry_after};
pub(crate) use gate::{Gate, Term};
pub(crate) use pool::Body;
pub(crate) use resource::{Address, Path, Resource, field_equals, is_segment};
pub(crate) use send::{Client, KEPT_BYTES, MAX_OBJECT_BYTES, REQUEST_TIMEOUT, request};
pub(crate) use service_account::ACCOUNT_NAMESPACE;
pub(crate) use stamp::{
    HOLDER_EXTRA, LEASE_EXTRA, Principal, Stamp, Stamping, TERM_EXTRA, is_impersonation_refusal,
};

#[cfg(test)]
mod tests;
