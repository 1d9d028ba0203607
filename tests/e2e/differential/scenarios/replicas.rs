//! ReplicaSets and ReplicationControllers, which must behave alike.

use regent::sandbox::PodBehavior::{Failing, Lingering, Unready};
use serde_json::json;

use crate::differential::manifests::{With, behaving, metadata, object, spec, template, workload};
use crate::differential::{Scenario, World};
use crate::harness::{ensure, eventually};

macro_rules! for_both_kinds {
    ($($scenario:ident),* $(,)?) => {
        mod replicaset {
            $(#[tokio::test] async fn $scenario() { super::$scenario("ReplicaSet").await; })*
        }
        mod replicationcontroller {
            $(#[tokio::test] async fn $scenario() { super::$scenario("ReplicationController").await; })*
        }
    };
}

for_both_kinds!(
    scales_up_and_down,
    adopts_and_releases_pods,
    scales_down_unready_then_cheap_pods_first,
    reports_refused_pods_until_they_are_admitted,
    counts_pods_available_after_min_ready_seconds,
    replaces_failed_and_terminating_pods,
);

/// There are `pods` pods in the Namespace, and the workload counts `ready` as ready.
fn has(kind: &str, pods: usize, ready: u64) -> impl Fn(&World) -> bool {
    move |w| w.count("Pod") == pods && w.status(&format!("{kind}/web"), "readyReplicas") == ready
}

async fn scales_up_and_down(kind: &str) {
    let mut s = Scenario::new("scale").await;
    s.create(workload(kind, 2)).await;
    s.checkpoint("created", has(kind, 2, 2)).await;
    for replicas in [9, 3, 0] {
        s.kubectl(&format!("scale {kind}/web --replicas={replicas}")).await;
        s.checkpoint("scaled", has(kind, replicas, replicas as u64)).await;
    }
    s.has_stocks_metrics("replicaset_controller_").await;
}

async fn adopts_and_releases_pods(kind: &str) {
    let mut s = Scenario::new("adopt").await;
    let pod = |name| object("Pod", name).with(template("stray"));
    let foreign = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "controller": true});
    s.create(object("ConfigMap", "other")).await;
    s.create(pod("taken").with(metadata(json!({"ownerReferences": [foreign]})))).await;
    s.create(pod("stray").with(metadata(json!({"labels": {"tier": "back"}})))).await;
    s.checkpoint("strays run", |w| w.all("Pod").all(|pod| pod["status"]["phase"] == "Running")).await;

    s.create(workload(kind, 2)).await;
    s.checkpoint("one adopted, one made", has(kind, 3, 2)).await;

    s.patch("Pod/stray", metadata(json!({"labels": {"app": "other"}}))).await;
    s.checkpoint("released and replaced", has(kind, 4, 2)).await;
}

async fn scales_down_unready_then_cheap_pods_first(kind: &str) {
    let mut s = Scenario::new("order").await;
    s.create(workload(kind, 4)).await;
    s.checkpoint("created", has(kind, 4, 4)).await;
    let cost =
        |cost: &str| metadata(json!({"annotations": {"controller.kubernetes.io/pod-deletion-cost": cost}}));
    let order = [
        ("unready", cost("1000").with(behaving(Some(Unready)))),
        ("cheap", cost("-5")),
        ("plain", json!({})),
        ("dear", cost("10")),
    ];
    for (role, patch) in order.clone() {
        s.patch_pods("!role", 1, patch.with(metadata(json!({"labels": {"role": role}})))).await;
    }
    s.checkpoint("marked", has(kind, 4, 3)).await;

    for (replicas, (gone, _)) in [3, 2, 1].into_iter().zip(order) {
        s.patch(&format!("{kind}/web"), spec(json!({"replicas": replicas}))).await;
        let kept = |w: &World| w.all("Pod").all(|pod| pod["metadata"]["labels"]["role"] != gone);
        s.checkpoint(gone, |w| w.count("Pod") == replicas && kept(w)).await;
    }
}

async fn reports_refused_pods_until_they_are_admitted(kind: &str) {
    let mut s = Scenario::new("refused").await;
    let (key, namespace) = (format!("{kind}/web"), format!("Namespace/{}", s.namespace));
    let enforce = |level| metadata(json!({"labels": {"pod-security.kubernetes.io/enforce": level}}));
    s.patch(&namespace, enforce("restricted")).await;
    for side in &s.sides {
        eventually("admission has seen the label", async || {
            let output =
                side.kubectl.attempt(&["run", "probe", "--image=probe", "--dry-run=server"], "").await;
            ensure!(output.stderr.contains("PodSecurity"), "{output:?}");
            Ok(())
        })
        .await;
    }

    s.create(workload(kind, 2)).await;
    s.checkpoint("refused", |w| {
        w.reason(&key, "ReplicaFailure") == "FailedCreate" && w.has_event("FailedCreate")
    })
    .await;

    s.patch(&namespace, enforce("privileged")).await;
    s.checkpoint("admitted", |w| has(kind, 2, 2)(w) && w.reason(&key, "ReplicaFailure").is_empty()).await;
}

async fn counts_pods_available_after_min_ready_seconds(kind: &str) {
    let mut s = Scenario::new("min-ready").await;
    let key = format!("{kind}/web");
    s.create(workload(kind, 1).with(spec(json!({"minReadySeconds": 3600})))).await;
    s.checkpoint("ready only", |w| has(kind, 1, 1)(w) && w.status(&key, "availableReplicas") == 0).await;

    // Nothing but the passing of time makes the new pod available.
    s.patch(&key, spec(json!({"minReadySeconds": 2, "replicas": 2}))).await;
    s.checkpoint("available", |w| w.status(&key, "availableReplicas") == 2).await;
}

async fn replaces_failed_and_terminating_pods(kind: &str) {
    let mut s = Scenario::new("replace").await;
    s.create(workload(kind, 2)).await;
    s.checkpoint("created", has(kind, 2, 2)).await;
    let role = |role| metadata(json!({"labels": {"role": role}}));

    s.patch_pods("!role", 1, role("failed").with(behaving(Some(Failing)))).await;
    s.checkpoint("the failed pod stays beside its replacement", has(kind, 3, 2)).await;

    s.patch_pods("!role", 1, role("slow").with(behaving(Some(Lingering)))).await;
    s.kubectl("delete pod --selector=role=slow --wait=false").await;
    s.checkpoint("so does a terminating one", has(kind, 4, 2)).await;
}
