//! The objects that scenarios start from.

use regent::sandbox::{Nodes, PodBehavior};
use serde_json::{Value, json};

pub const WIDGET_API: &str = "test.example.com/v1";

/// Merges one manifest into another, field by field.
pub trait With {
    fn with(self, overlay: Value) -> Value;
}

impl With for Value {
    fn with(self, overlay: Value) -> Value {
        match (self, overlay) {
            (Value::Object(mut fields), Value::Object(overlay)) => {
                for (key, value) in overlay {
                    let merged = fields.remove(&key).unwrap_or_default().with(value);
                    fields.insert(key, merged);
                }
                fields.into()
            }
            (_, overlay) => overlay,
        }
    }
}

pub fn object(kind: &str, name: &str) -> Value {
    let version = match kind {
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => "apps/v1",
        "CronJob" | "Job" => "batch/v1",
        "HorizontalPodAutoscaler" => "autoscaling/v2",
        "PodDisruptionBudget" => "policy/v1",
        "CertificateSigningRequest" => "certificates.k8s.io/v1",
        "ClusterRole" => "rbac.authorization.k8s.io/v1",
        "IPAddress" | "ServiceCIDR" => "networking.k8s.io/v1",
        "DeviceClass" | "ResourceClaim" | "ResourceClaimTemplate" | "ResourceSlice" => "resource.k8s.io/v1",
        "DeviceTaintRule" => "resource.k8s.io/v1alpha3",
        "ClusterTrustBundle" => "certificates.k8s.io/v1beta1",
        "PodCertificateRequest" => "certificates.k8s.io/v1alpha1",
        "StorageVersionMigration" => "storagemigration.k8s.io/v1alpha1",
        "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttributesClass" => "storage.k8s.io/v1",
        "ValidatingAdmissionPolicy" => "admissionregistration.k8s.io/v1",
        "Widget" => WIDGET_API,
        _ => "v1",
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

/// A reference to the object `kind/name` that the scenario has made.
pub fn owner(kind: &str, name: &str) -> Value {
    json!({"apiVersion": object(kind, name)["apiVersion"], "kind": kind, "name": name})
}

/// Pods labelled `app=web`. All have one address, as the order in which pods start is no part of the result.
pub fn template(image: &str) -> Value {
    json!({
        "metadata": {"labels": {"app": "web", "tier": "front"}, "annotations": {Nodes::POD_IP_ANNOTATION: "10.244.0.1"}},
        "spec": {"containers": [{"name": "app", "image": image}]},
    })
}

pub fn pod(name: &str) -> Value {
    object("Pod", name).with(template("v1"))
}

/// An overlay that keeps a deleted object.
pub fn held() -> Value {
    metadata(json!({"finalizers": ["example.com/hold"]}))
}

/// The status of a pod that the scheduler meant to preempt.
pub fn targeted(time: jiff::Timestamp) -> Value {
    json!({"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "lastTransitionTime": time}]})
}

/// An overlay for a pod or a template. `None` restores the ordinary behavior.
pub fn behaving(behavior: Option<PodBehavior>) -> Value {
    json!({"metadata": {"annotations": {PodBehavior::ANNOTATION: behavior.map(PodBehavior::as_str)}}})
}

/// A ReplicaSet, ReplicationController or Deployment named `web`, of the image `v1`.
pub fn workload(kind: &str, replicas: u32) -> Value {
    let labels = json!({"app": "web"});
    let selector = if kind == "ReplicationController" { labels } else { json!({"matchLabels": labels}) };
    object(kind, "web")
        .with(spec(json!({"replicas": replicas, "selector": selector, "template": template("v1")})))
}

pub fn stateful(replicas: u32) -> Value {
    workload("StatefulSet", replicas).with(spec(json!({"serviceName": "peers"})))
}

/// With the claim template `data`, which takes the place of a volume of that name.
pub fn with_claim(set: Value) -> Value {
    let size = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"metadata": {"name": "data", "labels": {"kind": "disk"}, "finalizers": ["example.com/hold"]}, "spec": size});
    let volumes = json!({"volumes": [{"name": "scratch", "emptyDir": {}}, {"name": "data", "emptyDir": {}}]});
    set.with(spec(json!({"volumeClaimTemplates": [claim]}))).with(pod_spec(volumes))
}

/// A DaemonSet for the [`guest_node`]s of its Namespace.
pub fn daemon() -> Value {
    let selecting = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template("v1")});
    object("DaemonSet", "web")
        .with(spec(selecting))
        .with(pod_spec(json!({"nodeSelector": {"scenario": "{ns}"}})))
}

/// Admission gives it the taint `not-ready`. Its role keeps it out of other scenarios' topology hints.
pub fn guest_node(name: &str) -> Value {
    object("Node", &format!("{}{{ns}}-{name}", Nodes::GUEST_PREFIX))
        .with(metadata(json!({"labels": {"node-role.kubernetes.io/control-plane": ""}})))
}

/// An overlay for a node.
pub fn out_of_service() -> Value {
    spec(json!({"taints": [{"key": "node.kubernetes.io/out-of-service", "effect": "NoSchedule"}]}))
}

pub fn budget(overlay: Value) -> Value {
    object("PodDisruptionBudget", "web")
        .with(spec(json!({"selector": {"matchLabels": {"app": "web"}}}).with(overlay)))
}

/// For up to 10 replicas of `kind/name`.
pub fn autoscaler(kind: &str, name: &str, overlay: Value) -> Value {
    let base = json!({"scaleTargetRef": owner(kind, name), "maxReplicas": 10});
    object("HorizontalPodAutoscaler", name).with(spec(base.with(overlay)))
}

/// A metric with a series for each of `values`.
pub fn external(values: &[&str], target: Value) -> Value {
    let selector = json!({"matchExpressions": [{"key": "value", "operator": "In", "values": values}]});
    let metric = json!({"name": "Load", "selector": (!values.is_empty()).then_some(selector)});
    json!({"type": "External", "external": {"metric": metric, "target": target}})
}

pub fn job(overlay: Value) -> Value {
    let once = template("v1").with(spec(json!({"restartPolicy": "Never"})));
    object("Job", "web").with(spec(json!({"template": once}).with(overlay)))
}

/// It is suspended.
pub fn cron(overlay: Value) -> Value {
    let jobs = spec(job(json!({}))["spec"].take());
    object("CronJob", "web").with(spec(json!({"suspend": true, "jobTemplate": jobs}).with(overlay)))
}

/// An overlay for a workload, like the next.
pub fn pod_spec(overlay: Value) -> Value {
    spec(json!({"template": spec(overlay)}))
}

pub fn image(image: &str) -> Value {
    pod_spec(json!({"containers": [{"name": "app", "image": image}]}))
}

pub fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

pub fn metadata(metadata: Value) -> Value {
    json!({"metadata": metadata})
}

pub fn widget_definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas", "labelSelectorPath": ".status.selector"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.test.example.com"},
        "spec": {
            "group": "test.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"scale": scale}}],
        },
    })
}

pub fn token_secret(name: &str, account: &str) -> Value {
    let annotated = metadata(json!({"annotations": {"kubernetes.io/service-account.name": account}}));
    object("Secret", name).with(json!({"type": "kubernetes.io/service-account-token"})).with(annotated)
}
