//! Controllers that watch over how many pods there are.

use regent::sandbox::PodBehavior::Ignored;
use serde_json::json;

use super::apps::on_one_node;
use crate::cases::Case;
use crate::cases::Step::{Create, Patch, Status, Until};
use crate::differential::World;
use crate::differential::manifests::{
    With, autoscaler, behaving, budget, external, pod, spec, targeted, workload,
};

const AUTOSCALER: &str = "HorizontalPodAutoscaler/web";
const BUDGET: &str = "PodDisruptionBudget/web";

fn is_scaled_to(w: &World, replicas: u64) -> bool {
    w.status("ReplicaSet/web", "availableReplicas") == replicas
        && w.status(AUTOSCALER, "currentReplicas") == replicas
        && w.get(AUTOSCALER)["status"]["currentMetrics"][0]["external"]["current"]["averageValue"] == "1"
}

pub(super) fn cases() -> Vec<Case> {
    let asking = |replicas| json!({"metrics": [external(&[replicas], json!({"type": "AverageValue", "averageValue": "1"}))]});
    vec![
        Case {
            controller: "horizontal-pod-autoscaler-controller",
            kinds: &[("v1", "Pod")],
            setup: vec![
                Create(on_one_node(workload("ReplicaSet", 1))),
                Create(autoscaler("ReplicaSet", "web", asking("2"))),
                Until(|w| is_scaled_to(w, 2)),
            ],
            drift: vec![Patch(AUTOSCALER, spec(asking("3")))],
            would: &[
                "update replicasets.apps/scale web: spec.replicas: 2 -> 3",
                "update horizontalpodautoscalers.autoscaling/status web",
            ],
            repaired: |w| is_scaled_to(w, 3),
        },
        Case {
            controller: "disruption-controller",
            kinds: &[("v1", "Pod")],
            setup: vec![
                Create(on_one_node(workload("ReplicaSet", 2))),
                Create(
                    pod("spared").with(behaving(Some(Ignored))).with(json!({"metadata": {"labels": null}})),
                ),
                Create(budget(json!({"minAvailable": 1}))),
                Until(|w| {
                    w.status(BUDGET, "disruptionsAllowed") == 1
                        && w.status("ReplicaSet/web", "availableReplicas") == 2
                }),
            ],
            drift: vec![
                Patch(BUDGET, spec(json!({"minAvailable": 2}))),
                Status("Pod/spared", targeted("2020-01-01T00:00:00Z".parse().unwrap())),
            ],
            would: &[
                "update poddisruptionbudgets.policy/status web: status.desiredHealthy: 1 -> 2",
                "patch pods/status spared",
            ],
            repaired: |w| w.is_observed(BUDGET) && w.reason("Pod/spared", "DisruptionTarget").is_empty(),
        },
    ]
}
