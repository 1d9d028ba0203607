//! The manager, its caches and its controllers.
//!
//! Depend on `kube-regent`, which has these items under the name `regent`, and a guide to them.

#![deny(missing_docs)]

mod cache;
mod client;
mod election;
mod json;
mod manager;
mod operator;
mod reconcile;
#[doc(hidden)]
mod serve;
pub mod testing;
#[doc(hidden)]
pub mod unstable;

pub use cache::{CacheState, Change, Key};
pub use election::{Election, FenceManifest, Fencing};
pub use manager::{Error, Leadership, Manager};
#[cfg(feature = "clap")]
pub use operator::Options;
pub use operator::{Cache, Controller, Index, Server, Task, Watch};
pub use reconcile::{Action, Context, ObjectRef, Queue, QueueKey, Recorder, Terminal};
pub use regent_base::log::LogWriter;
pub use {axum, kube, prometheus};

/// Requests on raw JSON, for controllers that must keep the fields that they do not know.
pub mod api {
    pub use crate::cache::is_safe_to_encode;
    pub use crate::client::{Api, Error, Patch, Path, Propagation, Resource};
}

/// Caches that keep only a part of each object. See [`Manager::view`].
pub mod view {
    pub use crate::cache::{
        IndexKey, Interned, Labels, Meta, Metadata, Owner, Text, Version, View, WireMeta, decodable_only,
    };
    pub use crate::json::{from_slice, parse_time};

    /// The fields that a view reads, by their numbers. See [`View::PROTOBUF`].
    pub mod protobuf {
        pub use crate::client::protobuf::meta::METADATA;
        pub use crate::client::protobuf::{Field, Message, Type};
    }
}
