//! The garbage collector.

use serde_json::{Value, json};

use crate::differential::manifests::{With, metadata, object, owner, workload};
use crate::differential::{Scenario, World};

fn owned(kind: &str, name: &str, owners: &[Value]) -> Value {
    object(kind, name).with(metadata(json!({"ownerReferences": owners})))
}

fn blocking(kind: &str, name: &str) -> Value {
    owner(kind, name).with(json!({"blockOwnerDeletion": true}))
}

fn held() -> Value {
    metadata(json!({"finalizers": ["test.example.com/hold"]}))
}

fn owners(w: &World, key: &str) -> usize {
    w.get(key)["metadata"]["ownerReferences"].as_array().map_or(0, Vec::len)
}

fn terminating(w: &World, key: &str) -> bool {
    w.get(key)["metadata"]["deletionTimestamp"].is_string()
}

/// Creates the objects, and lets both collectors see them: neither can honour a reference before that.
async fn given(name: &str, objects: impl IntoIterator<Item = Value>) -> Scenario {
    let mut s = Scenario::new(name).await;
    let mut keys = Vec::new();
    for object in objects {
        keys.push(format!(
            "{}/{}",
            object["kind"].as_str().unwrap(),
            object["metadata"]["name"].as_str().unwrap()
        ));
        s.create(object).await;
    }
    s.checkpoint("nothing is collected while its owner lives", |w| keys.iter().all(|key| w.has(key))).await;
    s
}

#[tokio::test]
async fn background_deletion_cascades_through_generations() {
    let family = [
        object("ConfigMap", "root"),
        owned("Secret", "child", &[owner("ConfigMap", "root")]),
        owned("ConfigMap", "grandchild", &[owner("Secret", "child")]),
        object("ConfigMap", "bystander"),
    ];
    let mut s = given("background", family).await;
    s.kubectl("delete configmap/root").await;
    s.checkpoint("collected", |w| !w.has("ConfigMap/grandchild") && w.has("ConfigMap/bystander")).await;
}

#[tokio::test]
async fn foreground_deletion_waits_for_blocking_dependents_only() {
    let family = [
        object("ConfigMap", "root"),
        owned("ConfigMap", "child", &[blocking("ConfigMap", "root")]),
        owned("ConfigMap", "blocker", &[blocking("ConfigMap", "child")]).with(held()),
        owned("ConfigMap", "straggler", &[owner("ConfigMap", "root")]).with(held()),
    ];
    let mut s = given("foreground", family).await;
    s.kubectl("delete configmap/root --cascade=foreground --wait=false").await;
    let all = ["ConfigMap/root", "ConfigMap/child", "ConfigMap/blocker", "ConfigMap/straggler"];
    s.checkpoint("blocked", |w| all.iter().all(|key| terminating(w, key))).await;

    s.patch("ConfigMap/blocker", metadata(json!({"finalizers": null}))).await;
    s.checkpoint("unblocked", |w| !w.has("ConfigMap/root") && w.has("ConfigMap/straggler")).await;
}

#[tokio::test]
async fn foreground_deletion_of_a_deployment_ends_with_no_pod() {
    let mut s = Scenario::new("foreground-deployment").await;
    s.create(workload("Deployment", 2)).await;
    s.checkpoint("created", |w| w.status("Deployment/web", "availableReplicas") == 2).await;
    s.kubectl("delete deployment/web --cascade=foreground").await;
    s.checkpoint("deleted", |w| w.count("Deployment") + w.count("ReplicaSet") + w.count("Pod") == 0).await;
}

#[tokio::test]
async fn orphaning_removes_only_the_deleted_owners_reference() {
    let family = [
        object("ConfigMap", "root"),
        object("ConfigMap", "other"),
        owned("Secret", "only", &[blocking("ConfigMap", "root")]),
        owned("Secret", "shared", &[owner("ConfigMap", "root"), owner("ConfigMap", "other")]),
    ];
    let mut s = given("orphan", family).await;
    s.kubectl("delete configmap/root --cascade=orphan").await;
    s.checkpoint("orphaned", |w| {
        w.has("Secret/only") && owners(w, "Secret/only") == 0 && owners(w, "Secret/shared") == 1
    })
    .await;
}

#[tokio::test]
async fn a_dependent_lives_until_its_last_owner_goes() {
    let names = ["a", "b", "c"];
    let shared = owned("Secret", "shared", &names.map(|name| blocking("ConfigMap", name)));
    let mut s =
        given("owners", names.map(|name| object("ConfigMap", name)).into_iter().chain([shared])).await;

    s.kubectl("delete configmap/a").await;
    s.checkpoint("two left", |w| owners(w, "Secret/shared") == 2).await;
    s.kubectl("delete configmap/b --cascade=foreground").await;
    s.checkpoint("one left", |w| owners(w, "Secret/shared") == 1).await;
    s.kubectl("delete configmap/c").await;
    s.checkpoint("none left", |w| !w.has("Secret/shared")).await;
}

#[tokio::test]
async fn an_absent_owner_is_garbage_but_one_of_an_unknown_kind_is_not() {
    let mut s = given("absent", [object("ConfigMap", "namesake")]).await;
    let stale = |name| owner("ConfigMap", name).with(json!({"uid": format!("{}-{name}", s.namespace)}));
    let unknown = stale("alien").with(json!({"apiVersion": "unknown.example.com/v1", "kind": "Alien"}));
    for (name, owner) in [("unknown", unknown), ("absent", stale("never")), ("outlived", stale("namesake"))] {
        s.create(owned("Secret", name, &[owner])).await;
    }
    s.checkpoint("collected", |w| w.count("Secret") == 1 && w.has("Secret/unknown")).await;
}

#[tokio::test]
async fn an_owner_in_another_namespace_counts_as_absent_and_is_reported() {
    let mut s = Scenario::new("cross-namespace").await;
    let name = s.namespace.clone();
    s.create(object("ConfigMap", &name).with(metadata(json!({"namespace": "default"})))).await;
    s.create(owned("ConfigMap", "dependent", &[owner("ConfigMap", &name)])).await;
    s.checkpoint("collected", |w| !w.has("ConfigMap/dependent") && w.has_event("OwnerRefInvalidNamespace"))
        .await;
}

#[tokio::test]
async fn custom_resources_own_and_are_owned() {
    let family = [
        object("ConfigMap", "root"),
        owned("Widget", "middle", &[owner("ConfigMap", "root")]),
        owned("Secret", "leaf", &[owner("Widget", "middle")]),
        object("Widget", "parent"),
        owned("Widget", "kept", &[owner("Widget", "parent")]),
    ];
    let mut s = given("custom", family).await;
    s.kubectl("delete configmap/root").await;
    s.kubectl("delete widget/parent --cascade=orphan").await;
    s.checkpoint("collected", |w| !w.has("Secret/leaf") && w.count("Widget") == 1 && w.has("Widget/kept"))
        .await;
}
