//! Controllers of nodes.

pub(super) mod eviction;
pub(super) mod ipam;
pub(super) mod lifecycle;
#[cfg(test)]
mod tests;
pub(super) mod ttl;

use std::time::Duration;

use serde_json::{Value, json};

use super::workload::node::Node;
use crate::client::{Api, Error, Patch, Resource};

/// The flags of the node lifecycle controller.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) period: Duration,
    pub(crate) grace: Duration,
    pub(crate) startup_grace: Duration,
    /// Nodes a second, in each zone.
    pub(crate) eviction_rate: f64,
    pub(crate) secondary_eviction_rate: f64,
    pub(crate) large_zone: usize,
    pub(crate) unhealthy_share: f64,
}

/// Merges `patch` into the node as we saw it. Lists are replaced whole, so a newer node must not take it.
pub(super) async fn amend(
    api: &Api,
    node: &Node,
    subresource: Option<&str>,
    mut patch: Value,
) -> Result<(), Error> {
    patch["metadata"]["resourceVersion"] = json!(node.meta.version.to_string());
    let path = node.meta.key.path(&Resource::of::<k8s_openapi::api::core::v1::Node>());
    match api
        .patch(subresource.into_iter().fold(path, |path, it| path.join(it)), Patch::StrategicMerge, &patch)
        .await
    {
        Err(error) if !error.is_missing_object() => Err(error),
        _ => Ok(()),
    }
}
