//! Writes one owner's slices, for both controllers that keep some.

use std::sync::Arc;
use std::time::Duration;
use std::time::Instant;

use jiff::Timestamp;
use prometheus::{
    Histogram, IntCounterVec, Registry, exponential_buckets, register_histogram_with_registry,
    register_int_counter_vec_with_registry,
};
use serde_json::json;

use super::pack::{self, Wanted, Write};
use super::view::{MANAGER_LABEL, SERVICE_LABEL, Slice};
use crate::cache::{AnyCache, Cache, Key, Owner, Term};
use crate::client::{Api, Error};
use crate::controllers::network::view::{Strings, TRIGGER_TIME, labels_with};
use crate::reconcile::Queue;

/// The slices of one manager.
pub(super) struct Shelf {
    pub(super) slices: Arc<Cache<Slice>>,
    pub(super) manager: &'static str,
    pub(super) per_slice: usize,
    changes: IntCounterVec,
    syncs: IntCounterVec,
    changed_per_sync: Histogram,
    duration: Histogram,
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

impl Shelf {
    pub(super) fn new(
        slices: Arc<Cache<Slice>>,
        (manager, prefix): (&'static str, &str),
        per_slice: usize,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        let counter = |name: &str, help: &str, label| {
            register_int_counter_vec_with_registry!(format!("{prefix}_{name}"), help, &[label], registry)
        };
        let histogram = |name: &str, help: &str, start| {
            register_histogram_with_registry!(
                format!("{prefix}_{name}"),
                help,
                exponential_buckets(start, 2., 15)?,
                registry
            )
        };
        Ok(Self {
            slices,
            manager,
            per_slice,
            changes: counter("changes", "Slices written.", "operation")?,
            syncs: counter("syncs", "Reconciles of one owner's slices.", "result")?,
            changed_per_sync: histogram(
                "endpointslices_changed_per_sync",
                "Slices written in one reconcile.",
                1.,
            )?,
            duration: histogram("endpoints_sync_duration", "Seconds that one reconcile took.", 0.001)?,
        })
    }

    /// After `delay`, since most changes are our own writes, which must not cut a batch short.
    pub(super) fn wake_owners(&self, queue: &Queue<Key>, delay: Duration) {
        let (manager, queue) = (self.manager, queue.clone());
        self.slices.subscribe(move |change| {
            change
                .both()
                .filter_map(|slice| owner_of(slice, manager))
                .for_each(|key| queue.add_after(key, delay))
        });
    }

    pub(super) fn owners(&self) -> Vec<Key> {
        self.slices.list().iter().filter_map(|slice| owner_of(slice, self.manager)).collect()
    }

    /// Oldest first, so that of two that hold an endpoint the same one always keeps it.
    pub(super) fn of(&self, Key { namespace, name }: &Key) -> Vec<Arc<Slice>> {
        let mut slices = self.slices.find([Term::Referring { namespace, name }]);
        slices.retain(|slice| {
            slice.meta.labels.get(MANAGER_LABEL) == Some(self.manager) && !slice.meta.is_deleting()
        });
        slices.sort_unstable_by_key(|slice| (slice.meta.created, slice.meta.key.clone()));
        slices
    }

    /// Without contents, it removes them all.
    pub(super) async fn store(&self, api: &Api, key: &Key, contents: Option<Contents>) -> Result<(), Error> {
        let started = Instant::now();
        let outcome = self.write(api, key, contents).await;
        self.syncs.with_label_values(&[if outcome.is_ok() { "success" } else { "error" }]).inc();
        self.duration.observe(started.elapsed().as_secs_f64());
        outcome.or_else(|error| if error.is_namespace_terminating() { Ok(()) } else { Err(error) })
    }

    async fn write(&self, api: &Api, key: &Key, contents: Option<Contents>) -> Result<(), Error> {
        let resource = &self.slices.source().resource;
        // Any other is of an earlier owner of this name, or has been orphaned.
        let is_owned = |slice: &Arc<Slice>| {
            contents
                .as_ref()
                .is_some_and(|it| slice.meta.owners.iter().any(|owner| owner.uid == it.owner.uid))
        };
        let (owned, mut surplus): (Vec<_>, Vec<_>) = self.of(key).into_iter().partition(is_owned);
        let mut changed = 0;
        if let Some(Contents { owner, is_owner_deleting, labels, annotations, trigger, endpoints }) = contents
        {
            let is_dressed = |slice: &Slice| {
                labels_with(&slice.meta.labels, &[]) == labels
                    && annotations.as_ref().is_none_or(|it| *it == slice.annotations)
            };
            let plan = pack::pack(endpoints, &owned, self.per_slice, is_dressed);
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
                match slice {
                    Some(slice) => api.update(slice.meta.key.path(resource), &object).await?,
                    None => api.create(resource.collection(&key.namespace), &object).await?,
                };
                self.changes.with_label_values(&[if slice.is_some() { "update" } else { "create" }]).inc();
                changed += 1;
            }
        }
        for slice in &surplus {
            api.delete(slice.meta.key.path(resource), &slice.meta.uid, None, None).await?;
            self.changes.with_label_values(&["delete"]).inc();
        }
        self.changed_per_sync.observe((changed + surplus.len()) as f64);
        Ok(())
    }
}

fn owner_of(slice: &Slice, manager: &str) -> Option<Key> {
    let labels = &slice.meta.labels;
    labels
        .get(SERVICE_LABEL)
        .filter(|_| labels.get(MANAGER_LABEL) == Some(manager))
        .map(|name| slice.meta.key.sibling(name))
}
