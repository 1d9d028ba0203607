//! What to do about a StatefulSet, given its pods.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::view::{Management, StatefulSet, Status, StrategyType};
use crate::apps::history::{History, REVISION_LABEL};
use crate::features::{Features, Gate};
use crate::workload::bulk::BURST;
use crate::workload::pod::{self, Phase, Pod};

/// How long a pod from before the rollout may be down, before it is said to block the rollout.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// The names of the two revisions that a rollout goes between.
pub(super) struct Rollout<'a> {
    pub(super) current: &'a str,
    pub(super) update: &'a str,
    /// Other names for the template of `update`.
    pub(super) aliases: Vec<&'a str>,
}

impl<'a> Rollout<'a> {
    pub(super) fn new(set: &StatefulSet, history: &'a History, update: &'a str) -> Self {
        let current = history.others.iter().find(|it| *it.meta.key.name == set.status.current_revision);
        Self {
            current: current.map_or(update, |current| &current.meta.key.name),
            update,
            aliases: history.matching.iter().map(|revision| &*revision.meta.key.name).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum From {
    Current,
    Update,
}

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Pods whose labels and claims are to be put right, before any is deleted.
    pub(super) tend: Vec<(i64, Arc<Pod>)>,
    pub(super) create: Vec<(i64, From)>,
    pub(super) delete: Vec<Arc<Pod>>,
    /// An outdated pod that an ordered set waits for in vain, since only a healthy one is replaced.
    pub(super) blocker: Option<Arc<Pod>>,
    pub(super) status: Status,
    pub(super) wake: Option<Duration>,
}

struct Planner<'a> {
    set: &'a StatefulSet,
    pods: BTreeMap<i64, &'a Arc<Pod>>,
    rollout: &'a Rollout<'a>,
    now: Timestamp,
    plan: Plan,
}

/// `is_claim_stale` says that a claim of this ordinal is about to be collected with an earlier pod.
pub(super) fn plan(
    set: &StatefulSet,
    pods: &[Arc<Pod>],
    rollout: &Rollout<'_>,
    is_claim_stale: impl Fn(i64) -> bool,
    features: Features,
    now: Timestamp,
) -> Plan {
    let wake = pod::until_next_available(pods, SignedDuration::from_secs(set.spec.min_ready_seconds), now);
    let pods = pods.iter().filter_map(|pod| Some((set.ordinal_of(&pod.meta.key.name)?, pod))).collect();
    let mut planner = Planner { set, pods, rollout, now, plan: Plan::default() };
    let may_roll = !set.meta.is_deleting() && planner.fill(is_claim_stale) && planner.trim();
    match set.spec.update_strategy.r#type {
        StrategyType::RollingUpdate if may_roll && features.has(Gate::MaxUnavailable) => {
            planner.roll_several()
        }
        StrategyType::RollingUpdate if may_roll => planner.roll_one(),
        _ => {}
    }
    let wake = wake.into_iter().chain(planner.plan.wake).min();
    Plan { status: planner.status(), wake, ..planner.plan }
}

