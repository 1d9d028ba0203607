//! What operator authors use. It is a typed face on the machinery of the built-in controllers.

mod cache;
mod context;
mod controller;
#[cfg(feature = "clap")]
mod options;
mod server;
mod task;
mod typed;
mod watch;

pub use cache::{Cache, Index, Key};
pub use context::Context;
pub use controller::Controller;
#[cfg(feature = "clap")]
pub use options::Options;
pub use server::Server;
pub use task::Task;
pub use watch::Watch;
