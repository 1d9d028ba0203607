//! What every part of Regent stands on. It knows nothing of Kubernetes' API.
//!
//! This crate is internal, and any release may change it. Depend on `kube-regent` instead.

pub mod crypto;
pub mod duration;
pub mod flag;
pub mod lifecycle;
pub mod log;
pub mod reload;
pub mod serve;
