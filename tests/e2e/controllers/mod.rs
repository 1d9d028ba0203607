//! The built-in controllers where stock is no guide: under faults, at scale and across a change of leader.

mod broken_apis;
mod garbage;
mod lagging;
mod load;
pub mod objects;
mod pod_garbage;
mod refusals;
mod revisions;
mod settings;
mod slots;
mod tokens;
