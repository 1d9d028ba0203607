//! Writes one owner's slices, for both controllers that keep some.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus::Registry;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Meta, Owner};
use regent_runtime::{Cache, Change, Key, Queue};
use serde_json::json;

use super::metrics::{self, Churn};
use super::pack::{self, Wanted, Write};
use super::view::{Endpoint, MANAGER_LABEL, SERVICE_LABEL, Slice};
use crate::network::view::{Family, Strings, TRIGGER_TIME, labels_with};
use crate::workload::bulk::all;
use crate::{index, undecodable};

/// The slices of one manager.
pub(super) struct SliceWriter {
    pub(super) slices: Cache<Slice>,
    pub(super) manager: &'static str,
    pub(super) per_slice: usize,
    metrics: metrics::Shared,
}

pub(super) struct Contents {
    pub(super) owner: Owner,
    pub(super) is_owner_deleting: bool,
    pub(super) labels: Strings,
    /// `None` leaves those of a slice as they are.
    pub(super) annotations: Option<Strings>,
    pub(super) trigger: Option<Timestamp>,
    pub(super) endpoints: Wanted,
}

impl SliceWriter {
    pub(super) fn new(
        slices: Cache<Slice>,
        (manager, prefix): (&'static str, &str),
        per_slice: usize,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let cache = slices.clone();
        let owned = move || {
            let mut by_owner = HashMap::<_, Vec<_>>::new();
            for slice in cache.list() {
                if let Some(owner) = owner_of(&slice, manager) {
                    by_owner.entry(owner).or_default().push(slice);
                }
            }
            by_owner.into_values().collect()
        };
        Ok(Self {
            slices,
            manager,
            per_slice,
            metrics: metrics::Shared::new(registry, prefix, per_slice, owned)?,
        })
    }

    /// After `delay`, since most changes are our own writes, which must not cut a batch short.
    pub(super) fn wake_owners(&self, change: Change<'_, Slice>, queue: &Queue<Key>, delay: Duration) {
        change
            .both()
            .filter_map(|slice| owner_of(slice, self.manager))
            .for_each(|key| queue.add_after(key, delay));
    }

    pub(super) fn owners(&self) -> Vec<Key> {
        self.slices.list().iter().filter_map(|slice| owner_of(slice, self.manager)).collect()
    }

    /// Oldest first, so that of two that hold an endpoint the same one always keeps it.
    pub(super) fn of(&self, Key { namespace, name }: &Key) -> Vec<Arc<Slice>> {
        let is_ours = |slice: &Meta| {
            let labels = [SERVICE_LABEL, MANAGER_LABEL].map(|label| slice.labels.get(label));
            slice.key.namespace == *namespace && labels == [Some(&**name), Some(self.manager)]
        };
        let mut slices = undecodable::read_needing(&self.slices, is_ours, || {
            self.slices.find([index::referring(namespace, name)])
        });
        slices.retain(|slice| {
            is_ours(&slice.meta) && !slice.meta.is_deleting() && slice.body.address_type != Family::Unknown
        });
        slices.sort_unstable_by_key(|slice| (slice.meta.created, slice.meta.key.clone()));
        slices
    }

    /// Without contents, it removes them all.
    pub(super) async fn store(
        &self,
        api: &Api,
        key: &Key,
        contents: Option<Contents>,
    ) -> Result<Churn, Error> {
        match self.write(&api.brief(), key, contents).await {
            Err(error) if error.is_namespace_terminating() => Ok(Churn::default()),
            other => other,
        }
    }

    async fn write(&self, api: &Api, key: &Key, contents: Option<Contents>) -> Result<Churn, Error> {
        let resource = self.slices.resource();
        // Any other is of an earlier owner of this name, or has been orphaned.
        let is_owned = |slice: &Arc<Slice>| {
            contents
                .as_ref()
                .is_some_and(|it| slice.meta.owners.iter().any(|owner| owner.uid == it.owner.uid))
        };
        let (owned, mut surplus): (Vec<_>, Vec<_>) = self.of(key).into_iter().partition(is_owned);
        let (mut churn, mut outcome) = (Churn::default(), Ok(()));
        if let Some(Contents { owner, is_owner_deleting, labels, annotations, trigger, endpoints }) = contents
        {
            // Those may have just been orphaned, as its deletion asked.
            surplus.retain(|_| !is_owner_deleting);
            let has_metadata = |slice: &Slice| {
                labels_with(&slice.meta.labels, &[]) == labels
                    && annotations.as_ref().is_none_or(|it| *it == slice.annotations)
            };
            let plan = pack::pack(endpoints, &owned, self.per_slice, has_metadata);
            churn = Churn::of(&plan);
            self.metrics.observe(&churn);
            surplus.extend(plan.delete);
            for Write { slice, kind: (family, ports), endpoints } in
                plan.write.iter().filter(|it| it.slice.is_some() || !is_owner_deleting)
            {
                let new = json!({"metadata": {"generateName": format!("{}-", key.name), "ownerReferences": [owner]}, "addressType": family});
                let mut object = slice.as_ref().map_or(Ok(new), |slice| slice.raw.edit())?;
                let mut notes = annotations
                    .clone()
                    .or_else(|| Some(slice.as_ref()?.annotations.clone()))
                    .unwrap_or_default();
                notes.remove(TRIGGER_TIME);
                notes.extend(trigger.map(|time| (TRIGGER_TIME.into(), time.to_string())));
                (object["metadata"]["labels"], object["metadata"]["annotations"]) =
                    (json!(labels), json!(notes));
                (object["ports"], object["endpoints"]) = (json!(ports), json!(endpoints));
                let (written, operation) = match slice {
                    Some(slice) => (api.update(slice.meta.key.path(resource), &object).await, "update"),
                    None => (api.create(resource.collection(&key.namespace), &object).await, "create"),
                };
                // A slice that is refused must not keep dead pods in the others.
                outcome =
                    outcome.and(written.map(|_| self.metrics.changes.with_label_values(&[operation]).inc()));
            }
            // The surplus may hold endpoints that are in no other slice yet.
            if outcome.is_err() {
                let moving = HashSet::<_>::from_iter(
                    plan.write.iter().flat_map(|it| &it.endpoints).map(Endpoint::identity),
                );
                surplus
                    .retain(|slice| !slice.body.endpoints().iter().any(|it| moving.contains(&it.identity())));
            }
        }
        let delete = async |slice: &Arc<Slice>| {
            let version = slice.meta.version.to_string();
            api.delete(slice.meta.key.path(resource), &slice.meta.uid, Some(&version), None).await?;
            self.metrics.changes.with_label_values(&["delete"]).inc();
            Ok(())
        };
        outcome.and(all(surplus.iter().map(delete).collect()).await.outcome).map(|()| churn)
    }
}

fn owner_of(slice: &Slice, manager: &str) -> Option<Key> {
    let labels = &slice.meta.labels;
    labels
        .get(SERVICE_LABEL)
        .filter(|_| labels.get(MANAGER_LABEL) == Some(manager))
        .map(|name| slice.meta.key.sibling(name))
}
