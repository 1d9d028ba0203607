//! Puts a controller's finalizer on its objects, and takes it off after the clean-up.

use std::sync::Arc;

use serde_json::json;

use crate::cache::{Meta, Object};
use crate::client::{Patch, Resource};
use crate::reconcile::{Context, Failure, Step};

pub(super) struct Finalizer {
    pub(super) name: String,
    pub(super) clean_up: Step<Arc<dyn Object>, ()>,
}

impl Finalizer {
    /// Whether the object is to be reconciled, and needs no [`Self::step`].
    pub(super) fn is_in_place(&self, meta: &Meta) -> bool {
        !meta.is_deleting() && meta.has_finalizer(&self.name)
    }

    pub(super) async fn step(
        &self,
        resource: &Resource,
        object: Arc<dyn Object>,
        context: Context,
    ) -> Result<(), Failure> {
        let (name, meta) = (self.name.as_str(), object.metadata());
        let (kind, patch) = match meta.finalizers.iter().position(|it| **it == *name) {
            None if meta.is_deleting() => return Ok(()),
            // The version keeps others' finalizers from being lost. The change wakes the object again.
            None => {
                let all: Vec<_> = meta.finalizers.iter().map(|it| &**it).chain([name]).collect();
                let metadata =
                    json!({"uid": meta.uid, "resourceVersion": meta.version.to_string(), "finalizers": all});
                (Patch::Merge, json!({"metadata": metadata}))
            }
            // Without the version, since the clean-up may have written to the object.
            Some(index) => {
                (self.clean_up)(object.clone(), context.clone()).await?;
                let path = format!("/metadata/finalizers/{index}");
                let is_same = json!({"op": "test", "path": "/metadata/uid", "value": meta.uid});
                let is_ours = json!({"op": "test", "path": path, "value": name});
                (Patch::Json, json!([is_same, is_ours, {"op": "remove", "path": path}]))
            }
        };
        match context.api.patch(meta.key.path(resource), kind, &patch).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
