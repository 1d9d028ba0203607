//! Controllers of long-running pods.

use serde_json::{Value, json};

use crate::cases::Case;
use crate::cases::Step::{Create, Patch, Until};
use crate::differential::manifests::{With, spec, workload};

/// Where a pod lands is no part of the result.
pub(super) fn on_one_node(workload: Value) -> Value {
    workload.with(spec(json!({"template": spec(json!({"nodeName": "node-0"}))})))
}

fn new_image() -> Value {
    spec(json!({"template": spec(json!({"containers": [{"name": "app", "image": "v2"}]}))}))
}

pub(super) fn cases() -> Vec<Case> {
    let one_by_one = json!({"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    vec![
        Case {
            controller: "replicaset-controller",
            kinds: &[("v1", "Pod")],
            setup: vec![
                Create(on_one_node(workload("ReplicaSet", 1))),
                Until(|w| w.status("ReplicaSet/web", "availableReplicas") == 1),
            ],
            drift: vec![Patch("ReplicaSet/web", spec(json!({"replicas": 3})))],
            would: &[
                "create pods web-* x2",
                "update replicasets.apps/status web: status.observedGeneration: 1 -> 2",
            ],
            repaired: |w| w.status("ReplicaSet/web", "availableReplicas") == 3,
        },
        Case {
            controller: "replicationcontroller-controller",
            kinds: &[("v1", "Pod")],
            setup: vec![
                Create(on_one_node(workload("ReplicationController", 2))),
                Until(|w| w.status("ReplicationController/web", "availableReplicas") == 2),
            ],
            drift: vec![Patch("ReplicationController/web", spec(json!({"replicas": 1})))],
            would: &["delete pods web-#", "update replicationcontrollers/status web"],
            repaired: |w| w.status("ReplicationController/web", "replicas") == 1 && w.count("Pod") == 1,
        },
        Case {
            controller: "deployment-controller",
            kinds: &[("v1", "Pod"), ("apps/v1", "ReplicaSet")],
            setup: vec![
                Create(on_one_node(workload("Deployment", 1)).with(spec(one_by_one))),
                Until(|w| w.reason("Deployment/web", "Progressing") == "NewReplicaSetAvailable"),
            ],
            drift: vec![Patch("Deployment/web", new_image())],
            would: &["create replicasets.apps web-#", "update deployments.apps/status web"],
            repaired: |w| {
                w.status("Deployment/web", "observedGeneration") == 2
                    && w.reason("Deployment/web", "Progressing") == "NewReplicaSetAvailable"
                    && w.images() == ["v2"]
            },
        },
    ]
}
