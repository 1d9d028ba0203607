//! When a pod has to leave its tainted devices, and what a rule says of that.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use regent_runtime::view::Meta;

use super::view::{Allocated, Effect, Rule, Slice, Taint};
use crate::condition::{Condition, ConditionStatus};
use crate::features::Features;

pub(super) const CONDITION: &str = "EvictionInProgress";

/// What taints a device.
#[derive(Clone)]
pub(super) enum Origin {
    Slice(Arc<Slice>),
    Rule(Arc<Rule>),
}

/// The slices of a pool's latest generation. The others are leftovers.
pub(super) fn current(mut slices: Vec<Arc<Slice>>) -> Vec<Arc<Slice>> {
    let latest = slices.iter().map(|slice| slice.spec.pool.generation).max();
    slices.retain(|slice| Some(slice.spec.pool.generation) == latest);
    slices
}

/// Each taint that the device's user does not bear for ever, with when its time is up. `pool` is [`current`].
pub(super) fn deadlines(
    device: &Allocated,
    pool: &[Arc<Slice>],
    rules: &[Arc<Rule>],
    features: Features,
) -> Vec<(Timestamp, Origin)> {
    let evicting = |taint: &Taint| due(device, taint).filter(|_| taint.effect == Effect::NoExecute);
    let (mut found, mut is_published) = (Vec::new(), false);
    for slice in pool {
        for published in slice.spec.devices.iter().filter(|it| it.name == device.device) {
            is_published = true;
            found.extend(
                published.taints.iter().filter_map(evicting).map(|due| (due, Origin::Slice(slice.clone()))),
            );
        }
    }
    for rule in rules.iter().filter(|rule| (is_published || features.is_since(35)) && selects(rule, device)) {
        found.extend(evicting(&rule.spec.taint).map(|due| (due, Origin::Rule(rule.clone()))));
    }
    found
}

pub(super) fn selects(rule: &Rule, device: &Allocated) -> bool {
    rule.spec.selects(&device.driver, &device.pool, &device.device)
}

/// As if the taint's effect were `NoExecute`. `None` is never.
pub(super) fn due(device: &Allocated, taint: &Taint) -> Option<Timestamp> {
    let limits = device.tolerations.iter().filter(|it| it.covers(taint)).map(|it| it.toleration_seconds);
    let seconds = limits.collect::<Option<Vec<_>>>()?.into_iter().min().unwrap_or(0);
    taint.time_added.as_ref()?.0.checked_add(SignedDuration::from_secs(seconds.max(0))).ok()
}

/// What one rule reaches.
#[derive(Default)]
pub(super) struct Reach {
    pub(super) published: usize,
    pub(super) allocated: usize,
    /// Those that it evicts, or would.
    pub(super) pods: Vec<Meta>,
    pub(super) evicted: usize,
}

/// `None` if the rule has that already.
pub(super) fn condition(rule: &Rule, reach: &Reach, now: Timestamp) -> Option<Condition> {
    let stored = rule
        .status
        .conditions
        .get(CONDITION)
        .filter(|it| it.observed_generation == Some(rule.meta.generation));
    let counted = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
    let places = reach.pods.iter().map(|pod| &pod.key.namespace).collect::<HashSet<_>>().len();
    let places = counted(places, "namespace", "different namespaces");
    let (status, reason, message) = match (rule.spec.taint.effect, reach.pods.len()) {
        (Effect::NoExecute, 0) if reach.evicted > 0 => (ConditionStatus::False, "Completed", String::new()),
        // An earlier leader counted those pods.
        (Effect::NoExecute, 0) => match stored.map(|it| &*it.reason) {
            Some("Completed") => return None,
            Some("PodsPendingEviction") => (ConditionStatus::False, "Completed", String::new()),
            _ => (ConditionStatus::False, "NotStarted", String::new()),
        },
        (Effect::NoExecute, pods) => {
            let pods = counted(pods, "pod needs", "pods need");
            (ConditionStatus::True, "PodsPendingEviction", format!("{pods} to be evicted in {places}."))
        }
        (Effect::None, _) if stored.is_some() => return None,
        (Effect::None, pods) => {
            let message = format!(
                "{} selected. {} selected. With the effect NoExecute, {} would be evicted in {places}. \
                 These numbers are counted once for each change of the rule.",
                counted(reach.published, "published device", "published devices"),
                counted(reach.allocated, "allocated device", "allocated devices"),
                counted(pods, "pod", "pods"),
            );
            (ConditionStatus::False, "NoEffect", message)
        }
        (Effect::Other, _) => {
            (ConditionStatus::False, "OtherEffect", "Only the effect NoExecute evicts.".into())
        }
    };
    let message = match reach.evicted {
        0 => message,
        pods => format!("{message} {} evicted since this leader began.", counted(pods, "pod", "pods"))
            .trim()
            .into(),
    };
    let mut new = Condition::new(CONDITION, status, reason, message, now);
    new.observed_generation = Some(rule.meta.generation);
    stored.is_none_or(|old| (&old.reason, &old.message) != (&new.reason, &new.message)).then_some(new)
}
