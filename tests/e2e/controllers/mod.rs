//! The built-in controllers where stock is no guide: under faults, at scale and across a change of leader.

mod beyond_stock;
mod broken_apis;
mod distributions;
mod doubts;
mod garbage;
mod gated;
mod in_tree;
mod lagging;
mod load;
mod network;
mod nodes;
pub mod objects;
mod omissions;
mod pod_garbage;
mod reclaiming;
mod refusals;
mod releases;
mod revisions;
mod settings;
mod signing;
mod slots;
mod stage;
mod stalls;
mod tokens;
mod undecodable;
mod volumes;

pub use releases::pose_as;
