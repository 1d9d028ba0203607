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

pub fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

pub fn metadata(metadata: Value) -> Value {
    json!({"metadata": metadata})
}

pub fn widget_definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.test.example.com"},
        "spec": {
            "group": "test.example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub fn token_secret(name: &str, account: &str) -> Value {
    let annotated = metadata(json!({"annotations": {"kubernetes.io/service-account.name": account}}));
    object("Secret", name).with(json!({"type": "kubernetes.io/service-account-token"})).with(annotated)
}
