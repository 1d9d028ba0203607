//! The built-in controllers where stock is no guide: under faults, at scale and across a change of leader.

mod broken_apis;
mod distributions;
mod garbage;
mod lagging;
mod load;
mod network;
mod nodes;
pub mod objects;
mod omissions;
mod pod_garbage;
mod refusals;
mod revisions;
mod settings;
mod signing;
mod slots;
mod tokens;
mod volumes;
