//! Pods that have the tracking finalizer, and no Job that will ever count them.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use regent_runtime::Cache;
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Text, View};

use super::view::{Job, is_tracked};
use super::writes::{Guard, untrack};
use crate::workload::ownership::{controller_of, is_controlled_by};
use crate::workload::pod::Pod;

const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(255);

/// Knows the UIDs of Jobs that the server has said are gone, so that one read serves all their pods.
pub(super) struct OrphanPods(Mutex<LruCache<Text, ()>>);

/// As far as the caches tell.
pub(super) fn is_orphan_pod(pod: &Pod, jobs: &Cache<Job>) -> bool {
    is_tracked(pod)
        && pod
            .meta
            .controller()
            .is_none_or(|owner| (&*owner.api_version, &*owner.kind) == ("batch/v1", "Job"))
        && controller_of(&pod.meta, jobs)
            .is_none_or(|job| job.spec.external_manager().is_none() && job.status.ending().is_some())
}

impl OrphanPods {
    pub(super) fn new() -> Self {
        Self(LruCache::new(REMEMBERED).into())
    }

    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }

    pub(super) async fn free(&self, pod: &Pod, jobs: &Cache<Job>, api: &Api) -> Result<(), Error> {
        let missing = pod.meta.controller().filter(|_| controller_of(&pod.meta, jobs).is_none());
        if let Some(owner) = missing.filter(|owner| !self.0.lock().contains(&owner.uid)) {
            // Another manager's pod can reach our cache before its Job does.
            let live = api.get(pod.meta.key.sibling(owner.name.clone()).path(jobs.resource())).await?;
            let live = live.map(|json| Job::decode(&json)).transpose()?;
            if live.is_some_and(|job| is_controlled_by(&pod.meta, &job.meta)) {
                return Ok(());
            }
            self.0.lock().put(owner.uid.clone(), ());
        }
        // It may be being adopted.
        untrack(api, &pod.meta, Guard::Unchanged).await
    }
}
