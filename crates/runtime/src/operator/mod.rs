//! What controllers are written with, the built-in ones included.

mod cache;
mod controller;
mod finalizer;
mod lens;
mod objects;
#[cfg(feature = "clap")]
mod options;
mod server;
mod task;
mod watch;

pub use cache::{Cache, Index};
pub use controller::Controller;
#[cfg(feature = "clap")]
pub use options::Options;
pub use server::Server;
pub use task::Task;
pub use watch::Watch;
