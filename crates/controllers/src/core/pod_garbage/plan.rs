//! Which pods are garbage.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use regent_base::lifecycle::Moment;
use regent_runtime::view::Text;

use crate::workload::node::Node;
use crate::workload::pod::Pod;

/// How long a node must be missing. One that is registered anew within it keeps its pods.
pub(super) const QUARANTINE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Surplus,
    OutOfService,
    Orphaned,
    Unscheduled,
}

impl Reason {
    pub(super) const ALL: [Self; 4] = [Self::Surplus, Self::OutOfService, Self::Orphaned, Self::Unscheduled];

    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Surplus => "terminated",
            Self::OutOfService => "out-of-service",
            Self::Orphaned => "orphaned",
            Self::Unscheduled => "unscheduled",
        }
    }
}

/// `gone` are the nodes that the server has confirmed gone. At most `threshold` pods that have ended are kept.
pub(super) fn plan<'a>(
    pods: &'a [Arc<Pod>],
    node: impl Fn(&Text) -> Option<Arc<Node>>,
    gone: &HashSet<Text>,
    threshold: Option<usize>,
) -> Vec<(&'a Pod, Reason)> {
    let (mut doomed, mut ended) = (Vec::new(), Vec::new());
    for pod in pods.iter().map(|pod| &**pod).filter(|pod| !awaits_finalizers(pod)) {
        match gone.contains(&*pod.node).then_some(Reason::Orphaned).or_else(|| stuck(pod, &node)) {
            Some(reason) => doomed.push((pod, reason)),
            None => ended.extend(pod.has_ended().then_some(pod)),
        }
    }
    let surplus = ended.len().saturating_sub(threshold.unwrap_or(usize::MAX));
    if surplus > 0 {
        // An evicted pod has no result that anyone would come back for.
        ended.sort_unstable_by_key(|pod| (!pod.rare().was_evicted, pod.meta.created, &pod.meta.key.name));
        doomed.extend(ended[..surplus].iter().map(|pod| (*pod, Reason::Surplus)));
    }
    doomed
}

/// Why a pod's deletion would never finish by itself.
pub(super) fn stuck(pod: &Pod, node: impl Fn(&Text) -> Option<Arc<Node>>) -> Option<Reason> {
    if !pod.meta.is_deleting() || awaits_finalizers(pod) {
        None
    } else if pod.node.is_empty() {
        Some(Reason::Unscheduled)
    } else {
        is_out_of_service(&*node(&pod.node.0)?).then_some(Reason::OutOfService)
    }
}

/// An administrator has vouched that it is powered off, and it has not contradicted them.
pub(super) fn is_out_of_service(node: &Node) -> bool {
    !node.is_ready() && node.is_out_of_service()
}

/// All that we could do to it has been done.
fn awaits_finalizers(pod: &Pod) -> bool {
    pod.has_ended() && pod.is_forced() && !pod.meta.finalizers.is_empty()
}

/// Since when each node that has pods has been missing. A new leader starts afresh.
#[derive(Default)]
pub(super) struct Quarantine(HashMap<Text, Moment>);

impl Quarantine {
    /// Returns the nodes that have been missing long enough, and the time until the next will have been.
    pub(super) fn review(
        &mut self,
        missing: impl Iterator<Item = Text>,
        now: Moment,
    ) -> (Vec<Text>, Option<Duration>) {
        self.0 = missing.map(|name| (name.clone(), self.0.get(&name).copied().unwrap_or(now))).collect();
        let left = self.0.iter().map(|(name, since)| (name, (*since + QUARANTINE).since(now)));
        let (overdue, waiting): (Vec<_>, Vec<_>) = left.partition(|(_, left)| left.is_zero());
        (overdue.into_iter().map(|(name, _)| name.clone()).collect(), waiting.iter().map(|it| it.1).min())
    }
}
