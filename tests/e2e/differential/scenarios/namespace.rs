//! Namespace deletion, and the root CA that every Namespace gets.

use serde_json::json;

use crate::differential::Scenario;
use crate::differential::manifests::{With, metadata, object, workload};

#[tokio::test]
async fn deletion_removes_all_content_and_then_the_namespace() {
    let mut s = Scenario::new("deleted").await;
    for manifest in [workload("Deployment", 2), object("Secret", "key"), object("Widget", "widget")] {
        s.create(manifest).await;
    }
    s.checkpoint("filled", |w| w.status("Deployment/web", "availableReplicas") == 2).await;

    s.kubectl(&format!("delete namespace {} --wait=false", s.namespace)).await;
    s.checkpoint("gone", |w| ["Namespace", "Pod", "Secret", "Widget"].iter().all(|kind| w.count(kind) == 0))
        .await;
}

#[tokio::test]
async fn conditions_say_what_holds_a_deletion_up() {
    let mut s = Scenario::new("held").await;
    let key = format!("Namespace/{}", s.namespace);
    let held = [("ConfigMap", "first"), ("ConfigMap", "second"), ("Widget", "third")];
    for (kind, name) in held {
        s.create(
            object(kind, name).with(metadata(json!({"finalizers": [format!("test.example.com/{kind}")]}))),
        )
        .await;
    }

    s.kubectl(&format!("delete namespace {} --wait=false", s.namespace)).await;
    s.checkpoint("held", |w| w.reason(&key, "NamespaceFinalizersRemaining") == "SomeFinalizersRemain").await;

    for (kind, name) in held {
        s.patch(&format!("{kind}/{name}"), metadata(json!({"finalizers": null}))).await;
    }
    s.checkpoint("gone", |w| !w.has(&key)).await;
}

#[tokio::test]
async fn the_root_ca_is_repaired_and_made_anew() {
    const KEY: &str = "ConfigMap/kube-root-ca.crt";
    let mut s = Scenario::new("root-ca").await;
    let published = s.sides[0].observe().await.get(KEY)["data"].clone();

    let labelled = metadata(json!({"labels": {"kept": "yes"}}));
    s.patch(KEY, json!({"data": {"ca.crt": "forged", "extra": "x"}}).with(labelled)).await;
    s.checkpoint("data repaired", |w| w.get(KEY)["data"] == published).await;

    s.patch(KEY, metadata(json!({"annotations": null}))).await;
    s.checkpoint("description repaired", |w| w.get(KEY)["metadata"]["annotations"].is_object()).await;

    s.kubectl("delete configmap/kube-root-ca.crt --wait=false").await;
    s.checkpoint("made anew", |w| {
        w.get(KEY)["data"] == published && w.get(KEY)["metadata"]["labels"].is_null()
    })
    .await;
}
