//! Election, shutdown and credentials, watched from outside the process.

mod credentials;
mod drill;
mod election;
mod failing;
mod interop;
mod outages;
mod reconciling;
mod seat;
mod shutdown;

pub use seat::{BRISK, GLACIAL, STOCK, Seat, Timing};
