//! Counts each pod's end exactly once, in three steps that a kill may come between.
//!
//! The pod's UID is stored in the status. Then its finalizer is removed. Once the finalizer is seen to be gone, the
//! UID is traded for a count. A succeeded index needs only the first two, since a set can take it twice.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use regent_runtime::view::Text;

use super::indexes::Indexes;
use super::policy::FailureAction;
use super::view::{Job, Status, Uncounted, end_of, is_tracked};
use crate::workload::bulk::BURST;
use crate::workload::pod::{Index, Phase, Pod};

/// How a Job stands, with the pods whose end is not stored yet.
pub(super) struct Tally<'a> {
    job: &'a Job,
    tracked: Vec<&'a Arc<Pod>>,
    stored: HashSet<&'a Text>,
    pub(super) succeeded: i64,
    pub(super) failed: i64,
    pub(super) succeeded_indexes: Indexes,
    pub(super) failed_indexes: Indexes,
    /// For each index that is to be tried again, its last pod. That stays until the next pod has its count.
    pub(super) predecessors: BTreeMap<u32, &'a Arc<Pod>>,
}

/// What becomes of pods that are still running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Running {
    Stay,
    /// The Job has succeeded, or is being deleted.
    AreForgotten,
    Fail,
}

impl<'a> Tally<'a> {
    pub(super) fn new(job: &'a Job, pods: &'a [Arc<Pod>]) -> Self {
        let (spec, status, end) = (&job.spec, &job.status, job.spec.completions.unwrap_or(0));
        let [good, bad] =
            status.uncounted.as_ref().map_or([&[][..]; 2], |it| [&it.succeeded[..], &it.failed]);
        let mut tally = Self {
            job,
            tracked: pods.iter().filter(|pod| is_tracked(pod)).collect(),
            stored: good.iter().chain(bad).collect(),
            succeeded: status.succeeded + good.len() as i64,
            failed: status.failed + bad.len() as i64,
            succeeded_indexes: Indexes::parse(&status.completed_indexes, end),
            failed_indexes: Indexes::parse(status.failed_indexes.as_deref().unwrap_or_default(), end),
            predecessors: BTreeMap::new(),
        };
        let new: Vec<_> = tally.tracked.iter().copied().filter(|pod| tally.is_news(pod)).collect();
        let successes = new.iter().filter(|pod| pod.phase == Phase::Succeeded);
        let failures = new.iter().copied().filter(|pod| spec.has_failed(pod));
        tally.succeeded += successes.clone().count() as i64;
        tally.failed += failures.clone().filter(|pod| is_counted(job, pod)).count() as i64;
        if spec.is_indexed() {
            let done = successes.filter_map(|pod| spec.index_of(pod));
            tally.succeeded_indexes =
                tally.succeeded_indexes.with(done.filter(|it| !tally.failed_indexes.contains(*it)));
            tally.succeeded = tally.succeeded_indexes.count();
        }
        if let Some(limit) = spec.backoff_limit_per_index {
            let is_last_try = |pod: &&Arc<Pod>| {
                response(job, pod) == Some(FailureAction::FailIndex)
                    || successor(job, pod).is_some_and(|it| it.failures > limit)
            };
            let lost = failures.clone().filter(is_last_try).filter_map(|pod| spec.index_of(pod));
            tally.failed_indexes =
                tally.failed_indexes.with(lost.filter(|it| !tally.succeeded_indexes.contains(*it)));
            tally.find_predecessors(failures.collect(), pods);
        }
        tally
    }

    fn is_news(&self, pod: &Pod) -> bool {
        !self.stored.contains(&pod.meta.uid)
            && (!self.job.spec.is_indexed() || self.job.spec.index_of(pod).is_some())
    }

    fn find_predecessors(&mut self, mut failures: Vec<&'a Arc<Pod>>, pods: &[Arc<Pod>]) {
        let spec = &self.job.spec;
        let running = pods.iter().filter(|pod| pod.is_active()).filter_map(|pod| spec.index_of(pod));
        let settled = self.succeeded_indexes.union(&self.failed_indexes).with(running);
        let tries = |index: Index| index.failures.saturating_add(index.ignored_failures);
        failures.sort_by_key(|pod| (pod.rare().index.map(tries), end_of(pod)));
        let by_index = failures.into_iter().filter_map(|pod| Some((spec.index_of(pod)?, pod)));
        self.predecessors = by_index.filter(|(index, _)| !settled.contains(*index)).collect();
    }

    /// Takes each pod one step further in `status`. Returns those whose finalizer may go once that is stored.
    pub(super) fn record(&self, status: &mut Status, running: Running) -> Vec<Arc<Pod>> {
        let (job, spec) = (self.job, &self.job.spec);
        let tracked: HashSet<_> = self.tracked.iter().map(|pod| &pod.meta.uid).collect();
        let Uncounted { mut succeeded, mut failed } = status.uncounted.take().unwrap_or_default();
        status.succeeded += succeeded.extract_if(.., |uid| !tracked.contains(uid)).count() as i64;
        status.failed += failed.extract_if(.., |uid| !tracked.contains(uid)).count() as i64;

        let mut released = Vec::new();
        for pod in &self.tracked {
            let is_predecessor = spec
                .index_of(pod)
                .and_then(|it| self.predecessors.get(&it))
                .is_some_and(|it| Arc::ptr_eq(it, pod));
            let has_ended = pod.phase == Phase::Succeeded || (spec.has_failed(pod) && !is_predecessor);
            let is_stored = self.stored.contains(&pod.meta.uid);
            // The status must stay small, so the rest wait their turn.
            if !is_stored
                && ((!has_ended && running == Running::Stay) || succeeded.len() + failed.len() >= BURST)
            {
                continue;
            }
            released.push((*pod).clone());
            match pod.phase {
                _ if !self.is_news(pod) => {}
                Phase::Succeeded if spec.is_indexed() => {}
                Phase::Succeeded => succeeded.push(pod.meta.uid.clone()),
                _ if (spec.has_failed(pod) || running == Running::Fail) && is_counted(job, pod) => {
                    failed.push(pod.meta.uid.clone());
                }
                _ => {}
            }
        }
        status.uncounted = Some(Uncounted { succeeded, failed });
        if spec.is_indexed() {
            (status.succeeded, status.completed_indexes) =
                (self.succeeded, self.succeeded_indexes.to_string());
            status.failed_indexes = spec.backoff_limit_per_index.map(|_| self.failed_indexes.to_string());
        }
        released
    }
}

pub(super) fn response(job: &Job, pod: &Pod) -> Option<FailureAction> {
    Some(job.spec.pod_failure_policy.as_ref()?.judge(pod)?.0)
}

fn is_counted(job: &Job, pod: &Pod) -> bool {
    response(job, pod) != Some(FailureAction::Ignore)
}

/// The index and the counts that the pod after this failed one must carry.
pub(super) fn successor(job: &Job, pod: &Pod) -> Option<Index> {
    let mut index = pod.rare().index?;
    let count = if is_counted(job, pod) { &mut index.failures } else { &mut index.ignored_failures };
    *count = count.saturating_add(1);
    Some(index)
}
