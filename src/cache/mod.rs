//! Shared caches of the API server's objects, filled on every replica so that standbys are warm.
//!
//! A cache holds [`View`]s: what its readers need of each object, decoded straight from the wire. There is one
//! cache, and so one watch, for each [`Source`], however many controllers read it.

mod basis;
mod history;
mod informer;
mod mark;
mod meta;
mod objects;
mod reader;
mod recovery;
mod registry;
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

pub(crate) use basis::{Basis, Need, decodable_only};
pub(crate) use history::{History, Trail};
pub(crate) use mark::Mark;
pub(crate) use meta::{Key, Labels, Meta, Owner, Version, WireMeta};
pub(crate) use registry::Caches;
pub(crate) use shared::{AnyCache, Cache, Change};
pub(crate) use source::{Source, is_plain, is_spellable};
pub(crate) use status::{Health, Status};
pub(crate) use text::{Interned, Pool, Shared, Text, interned};
pub(crate) use view::{Metadata, Term, View, Whole};
pub(crate) use wire::{Lines, METADATA, METADATA_LIST, next_chunk};
pub(crate) use witness::Witness;

#[cfg(test)]
mod tests;
