use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod};
use regent::sandbox::PodBehavior;
use serde_json::json;

use super::desk::{Desk, mounting};
use crate::controllers::objects::workload;

pub async fn a_namespace_names_what_remains_in_it(desk: Desk<'_>) {
    let namespace = format!("ns/{}", desk.namespace);
    desk.put::<ConfigMap>("held", json!({"metadata": {"finalizers": ["example.com/backup"]}})).await;
    desk.is_healthy(&namespace).await;
    desk.is_healthy("cm/held").await;
    desk.delete_namespace().await;
    let words = [
        "has 1 object left",
        "configmap/held is being deleted",
        "example.com/backup",
        "if you remove the finalizer instead, its clean-up",
    ];
    desk.blames(&namespace, "Finalizer", &words).await;
}

pub async fn a_foreground_deletion_names_the_dependent_and_its_finalizer(desk: Desk<'_>) {
    let mut web = workload("web", 2);
    web["spec"]["template"]["metadata"]["finalizers"] = json!(["example.com/drain"]);
    desk.put::<Deployment>("web", web).await;
    desk.is_healthy("deploy/web").await;
    desk.kubectl.run("delete deployment web --cascade=foreground --wait=false").await;
    let words = [
        "foregroundDeletion, with 1 dependent left",
        "└ replicaset/web-",
        "  └ pod/web-",
        "example.com/drain, which kube-controller-manager set",
        "1 more like it",
    ];
    desk.blames("deploy/web", "Finalizer", &words).await;
}

pub async fn a_claim_and_a_volume_name_what_uses_them(desk: Desk<'_>) {
    let volume = desk.bound_claim("data").await;
    desk.pod("user", None, mounting("data", Some("node-0"))).await;
    desk.delete::<PersistentVolume>(&volume).await;
    desk.blames(
        &format!("pv/{volume}"),
        "InUse",
        &["persistentvolumeclaim/data in why-", "loses its volume"],
    )
    .await;
    desk.delete::<PersistentVolumeClaim>("data").await;
    desk.blames(
        &format!("pv/{volume}"),
        "InUse",
        &["pvc-protection", "pod/user in why-", "erased while it is in use"],
    )
    .await;
}

pub async fn a_pod_on_a_silent_node_waits_for_its_kubelet(desk: Desk<'_>) {
    let node = desk.node("a").await;
    desk.pod(
        "slow",
        Some(PodBehavior::Lingering),
        json!({"nodeName": node, "terminationGracePeriodSeconds": 600}),
    )
    .await;
    desk.is_healthy("po/slow").await;
    desk.delete::<Pod>("slow").await;
    desk.blames("po/slow", "Terminating", &["within its grace period"]).await;
    desk.node_reports(&node, "Unknown").await;
    desk.blames(
        "po/slow",
        "NodeNotReady",
        &[&format!("node/{node} does not report"), "only if the machine is off"],
    )
    .await;
}

pub async fn a_namespace_quotes_what_refuses_to_empty_it(desk: Desk<'_>) {
    let (name, version) = (&desk.namespace, "admissionregistration.k8s.io/v1");
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["secrets"]});
    let constraints = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": "these stay"}]});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ] {
        desk.kubectl
            .apply(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
            .await;
    }
    desk.put::<k8s_openapi::api::core::v1::Secret>("kept", json!({})).await;
    desk.delete_namespace().await;
    desk.blames(
        &format!("ns/{name}"),
        "ContentNotDeleted",
        &["secret/kept has not been deleted", "these stay"],
    )
    .await;
}
