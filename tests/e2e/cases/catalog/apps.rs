//! Controllers of long-running pods.

use serde_json::{Value, json};

use crate::cases::Case;
use crate::cases::Step::{Create, Patch, Until};
use crate::differential::manifests::{
    With, daemon, guest_node, image, pod_spec, spec, stateful, with_claim, workload,
};

/// Where a pod lands is no part of the result.
pub(super) fn on_one_node(workload: Value) -> Value {
    workload.with(pod_spec(json!({"nodeName": "node-0"})))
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
            drift: vec![Patch("Deployment/web", image("v2"))],
            would: &["create replicasets.apps web-#", "update deployments.apps/status web"],
            repaired: |w| {
                w.status("Deployment/web", "observedGeneration") == 2
                    && w.reason("Deployment/web", "Progressing") == "NewReplicaSetAvailable"
                    && w.images() == ["v2"]
            },
        },
        Case {
            controller: "statefulset-controller",
            kinds: &[("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("apps/v1", "ControllerRevision")],
            setup: vec![
                Create(on_one_node(with_claim(stateful(1)))),
                Until(|w| w.status("StatefulSet/web", "availableReplicas") == 1),
            ],
            drift: vec![Patch("StatefulSet/web", image("v2").with(spec(json!({"replicas": 2}))))],
            would: &[
                "create controllerrevisions.apps web-#",
                "create persistentvolumeclaims data-web-1",
                "create pods web-1",
                "update statefulsets.apps/status web",
            ],
            repaired: |w| w.images() == ["v2", "v2"] && w.status("StatefulSet/web", "currentReplicas") == 2,
        },
        Case {
            controller: "daemonset-controller",
            kinds: &[("v1", "Pod"), ("apps/v1", "ControllerRevision")],
            setup: vec![
                Create(guest_node("a")),
                Patch("Node/guest-{ns}-a", spec(json!({"taints": null}))),
                Create(guest_node("b")),
                Patch("Node/guest-{ns}-b", spec(json!({"taints": null}))),
                Create(daemon()),
                Until(|w| w.status("DaemonSet/web", "numberAvailable") == 2),
            ],
            drift: vec![Patch("DaemonSet/web", image("v2"))],
            would: &[
                "create controllerrevisions.apps web-#",
                "delete pods web-#",
                "update daemonsets.apps/status web",
            ],
            repaired: |w| w.images() == ["v2", "v2"] && w.status("DaemonSet/web", "numberAvailable") == 2,
        },
    ]
}
