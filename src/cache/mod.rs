//! Shared caches of the API server's objects, filled on every replica so that standbys are warm.
//!
//! A cache holds [`View`]s: what its readers need of each object, decoded straight from the wire. There is one
//! cache, and so one watch, for each [`Source`], however many controllers read it.

mod informer;
mod mark;
mod meta;
mod reader;
mod registry;
mod shared;
mod source;
mod store;
mod text;
mod view;
mod waiters;
mod wire;

pub(crate) use mark::Mark;
pub(crate) use meta::{Key, Labels, Meta, Owner, Version, WireMeta};
pub(crate) use registry::Caches;
pub(crate) use shared::{AnyCache, Cache, Change, Health, Status};
pub(crate) use source::{Source, is_plain, is_spellable};
pub(crate) use text::{Interned, Pool, Shared, Text, interned};
pub(crate) use view::{Metadata, Term, View, Whole};
pub(crate) use wire::{Lines, METADATA, METADATA_LIST, next_chunk};

#[cfg(test)]
mod tests;