impl Planner<'_> {
    fn is_ordered(&self) -> bool {
        self.set.spec.pod_management_policy == Management::OrderedReady
    }

    fn is_available(&self, pod: &Pod) -> bool {
        is_ready(pod)
            && pod.is_available(SignedDuration::from_secs(self.set.spec.min_ready_seconds), self.now)
    }

    fn is_healthy(&self, pod: &Pod) -> bool {
        self.is_available(pod) && !pod.meta.is_deleting()
    }

    fn is_updated(&self, pod: &Pod) -> bool {
        revision(pod) == self.rollout.update || self.rollout.aliases.contains(&revision(pod))
    }

    /// Gives each ordinal a pod, lowest first. Returns whether the next stage may go ahead, like [`Self::trim`].
    fn fill(&mut self, is_claim_stale: impl Fn(i64) -> bool) -> bool {
        for (seen, ordinal) in self.set.ordinals().enumerate() {
            // The set may ask for billions.
            if seen >= self.pods.len() + BURST {
                return false;
            }
            let is_done = match self.pods.get(&ordinal).copied() {
                None => {
                    self.plan
                        .create
                        .extend((!is_claim_stale(ordinal)).then(|| (ordinal, self.source(ordinal))));
                    false
                }
                Some(pod) if pod.has_ended() => {
                    self.delete(pod);
                    false
                }
                Some(pod) => {
                    let is_healthy = self.is_healthy(pod);
                    if is_healthy || !self.is_ordered() || pod.phase == Phase::Pending {
                        self.plan.tend.push((ordinal, pod.clone()));
                    }
                    if !is_healthy && self.is_ordered() {
                        self.note_blocker(ordinal, pod);
                    }
                    is_healthy
                }
            };
            if !is_done && self.is_ordered() {
                return false;
            }
        }
        true
    }

    fn note_blocker(&mut self, ordinal: i64, pod: &Arc<Pod>) {
        let is_due = self.set.spec.update_strategy.r#type == StrategyType::RollingUpdate
            && self.source(ordinal) == From::Update;
        if !is_due || self.is_updated(pod) || is_ready(pod) || pod.meta.is_deleting() {
            return;
        }
        // One of an abandoned revision is broken. One of the current revision may only be restarting.
        let patience = if revision(pod) == self.rollout.current { PATIENCE } else { SignedDuration::ZERO };
        let down =
            self.now.duration_since(pod.ready_changed.unwrap_or(pod.meta.created)).max(SignedDuration::ZERO);
        if down >= patience {
            self.plan.blocker = Some(pod.clone());
        } else {
            self.plan.wake = Some((patience - down).unsigned_abs());
        }
    }

    fn source(&self, ordinal: i64) -> From {
        let strategy = &self.set.spec.update_strategy;
        let held_back = match (strategy.r#type, &strategy.rolling_update) {
            (StrategyType::Unknown, _) => return From::Current,
            (_, Some(rolling)) => rolling.partition,
            (StrategyType::RollingUpdate, None) => self.set.status.current_replicas,
            (StrategyType::OnDelete, None) => 0,
        };
        if ordinal - self.set.ordinals().start < held_back { From::Current } else { From::Update }
    }

    /// Removes the pods beyond the ordinals, highest first.
    fn trim(&mut self) -> bool {
        let surplus = self.pods.iter().filter(|(ordinal, _)| !self.set.ordinals().contains(ordinal));
        let surplus: Vec<_> = surplus.map(|(ordinal, pod)| (*ordinal, *pod)).collect();
        self.plan.tend.extend(surplus.iter().map(|(ordinal, pod)| (*ordinal, (*pod).clone())));
        if !self.is_ordered() {
            surplus
                .iter()
                .rev()
                .filter(|(_, pod)| !pod.meta.is_deleting())
                .take(BURST)
                .for_each(|it| self.delete(it.1));
            return true;
        }
        let Some(((_, highest), lower)) = surplus.split_last() else { return true };
        // With two pods down, taking one for good could cost a quorum that the other needs to come back.
        if self.is_healthy(highest) || lower.iter().all(|(_, pod)| self.is_healthy(pod)) {
            self.delete(highest);
        }
        false
    }

    /// The ordinals that a rollout covers, in its order.
    fn to_roll(&self) -> impl Iterator<Item = i64> + use<> {
        let (ordinals, rolling) =
            (self.set.ordinals(), self.set.spec.update_strategy.rolling_update.as_ref());
        (ordinals.start + rolling.map_or(0, |it| it.partition)..ordinals.end).rev()
    }

    /// Replaces outdated pods while fewer than `maxUnavailable` are down. One that is down already costs nothing.
    fn roll_several(&mut self) {
        let is_down = |ordinal: &i64| !self.pods.get(ordinal).is_some_and(|pod| self.is_healthy(pod));
        let mut spare = self.set.max_unavailable() - self.set.ordinals().filter(is_down).count() as i64;
        let pods = self.to_roll().filter_map(|ordinal| self.pods.get(&ordinal).copied());
        let outdated = pods.filter(|pod| !self.is_updated(pod) && !pod.meta.is_deleting());
        // Without `rollingUpdate`, a low ordinal comes back at the old revision, and would be deleted again.
        let (set, first_renewed) =
            (self.set, self.set.ordinals().find(|it| self.source(*it) == From::Update));
        let is_renewed =
            |pod: &Pod| first_renewed.is_some() && set.ordinal_of(&pod.meta.key.name) >= first_renewed;
        for pod in Vec::from_iter(outdated) {
            let cost = i64::from(self.is_healthy(pod));
            if (cost == 0 && is_renewed(pod) || cost == 1 && spare > 0) && self.plan.delete.len() < BURST {
                spare -= cost;
                self.delete(pod);
            }
        }
    }

    /// Replaces the highest outdated pod, once all above it are healthy.
    fn roll_one(&mut self) {
        for ordinal in self.to_roll() {
            match self.pods.get(&ordinal).copied() {
                Some(pod) if !self.is_updated(pod) => return self.delete(pod),
                Some(pod) if self.is_healthy(pod) => {}
                _ => return,
            }
        }
    }

    fn delete(&mut self, pod: &Arc<Pod>) {
        if !pod.meta.is_deleting() && !self.plan.delete.iter().any(|other| Arc::ptr_eq(other, pod)) {
            self.plan.delete.push(pod.clone());
        }
    }

    fn status(&self) -> Status {
        let Self { set, rollout, .. } = self;
        let count = |test: &dyn Fn(&Pod) -> bool| self.pods.values().filter(|pod| test(pod)).count() as i64;
        let updated = count(&|pod| !pod.meta.is_deleting() && self.is_updated(pod));
        let (ready, available) = (count(&is_ready), count(&|pod| self.is_available(pod)));
        // A surplus pod must not stand in for a wanted one.
        let finished =
            self.pods.range(set.ordinals()).filter(|(_, pod)| self.is_updated(pod) && self.is_healthy(pod));
        let is_over = rollout.current == rollout.update
            || [finished.count(), self.pods.len()].iter().all(|count| *count as i64 == set.spec.replicas);
        Status {
            observed_generation: set.meta.generation,
            replicas: self.pods.len() as i64,
            ready_replicas: ready,
            available_replicas: available,
            current_replicas: match is_over {
                true => updated,
                false => count(&|pod| !pod.meta.is_deleting() && revision(pod) == rollout.current),
            },
            updated_replicas: updated,
            current_revision: if is_over { rollout.update } else { rollout.current }.into(),
            update_revision: rollout.update.into(),
            collision_count: set.status.collision_count.or(Some(0)),
            unknown: set.status.unknown.clone(),
        }
    }
}

fn is_ready(pod: &Pod) -> bool {
    pod.phase == Phase::Running && pod.is_ready
}

pub(super) fn revision(pod: &Pod) -> &str {
    pod.meta.labels.get(REVISION_LABEL).unwrap_or_default()
}
