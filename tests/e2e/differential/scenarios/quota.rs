//! ResourceQuotas, and the status of an admission policy.

use serde_json::json;

use crate::differential::cluster_manifests::{admission_policy, claim, devices, quota, service};
use crate::differential::manifests::{With, object, pod, spec};
use crate::differential::{Scenario, World};

#[tokio::test]
async fn usage_is_counted_for_every_kind_and_scope_and_given_back() {
    let mut s = Scenario::new("quota").await;
    let amounts = |cpu| json!({"requests": {"cpu": cpu, "memory": "1Gi"}, "limits": {"cpu": "4", "memory": "1Gi", "example.com/gpu": "1"}});
    let container = |cpu| json!({"name": format!("c{cpu}"), "image": "v1", "resources": amounts(cpu)});
    for manifest in [
        pod("big").with(spec(
            json!({"containers": [container("250m"), container("1")], "initContainers": [container("2")]}),
        )),
        pod("idle"),
        pod("hurried").with(spec(json!({"activeDeadlineSeconds": 3600}))),
        service("outer", json!({"type": "LoadBalancer", "selector": null})),
        claim("data", "1500M"),
        object("Widget", "a"),
        object("Secret", "a"),
        object("ResourceClaim", "gpu").with(spec(devices())),
    ] {
        s.create(manifest).await;
    }
    s.checkpoint("made", |w| w.all("Pod").all(|pod| pod["status"]["phase"] == "Running")).await;
    let by_class = format!("{}.storageclass.storage.k8s.io/requests.storage", s.namespace);
    let names = [
        "pods",
        "count/pods",
        "cpu",
        "requests.memory",
        "limits.cpu",
        "requests.example.com/gpu",
        "services.nodeports",
        "services.loadbalancers",
        "persistentvolumeclaims",
        "requests.storage",
        &by_class,
        "secrets",
        "count/widgets.test.example.com",
        "gpu.deviceclass.resource.k8s.io/devices",
    ];
    s.create(quota("all", &names, json!({}))).await;
    s.create(quota("scoped", &["pods"], json!({"scopes": ["BestEffort", "NotTerminating"]}))).await;
    let used = |w: &World, name: &str| w.get("ResourceQuota/all")["status"]["used"][name].clone();
    s.checkpoint("counted", |w| {
        names.iter().all(|name| used(w, name).is_string())
            && w.get("ResourceQuota/scoped")["status"]["used"]["pods"] == "1"
    })
    .await;

    s.patch_status("Pod/big", Scenario::ended(0)).await;
    s.kubectl("delete service/outer pvc/data widget/a secret/a resourceclaim/gpu --wait=false").await;
    s.checkpoint("given back", |w| {
        used(w, "pods") == "2" && names[2..].iter().all(|name| used(w, name) == "0")
    })
    .await;
}

#[tokio::test]
async fn a_policys_status_follows_its_spec() {
    let mut s = Scenario::new("admission").await;
    let key = format!("ValidatingAdmissionPolicy/{}", s.namespace);
    s.create(admission_policy()).await;
    s.checkpoint("created", |w| w.is_observed(&key)).await;
    s.patch(&key, spec(json!({"failurePolicy": "Ignore"}))).await;
    s.checkpoint("changed", |w| w.status(&key, "observedGeneration") == 2).await;
    let events = s.sides[1]
        .cluster
        .kubectl("default")
        .run("get events --field-selector=reason=TypeCheckingSkipped")
        .await;
    assert!(events.contains(&s.namespace), "{events}");
}
