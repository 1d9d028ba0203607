//! Tests as an operator author would write them: with the public API alone, and no second process.

mod caches;
mod errors;
mod lifecycle;
mod observing;
pub(crate) mod stage;
mod unit;
mod waking;
