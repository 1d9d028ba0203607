//! Interned caches of the API server's objects, filled on every replica so that standbys are warm.
//!
//! A cache holds [`View`]s: what its readers need of each object, decoded straight from the wire. There is one
//! cache, and so one watch, for each [`Source`], however many controllers read it.

mod change;
mod currency;
mod decoder;
mod dependencies;
mod history;
mod informer;
mod mark;
mod meta;
mod objects;
mod read_set;
mod reader;
mod recovery;
mod registry;
#[doc(hidden)]
pub(crate) mod relayed;
mod shared;
mod source;
mod status;
mod store;
mod text;
mod undecodable;
mod view;
mod waiters;
mod wire;
mod witness;

pub use change::Change;
pub(crate) use decoder::{Decoder, Object};
pub(crate) use dependencies::Dependencies;
pub(crate) use history::{History, Trail};
pub(crate) use mark::CacheMark;
pub use meta::{Key, Labels, Meta, Owner, Version, WireMeta};
pub use read_set::decodable_only;
pub(crate) use read_set::{Need, ReadSet, note_read};
pub(crate) use registry::Caches;
pub(crate) use shared::SharedCache;
pub(crate) use source::Source;
pub use source::is_safe_to_encode;
pub use status::CacheState;
pub(crate) use status::{ApiVersion, Health, Status};
pub use text::{Interned, Text};
pub use view::{IndexKey, Metadata, View};
pub(crate) use wire::{Lines, METADATA_LIST, next_chunk};
pub(crate) use witness::Witness;

#[cfg(test)]
mod tests;
