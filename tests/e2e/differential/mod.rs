//! Differential tests: the same steps under stock and under Regent must leave the same cluster.
//!
//! A [`Scenario`] takes each step on two control planes at once. At a checkpoint, both Namespaces must come
//! to rest with the same objects and event reasons, having created the same number of objects on the way.
//! Comparing at rest, rather than at a chosen moment, keeps the speed of either side out of the verdict.
//!
//! With `REGENT_DIFFERENTIAL=stock` both sides run stock, which shows whether a scenario is deterministic.

mod diff;
mod manifests;
mod normalize;
mod planted;
mod rig;
mod scenario;
mod scenarios;
mod side;
mod world;

use scenario::Scenario;
use world::World;
