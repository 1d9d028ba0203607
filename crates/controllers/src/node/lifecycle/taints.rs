//! The taints and labels that follow from a node's own state.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::condition::ConditionStatus;
use crate::workload::node::{Node, Taint, TaintEffect};

const PREFIX: &str = "node.kubernetes.io/";
const UNREADINESS: [&str; 2] = ["not-ready", "unreachable"];
/// The conditions that keep new pods away, each with its taint.
const TROUBLES: [(&str, ConditionStatus, &str); 6] = [
    ("Ready", ConditionStatus::False, UNREADINESS[0]),
    ("Ready", ConditionStatus::Unknown, UNREADINESS[1]),
    ("MemoryPressure", ConditionStatus::True, "memory-pressure"),
    ("DiskPressure", ConditionStatus::True, "disk-pressure"),
    ("PIDPressure", ConditionStatus::True, "pid-pressure"),
    ("NetworkUnavailable", ConditionStatus::True, "network-unavailable"),
];

/// What is to become of the taint that evicts from a node that is not ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::node) enum Eviction {
    /// It stays if it is there.
    AsItIs,
    Begin,
    CallOff,
}

fn name(taint: &Taint) -> Option<&str> {
    taint.key.strip_prefix(PREFIX)
}

pub(in crate::node) fn is_evicting(taint: &Taint) -> bool {
    taint.effect == Some(TaintEffect::NoExecute)
        && name(taint).is_some_and(|name| UNREADINESS.contains(&name))
}

pub(super) fn is_being_evicted(node: &Node) -> bool {
    node.taints.iter().any(is_evicting)
}

/// The node's taints as they should be, if that differs. Those that are not ours stay, in their order.
pub(in crate::node) fn corrected(node: &Node, eviction: Eviction, now: Timestamp) -> Option<Vec<Taint>> {
    let unreadiness = match node.condition("Ready") {
        Some(ConditionStatus::False) => Some(UNREADINESS[0]),
        Some(ConditionStatus::Unknown) => Some(UNREADINESS[1]),
        Some(ConditionStatus::True | ConditionStatus::Other(_)) | None => None,
    };
    let troubles = TROUBLES.into_iter().filter(|(kind, status, _)| node.lists(kind, status)).map(|it| it.2);
    let repelling = troubles.chain(node.is_unschedulable.then_some("unschedulable"));
    let evicts = eviction == Eviction::Begin || (eviction == Eviction::AsItIs && is_being_evicted(node));
    let evicting = unreadiness.filter(|_| evicts).map(|name| (name, TaintEffect::NoExecute));
    let mut missing = Vec::from_iter(repelling.map(|name| (name, TaintEffect::NoSchedule)).chain(evicting));

    let is_ours = |taint: &Taint| {
        let known = TROUBLES.map(|it| it.2).into_iter().chain(["unschedulable"]);
        (is_evicting(taint) && (node.condition("Ready").is_some() || eviction == Eviction::CallOff))
            || (taint.effect == Some(TaintEffect::NoSchedule) && known.map(Some).any(|it| it == name(taint)))
    };
    let mut taints = node.taints.to_vec();
    taints.retain(|taint| {
        let wanted =
            missing.extract_if(.., |(wanted, effect)| name(taint) == Some(*wanted) && taint.has(effect));
        wanted.count() > 0 || !is_ours(taint)
    });
    let new = |(name, effect)| Taint {
        key: format!("{PREFIX}{name}").into(),
        effect: Some(effect),
        time_added: Some(Time(now)),
        ..Taint::default()
    };
    taints.extend(missing.into_iter().map(new));
    (taints != *node.taints).then_some(taints)
}

/// The labels from before 1.18 that are missing or wrong.
pub(super) fn legacy_labels(node: &Node) -> Vec<(String, &str)> {
    let labels = &node.meta.labels;
    let wanted = ["os", "arch"].into_iter().filter_map(|it| {
        Some((format!("beta.kubernetes.io/{it}"), labels.get(&format!("kubernetes.io/{it}"))?))
    });
    wanted.filter(|(key, value)| labels.get(key) != Some(value)).collect()
}
