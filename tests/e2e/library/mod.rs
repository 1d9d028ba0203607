//! The library, as operator authors use it.

mod examples;
mod in_process;
pub mod streams;
mod webhook;
