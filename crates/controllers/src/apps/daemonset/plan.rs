//! What to do about a DaemonSet, given the nodes and its pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::{Meta, Text};

use super::placement::Fit;
use super::view::{DaemonSet, GENERATION_LABEL, Status, Strategy};
use crate::apps::history::REVISION_LABEL;
use crate::workload::bulk::BURST;
use crate::workload::node::Node;
use crate::workload::pod::{self, Pod};

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Nodes.
    pub(super) create: Vec<Text>,
    pub(super) delete: Vec<Arc<Pod>>,
    /// Pods that have ended. They are deleted to be replaced, but a failed one only after its node's backoff.
    pub(super) ended: Vec<Arc<Pod>>,
    pub(super) status: Status,
    pub(super) wake: Option<Duration>,
}

/// One node, with the set's pods there: the scheduled first, then the oldest.
struct NodeState<'a> {
    node: &'a Text,
    fit: Fit,
    pods: Vec<&'a Arc<Pod>>,
}

struct Planner<'a> {
    set: &'a DaemonSet,
    hash: &'a str,
    now: Timestamp,
    plan: Plan,
}

/// `hash` is that of the latest revision. `undecodable` are more nodes.
pub(super) fn plan(
    set: &DaemonSet,
    hash: &str,
    (nodes, undecodable): (&[Arc<Node>], &[Meta]),
    pods: &[Arc<Pod>],
    now: Timestamp,
) -> Plan {
    let mut by_node = BTreeMap::<&str, Vec<_>>::new();
    // One that has ended and is being deleted holds nothing on its node any more.
    for pod in pods.iter().filter(|pod| !(pod.has_ended() && pod.meta.is_deleting())) {
        node_of(pod).into_iter().for_each(|node| by_node.entry(node).or_default().push(pod));
    }
    let fits = nodes.iter().map(|node| (&node.meta, set.spec.placement().fit(node)));
    let mut node_states: Vec<_> = fits
        .chain(undecodable.iter().map(|node| (node, Fit::Unknown)))
        .map(|(node, fit)| {
            let mut pods = by_node.remove(&*node.key.name).unwrap_or_default();
            pods.sort_by_key(|pod| (pod.node.is_empty(), pod.meta.created, &pod.meta.key.name));
            NodeState { node: &node.key.name, fit, pods }
        })
        .collect();
    node_states.sort_unstable_by_key(|node_state| node_state.node);

    let mut planner = Planner { set, hash, now, plan: Plan::default() };
    let status = planner.status(&node_states);
    // Those are left as they are, but a pod that is down there uses up the allowance too.
    let unknown = node_states.extract_if(.., |node_state| node_state.fit == Fit::Unknown);
    let down = unknown
        .filter(|node_state| node_state.pods.first().is_some_and(|pod| !planner.is_available(pod)))
        .count() as i64;
    let (unavailable, surge) = match &set.spec.update_strategy {
        Strategy::OnDelete | Strategy::Unknown => (0, 0),
        Strategy::RollingUpdate { rolling_update: pace } => {
            let desired = status.desired_number_scheduled;
            (
                pace.max_unavailable.rounded_up(desired).max(desired.min(1)),
                pace.max_surge.rounded_up(desired.max(1)),
            )
        }
    };
    node_states.iter().for_each(|node_state| planner.keep_one(node_state, surge > 0));
    // The pod garbage collector takes those that were bound to a node that has gone.
    planner.delete(by_node.into_values().flatten().filter(|pod| pod.node.is_empty()));
    // Until the pods are as they should be, nobody can say how many more may go.
    if planner.plan.create.is_empty() && planner.plan.delete.is_empty() {
        if surge > 0 {
            planner.surge(&node_states, surge, status.desired_number_scheduled);
        } else if unavailable > 0 {
            planner.replace(&node_states, unavailable - down);
        }
    }
    let mut plan =
        Plan { status, wake: pod::until_next_available(pods, planner.min_ready(), now), ..planner.plan };
    plan.create.truncate(BURST);
    plan.delete.truncate(BURST);
    plan
}

pub(super) fn node_of(pod: &Pod) -> Option<&str> {
    Some(&*pod.node).filter(|node| !node.is_empty()).or(pod.rare().pinned_to.as_deref())
}

