//! Judges all nodes together: which have fallen silent, and from which pods may now be evicted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use regent_base::lifecycle::Moment;
use regent_runtime::view::{Text, Version};

use super::flags::Tuning;
use super::taints::{self, Eviction};
use crate::condition::ConditionStatus;
use crate::workload::node::Node;

/// Times are our own, taken when we saw a change, so no node's clock matters. A new leader starts afresh.
#[derive(Default)]
pub(in crate::node) struct Monitor {
    /// By UID: the last signs of life, and when they changed.
    heard: HashMap<Text, (Pulse, Moment)>,
    /// By zone: how many more nodes may be tainted, and as of when.
    credit: HashMap<String, (f64, Moment)>,
    /// While nobody answers, the fault is more likely ours than every node's.
    was_outage: bool,
}

/// The version of a node's Lease, and the time in its status.
pub(in crate::node) type Pulse = (Option<Version>, Option<jiff::Timestamp>);

#[derive(Debug, Default)]
pub(in crate::node) struct Findings {
    pub(in crate::node) silent: Vec<(Arc<Node>, Pulse)>,
    pub(in crate::node) evictions: Vec<(Arc<Node>, Eviction)>,
}

#[derive(Default)]
pub(super) struct Zone {
    pub(super) size: usize,
    pub(super) unready: usize,
}

pub(super) fn zone_of(node: &Node) -> String {
    let label = |name| {
        let labels = &node.meta.labels;
        labels
            .get(&format!("failure-domain.beta.kubernetes.io/{name}"))
            .or(labels.get(&format!("topology.kubernetes.io/{name}")))
    };
    match ["region", "zone"].map(|name| label(name).unwrap_or_default()) {
        ["", ""] => String::new(),
        [region, zone] => format!("{region}:\0:{zone}"),
    }
}

fn counts(node: &Node) -> bool {
    node.meta.labels.get("node.kubernetes.io/exclude-disruption").is_none()
}

pub(super) fn zones(nodes: &[Arc<Node>]) -> BTreeMap<String, Zone> {
    let mut zones = BTreeMap::<_, Zone>::new();
    for node in nodes.iter().filter(|node| counts(node)) {
        let zone = zones.entry(zone_of(node)).or_default();
        (zone.size, zone.unready) = (zone.size + 1, zone.unready + usize::from(!node.is_ready()));
    }
    zones
}

impl Zone {
    /// A zone that is wholly down is cleared at the full rate, since its work must move to the others.
    fn rate(&self, tuning: &Tuning) -> f64 {
        let is_partly_down = self.unready > 2
            && self.unready < self.size
            && self.unready as f64 / self.size as f64 >= tuning.unhealthy_share;
        match is_partly_down {
            false => tuning.eviction_rate,
            true if self.size > tuning.large_zone => tuning.secondary_eviction_rate,
            true => 0.,
        }
    }
}

impl Monitor {
    pub(in crate::node) fn review(
        &mut self,
        nodes: &[Arc<Node>],
        lease: impl Fn(&Node) -> Option<Version>,
        tuning: &Tuning,
        now: Moment,
    ) -> Findings {
        let heard = |node: &Arc<Node>| {
            let pulse = (lease(node), node.heartbeat);
            let known = self.heard.get(&node.meta.uid).filter(|(known, _)| *known == pulse);
            (node.meta.uid.clone(), known.cloned().unwrap_or((pulse, now)))
        };
        self.heard = nodes.iter().map(heard).collect();
        let zones = zones(nodes);
        let is_outage = !zones.is_empty() && zones.values().all(|zone| zone.unready == zone.size);
        // The first node to come back must not find the others condemned before they could report.
        if std::mem::replace(&mut self.was_outage, is_outage) && !is_outage {
            self.heard.values_mut().for_each(|(_, time)| *time = now);
        }
        let silence = |node: &Node| {
            self.heard.get(&node.meta.uid).map(|(_, time)| now.since(*time)).unwrap_or_default()
        };
        let mut findings = Findings::default();
        for node in nodes.iter().filter(|node| node.condition("Ready") != Some(ConditionStatus::Unknown)) {
            let grace = if node.condition("Ready").is_some() { tuning.grace } else { tuning.startup_grace };
            let pulse = self.heard.get(&node.meta.uid).filter(|_| silence(node) > grace);
            findings.silent.extend(pulse.map(|(pulse, _)| (node.clone(), pulse.clone())));
        }
        let (tainted, mut spared): (Vec<_>, Vec<_>) =
            nodes.iter().cloned().partition(|node| taints::is_being_evicted(node));
        if is_outage {
            findings.evictions.extend(tainted.into_iter().map(|node| (node, Eviction::CallOff)));
            return findings;
        }
        // Nodes that fell silent together run out of grace a few seconds apart. Until the last has, it looks ready.
        if !zones.is_empty()
            && !nodes.iter().any(|node| counts(node) && node.is_ready() && silence(node) <= tuning.grace / 2)
        {
            return findings;
        }
        spared.retain(|node| {
            matches!(node.condition("Ready"), Some(ConditionStatus::False | ConditionStatus::Unknown))
        });
        spared.sort_unstable_by_key(|node| (node.ready_changed, node.meta.key.clone()));
        self.credit
            .retain(|zone, _| zones.contains_key(zone) || spared.iter().any(|node| zone_of(node) == *zone));
        for node in spared {
            let zone = zone_of(&node);
            let rate = zones.get(&zone).map_or(tuning.eviction_rate, |zone| zone.rate(tuning));
            let most = (rate * tuning.period.as_secs_f64()).max(1.);
            let (credit, as_of) = self.credit.entry(zone).or_insert((most, now));
            (*credit, *as_of) = ((*credit + rate * now.since(*as_of).as_secs_f64()).min(most), now);
            if rate > 0. && *credit >= 1. {
                *credit -= 1.;
                findings.evictions.push((node, Eviction::Begin));
            }
        }
        findings
    }
}
