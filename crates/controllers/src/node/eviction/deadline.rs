//! When a pod's time on a tainted node is up.

use std::time::Duration;

use jiff::Timestamp;
use regent_base::lifecycle::Moment;

use crate::node::lifecycle::taints::is_evicting;
use crate::workload::node::{Node, Taint, TaintEffect};
use crate::workload::pod::Pod;

/// After an outage of the control plane, a node may be well and have had no chance to say so. This long after a term
/// begins, its kubelet has reported and its taint is gone.
const REPRIEVE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub(in crate::node) struct Deadline {
    pub(in crate::node) due: Moment,
    pub(super) patience: Duration,
}

impl Deadline {
    /// For a pod that was on a tainted node before our term. A taint without `timeAdded` counts from now.
    pub(in crate::node) fn stored(pod: &Pod, node: &Node, time: Timestamp, now: Moment) -> Option<Self> {
        let arrived = pod.started.or(pod.rare().scheduled).unwrap_or(pod.meta.created);
        let left = |(taint, patience): (&Taint, Duration)| {
            let since = taint.time_added.as_ref().map_or(time, |added| added.0.max(arrived));
            // A stored time has lost its fraction of a second.
            let spent = Duration::try_from(time.duration_since(since)).unwrap_or_default();
            let least = if is_evicting(taint) { REPRIEVE.min(patience) } else { Duration::ZERO };
            patience.saturating_sub(spent.saturating_sub(Duration::from_secs(1))).max(least)
        };
        Some(Self { due: now + limits(pod, node).map(left).min()?, patience: patience(pod, node)? })
    }

    /// A stricter taint's time runs from its arrival. One that is as lenient, or more, takes over the running clock.
    pub(super) fn revised(self, patience: Duration, now: Moment) -> Self {
        let due =
            patience.checked_sub(self.patience).map_or(self.due.min(now + patience), |more| self.due + more);
        Self { due, patience }
    }
}

/// How long the pod may stay on the node. `None` is for ever.
pub(in crate::node) fn patience(pod: &Pod, node: &Node) -> Option<Duration> {
    limits(pod, node).map(|(_, patience)| patience).min()
}

/// The taints that the pod does not bear for ever, each with how long it does.
fn limits<'a>(pod: &'a Pod, node: &'a Node) -> impl Iterator<Item = (&'a Taint, Duration)> {
    node.taints.iter().filter(|taint| taint.has(&TaintEffect::NoExecute)).filter_map(|taint| {
        let mut tolerations = pod.shape.tolerations.iter().flatten();
        let seconds = match tolerations.find(|it| it.tolerates(taint) != Some(false)) {
            // An operator that we do not know is no reason to evict.
            Some(toleration) => toleration.tolerates(taint).and(toleration.toleration_seconds)?,
            None => 0,
        };
        Some((taint, Duration::from_secs(seconds.try_into().unwrap_or(0))))
    })
}

#[test]
fn a_second_taint_does_not_count_the_time_before_it() {
    let (start, seconds) = (Moment::now(), Duration::from_secs);
    let first = Deadline { due: start + seconds(3600), patience: seconds(3600) };
    for (patience, after, due) in
        [(300, 1000, 1300), (300, 3500, 3600), (3600, 1000, 3600), (7200, 1000, 7200)]
    {
        assert_eq!(first.revised(seconds(patience), start + seconds(after)).due.since(start), seconds(due));
    }
}