impl Planner<'_> {
    fn min_ready(&self) -> SignedDuration {
        SignedDuration::from_secs(self.set.spec.min_ready_seconds)
    }

    fn is_available(&self, pod: &Pod) -> bool {
        pod.is_available(self.min_ready(), self.now)
    }

    fn is_updated(&self, pod: &Pod) -> bool {
        let (labels, generation) = (&pod.meta.labels, self.set.annotations.template_generation.as_deref());
        labels.get(REVISION_LABEL) == Some(self.hash)
            || (generation.is_some() && labels.get(GENERATION_LABEL) == generation)
    }

    /// A site's old and new pods, less those that are being deleted.
    fn old_and_new<'p>(&self, node_state: &NodeState<'p>) -> (Vec<&'p Arc<Pod>>, Vec<&'p Arc<Pod>>) {
        node_state.pods.iter().filter(|pod| !pod.meta.is_deleting()).partition(|pod| !self.is_updated(pod))
    }

    fn delete<'p>(&mut self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) {
        self.plan.delete.extend(pods.into_iter().filter(|pod| !pod.meta.is_deleting()).cloned());
    }

    /// Leaves a node with one pod, or none. While surging it may have an old one beside a new one that is starting.
    fn keep_one(&mut self, node_state: &NodeState<'_>, may_surge: bool) {
        if node_state.fit == Fit::Unwanted {
            return self.delete(node_state.pods.iter().copied());
        }
        self.plan
            .ended
            .extend(node_state.pods.iter().filter(|pod| pod.has_ended()).map(|pod| (*pod).clone()));
        let running: Vec<_> = node_state.pods.iter().copied().filter(|pod| pod.is_active()).collect();
        // A pod that is terminating may still hold the host's ports, unless the set says that two can run at once.
        let is_vacant = node_state.pods.iter().all(|pod| may_surge && pod.meta.is_deleting());
        if node_state.fit == Fit::Wanted && is_vacant {
            self.plan.create.push(node_state.node.clone());
        }
        if matches!(self.set.spec.update_strategy, Strategy::Unknown) {
            return;
        }
        if !may_surge {
            return self.delete(running.into_iter().skip(1));
        }
        let (old, new): (Vec<_>, Vec<_>) = running.into_iter().partition(|pod| !self.is_updated(pod));
        let is_relieved =
            old.first().zip(new.first()).is_some_and(|(old, new)| !old.is_ready || self.is_available(new));
        self.delete(old.into_iter().skip(usize::from(!is_relieved)).chain(new.into_iter().skip(1)));
    }

    /// Deletes old pods: all that serve nobody, and as many more as may be unavailable.
    fn replace(&mut self, node_states: &[NodeState<'_>], mut allowed: i64) {
        let mut candidates = Vec::new();
        for node_state in node_states
            .iter()
            .filter(|node_state| node_state.fit == Fit::Wanted || !node_state.pods.is_empty())
        {
            let (old, new) = self.old_and_new(node_state);
            match (&old[..], &new[..]) {
                ([], [new]) if self.is_available(new) => continue,
                ([old], []) if self.is_available(old) => {
                    candidates.push(*old);
                    continue;
                }
                ([old], []) if !old.has_ended() => self.delete([*old]),
                _ => {}
            }
            allowed -= 1;
        }
        self.delete(candidates.into_iter().take(allowed.try_into().unwrap_or(0)));
    }

    /// Starts new pods beside old ones: wherever the old one serves nobody, and as many more as may be starting.
    fn surge(&mut self, node_states: &[NodeState<'_>], mut allowed: i64, desired: i64) {
        let (mut candidates, mut stranded, mut available) = (Vec::new(), Vec::new(), 0);
        for node_state in node_states {
            let (old, new) = self.old_and_new(node_state);
            available += i64::from(old.iter().chain(&new).any(|pod| self.is_available(pod)));
            match (&old[..], &new[..]) {
                ([], [] | [_]) => {}
                ([old], []) if node_state.fit != Fit::Wanted && self.is_available(old) => stranded.push(*old),
                // It serves nobody, and no new one will come to relieve it.
                ([old], []) if node_state.fit != Fit::Wanted => {
                    self.delete((!old.has_ended()).then_some(*old))
                }
                ([old], []) if self.is_available(old) => candidates.push(node_state.node),
                ([_], []) => {
                    self.plan.create.push(node_state.node.clone());
                    allowed -= 1;
                }
                _ => allowed -= 1,
            }
        }
        self.plan.create.extend(candidates.into_iter().take(allowed.try_into().unwrap_or(0)).cloned());
        // An old pod on a node that takes no new one goes once the others are enough.
        self.delete(stranded.into_iter().take((available - desired).try_into().unwrap_or(0)));
    }

    fn status(&self, node_states: &[NodeState<'_>]) -> Status {
        let is_wanted = |node_state: &NodeState<'_>| {
            node_state.fit == Fit::Wanted || (node_state.fit == Fit::Unknown && !node_state.pods.is_empty())
        };
        let wanted = || node_states.iter().filter(|node_state| is_wanted(node_state));
        let count = |test: &dyn Fn(&Pod) -> bool| {
            wanted().filter(|node_state| node_state.pods.first().is_some_and(|pod| test(pod))).count() as i64
        };
        let (desired, available) = (wanted().count() as i64, count(&|pod| self.is_available(pod)));
        let misplaced =
            node_states.iter().filter(|node_state| !is_wanted(node_state) && !node_state.pods.is_empty());
        Status {
            observed_generation: self.set.meta.generation,
            desired_number_scheduled: desired,
            current_number_scheduled: count(&|_| true),
            updated_number_scheduled: count(&|pod| self.is_updated(pod)),
            number_misscheduled: misplaced.count() as i64,
            number_ready: count(&|pod| pod.is_ready),
            number_available: available,
            number_unavailable: desired - available,
            ..self.set.status.clone()
        }
    }
}
