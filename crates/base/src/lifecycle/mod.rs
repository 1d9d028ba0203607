//! The cancellation tree. It knows nothing of Kubernetes.
//!
//! Signals, a failed component and Lease loss all enter at the root of a [`Tree`], which keeps the first
//! [`Cause`]. Every task belongs to a [`Scope`] under that root. A graceful stop cancels and joins one scope
//! after another; [`Tree::abort`] cancels them all and ends the process.

mod cause;
mod clock;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
pub mod os;
mod scope;
mod signals;
mod tree;

pub use cause::{Cause, Exit, Phase};
pub use clock::Moment;
pub use os::Notifier;
pub use scope::{Scope, panic_message};
pub use signals::SignalListener;
pub use tree::Tree;

#[cfg(test)]
mod tests;
