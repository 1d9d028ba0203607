//! Differential tests: the same steps under stock and under Regent must leave the same cluster.
//!
//! A [`Scenario`] takes each step on two control planes at once. At a checkpoint, both Namespaces must come
//! to rest with the same objects and event reasons, having created the same number of objects on the way.
//! Comparing at rest, rather than at a chosen moment, keeps the speed of either side out of the verdict.
//!
//! A shadow runs beside stock, and must have nothing to report at any checkpoint.
//!
//! With `REGENT_DIFFERENTIAL=stock` both sides run stock, which shows whether a scenario is deterministic.

pub mod cluster_manifests;
mod diff;
pub mod in_tree_manifests;
pub mod manifests;
mod normalize;
mod planted;
mod rig;
mod scenario;
mod scenarios;
mod side;
mod world;

pub use diff::{Difference, compared, differences};
pub use normalize::Normalizer;
pub use rig::{LATER_APIS, LATER_GATES};
pub use scenario::Scenario;
pub use side::{Side, text};
pub use world::World;
