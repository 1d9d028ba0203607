//! A workload's pods, and the few of them that explain it.

use std::sync::Arc;

use jiff::SignedDuration;
use k8s_openapi::api::core::v1;
use regent_runtime::view::Meta;

use super::Described;
use crate::object::Selects;
use crate::why::{Finding, Found, Reader, Reason, sample};
use crate::workload::ownership::is_controlled_by;
use crate::workload::pod::Pod;

pub(crate) struct Pods(pub(crate) Vec<Arc<Described>>);

impl Pods {
    pub(crate) async fn of(reader: &Reader, owner: &Meta, spec: &impl Selects) -> Found<Self> {
        Ok(Self(reader.selected::<v1::Pod, _>(&owner.key.namespace, spec.selector()).await?)
            .controlled_by(owner))
    }

    pub(crate) fn controlled_by(&self, owner: &Meta) -> Self {
        Self(self.0.iter().filter(|it| is_controlled_by(&it.meta, owner)).cloned().collect())
    }

    /// For a plan.
    pub(crate) fn views(&self) -> Vec<Arc<Pod>> {
        self.0.iter().map(|it| it.pod.clone()).collect()
    }

    /// A few of those that pass `test`, each for all that look like it.
    pub(crate) async fn explain(&self, reader: &Reader, test: impl Fn(&Described) -> bool) -> Vec<Finding> {
        let mut pods = Vec::from_iter(self.0.iter().map(|it| &**it).filter(|it| test(it)));
        // A pod that has just started must not stand for one that is stuck, nor an old failure for the latest.
        pods.sort_by_key(|it| {
            Some(it.meta.deleted.unwrap_or(it.unready_since())).filter(|_| !it.has_ended())
        });
        sample(pods, |it| it.looks(), async |it| it.explain(reader).await).await
    }

    /// Those that count as replicas, and are not available.
    pub(crate) async fn unavailable(&self, reader: &Reader, min_ready_seconds: i64) -> Vec<Finding> {
        let min_ready = SignedDuration::from_secs(min_ready_seconds);
        let mut findings = self.explain(reader, |it| it.is_active() && !it.is_ready).await;
        let young = self
            .0
            .iter()
            .filter(|it| it.is_active() && it.is_ready && !it.is_available(min_ready, reader.now));
        let waits = async |it: &Arc<Described>| {
            let message =
                format!("is ready, and counts as available after minReadySeconds, {min_ready_seconds}");
            it.subject().has(Reason::Starting, message).since(it.ready_changed)
        };
        findings.extend(sample(young, |_| (), waits).await);
        findings
    }
}
