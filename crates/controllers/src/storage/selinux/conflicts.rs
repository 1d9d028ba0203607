//! Which pods could not share a node, because they would mount one volume in different ways.

use std::collections::{HashMap, HashSet};

use regent_runtime::Key;

use super::view::{Label, Policy};
use crate::storage::disk::Disk;

/// Of the ways in which a disk is used, and of the pods that use it in one way. Every pair would take memory by the square.
const MOST_RIVALS: usize = 10;

/// How a kubelet would mount a volume for one pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Usage {
    label: Label,
    policy: Policy,
}

impl Usage {
    pub(super) fn new(label: Option<&Label>, policy: Policy, can_mount_with_label: bool) -> Self {
        match label
            .filter(|it| **it != Label::default() && policy == Policy::MountOption && can_mount_with_label)
        {
            Some(label) => Self { label: label.clone(), policy },
            None => Self { label: Label::default(), policy: Policy::Recursive },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Property {
    Label,
    Policy,
}

impl Property {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Label => "SELinuxLabel",
            Self::Policy => "SELinuxChangePolicy",
        }
    }
}

/// As the first pod sees it. Each pod comes with its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Conflict(pub(super) Property, pub(super) [(Key, String); 2]);

/// Pods that use a disk alike are grouped, so that a thousand of them cost no comparisons.
pub(super) fn among(uses: impl IntoIterator<Item = (Disk, Usage, Key)>) -> HashSet<Conflict> {
    let mut disks = HashMap::<Disk, HashMap<Usage, Vec<Key>>>::new();
    for (disk, usage, pod) in uses {
        disks.entry(disk).or_default().entry(usage).or_default().push(pod);
    }
    disks.values_mut().flat_map(HashMap::values_mut).for_each(|pods| pods.sort_unstable());
    let mut conflicts = HashSet::new();
    for ways in disks.values() {
        let mut ways = Vec::from_iter(ways);
        ways.sort_unstable_by_key(|(_, pods)| pods.first());
        for (&(one, pods), &(other, rivals)) in
            ways.iter().flat_map(|one| ways.iter().take(MOST_RIVALS).map(move |other| (one, other)))
        {
            let labels =
                one.label.conflicts_with(&other.label).then(|| [one, other].map(|it| it.label.to_string()));
            let policies =
                (one.policy != other.policy).then(|| [one, other].map(|it| format!("{:?}", it.policy)));
            for (property, values) in [(Property::Label, labels), (Property::Policy, policies)] {
                let Some([ours, theirs]) = values else { continue };
                let pairs = pods
                    .iter()
                    .flat_map(|pod| rivals.iter().take(MOST_RIVALS).map(move |rival| (pod, rival)));
                conflicts.extend(pairs.filter(|(pod, rival)| pod != rival).map(|(pod, rival)| {
                    Conflict(property, [(pod.clone(), ours.clone()), (rival.clone(), theirs.clone())])
                }));
            }
        }
    }
    conflicts
}

#[test]
fn two_pods_conflict_in_what_a_kubelet_would_mount_differently() {
    use serde_json::json;
    let properties = |labels: [serde_json::Value; 2], second_policy, is_supported| {
        let disk = Disk::Lun(crate::storage::disk::Transport::Iscsi, "a".into());
        let uses = labels.into_iter().zip([("a", Policy::MountOption), ("b", second_policy)]).map(
            |(label, (name, policy))| {
                let label: Option<Label> = serde_json::from_value(label).unwrap();
                (disk.clone(), Usage::new(label.as_ref(), policy, is_supported), Key::new("shop", name))
            },
        );
        let mut names = Vec::from_iter(among(uses).iter().map(|it| format!("{} {:?}", it.1[0].0.name, it.0)));
        names.sort();
        names.join(", ")
    };
    let (low, high, typed) =
        (json!({"level": "s0:c1"}), json!({"level": "s0:c2"}), json!({"level": "s0:c1", "type": "a_t"}));
    let both = "a Label, a Policy, b Label, b Policy";
    assert_eq!(properties([low.clone(), high.clone()], Policy::MountOption, true), "a Label, b Label");
    assert_eq!(properties([low.clone(), high], Policy::MountOption, false), "");
    assert_eq!(properties([low.clone(), typed], Policy::MountOption, true), "");
    assert_eq!(properties([low.clone(), low.clone()], Policy::Recursive, true), both);
    assert_eq!(properties([low, json!(null)], Policy::MountOption, true), both);
}
