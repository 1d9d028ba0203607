//! Controllers of nodes.

pub(super) mod eviction;
pub(super) mod ipam;
pub(super) mod lifecycle;
#[cfg(test)]
mod tests;
pub(super) mod ttl;

use regent_runtime::api::{Api, Error, Patch, Resource};
use serde_json::{Value, json};

use super::workload::node::Node;

/// Merges `patch` into the node as we saw it. Lists are replaced whole, so a newer node must not take it.
pub(super) async fn patch_node(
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
