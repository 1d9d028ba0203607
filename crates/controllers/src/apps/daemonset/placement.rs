//! Which nodes a DaemonSet's pod belongs on.

use regent_runtime::view::{Labels, Text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::workload::node::{Node, Taint, TaintEffect, Toleration};

/// What every daemon tolerates, so that it stays on a node that is in trouble.
static TOLERATED: [(&str, TaintEffect); 7] = [
    ("node.kubernetes.io/not-ready", TaintEffect::NoExecute),
    ("node.kubernetes.io/unreachable", TaintEffect::NoExecute),
    ("node.kubernetes.io/disk-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/memory-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/pid-pressure", TaintEffect::NoSchedule),
    ("node.kubernetes.io/unschedulable", TaintEffect::NoSchedule),
    // The last is only for a pod on the host's network.
    ("node.kubernetes.io/network-unavailable", TaintEffect::NoSchedule),
];

/// The parts of a pod's spec that decide.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Placement {
    node_name: Text,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    host_network: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    Wanted,
    /// A pod that is there may stay, but none is started.
    Tolerated,
    Unwanted,
    /// It hangs on an operator that we do not know, or the node cannot be decoded. The node is left as it is.
    Unknown,
}

/// What keeps a pod off a node.
pub(super) enum Obstacle<'a> {
    NodeName,
    Label(&'a str, &'a str),
    Affinity,
    Taint(&'a Taint),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Debug, Default, Deserialize)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Alternatives>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alternatives {
    node_selector_terms: Vec<Alternative>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alternative {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Debug, Deserialize)]
struct Requirement {
    key: Text,
    operator: Operator,
    #[serde(default)]
    values: Vec<Text>,
}

#[derive(Debug, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

impl Placement {
    pub(super) fn fit(&self, node: &Node) -> Fit {
        let [best, worst] = [true, false].map(|assumed| self.fit_assuming(node, assumed));
        if best == worst { best } else { Fit::Unknown }
    }

    /// `assumed` is the verdict of each operator that we do not know.
    fn fit_assuming(&self, node: &Node, assumed: bool) -> Fit {
        match self.obstacle(node, assumed) {
            None => Fit::Wanted,
            Some(Obstacle::Taint(taint)) if taint.has(&TaintEffect::NoSchedule) => Fit::Tolerated,
            Some(_) => Fit::Unwanted,
        }
    }

    /// The gravest.
    pub(super) fn obstacle<'a>(&'a self, node: &'a Node, assumed: bool) -> Option<Obstacle<'a>> {
        let (name, labels) = (&*node.meta.key.name, &node.meta.labels);
        let holds = |Alternative { match_expressions, match_fields }: &Alternative| {
            !(match_expressions.is_empty() && match_fields.is_empty())
                && match_expressions.iter().all(|it| it.holds(labels.get(&it.key)).unwrap_or(assumed))
                && match_fields.iter().all(|it| it.holds(Some(name)).unwrap_or(assumed))
        };
        let repels = |effect| node.taints.iter().find(|it| it.has(&effect) && !self.tolerates(it, assumed));
        if !self.node_name.is_empty() && *self.node_name != *name {
            Some(Obstacle::NodeName)
        } else if let Some((key, value)) =
            self.node_selector.iter().find(|(key, value)| labels.get(key) != Some(value))
        {
            Some(Obstacle::Label(key, value))
        } else if !self
            .affinity
            .node_affinity
            .required
            .iter()
            .all(|it| it.node_selector_terms.iter().any(holds))
        {
            Some(Obstacle::Affinity)
        } else {
            repels(TaintEffect::NoExecute).or_else(|| repels(TaintEffect::NoSchedule)).map(Obstacle::Taint)
        }
    }

    fn tolerates(&self, taint: &Taint, assumed: bool) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint).unwrap_or(assumed))
            || self.by_default().iter().any(|(key, effect)| **key == *taint.key && taint.has(effect))
    }

    fn by_default(&self) -> &'static [(&'static str, TaintEffect)] {
        &TOLERATED[..TOLERATED.len() - usize::from(!self.host_network)]
    }

    /// Gives a pod's spec the default tolerations, and an affinity that leaves the scheduler only `node`.
    pub(super) fn pin(&self, spec: &mut Value, node: &str) {
        let mut tolerations = spec["tolerations"].as_array().cloned().unwrap_or_default();
        for (key, effect) in self.by_default() {
            let default = json!({"key": key, "operator": "Exists", "effect": effect});
            // The user's own may have a time limit, which is dropped.
            let is_twin =
                |own: &&mut Value| ["key", "operator", "effect"].iter().all(|it| own[it] == default[it]);
            match tolerations.iter_mut().find(is_twin) {
                Some(twin) => *twin = default,
                None => tolerations.push(default),
            }
        }
        spec["tolerations"] = tolerations.into();
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!({
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}],
        });
    }
}

impl Requirement {
    fn holds(&self, value: Option<&str>) -> Option<bool> {
        let is_listed = self.values.iter().any(|listed| Some(&**listed) == value);
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        Some(match self.operator {
            Operator::In => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
            Operator::Unknown => return None,
        })
    }
}
