//! The library, as operator authors use it.

mod examples;
mod in_process;
mod streams;
mod webhook;
