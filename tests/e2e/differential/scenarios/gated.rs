//! What later releases do by default, and 1.34 with a gate. The secluded rig has those gates on.

use regent::sandbox::PodBehavior::{Lingering, Unready};
use serde_json::json;

use crate::differential::Scenario;
use crate::differential::manifests::{
    With, autoscaler, behaving, external, image, object, spec, stateful, workload,
};

#[tokio::test]
async fn terminating_replicas_are_counted_until_they_have_gone() {
    let mut s = Scenario::secluded("terminating").await;
    let lingering = || spec(json!({"template": behaving(Some(Lingering))}));
    s.create(workload("Deployment", 3).with(lingering())).await;
    let count =
        |w: &crate::differential::World| w.get("Deployment/web")["status"]["terminatingReplicas"].clone();
    s.checkpoint("none", |w| w.status("Deployment/web", "readyReplicas") == 3 && count(w) == 0).await;
    s.kubectl("scale deployment/web --replicas=0").await;
    s.checkpoint("all", |w| count(w) == 3).await;
    s.end_pods("app", 1, 0).await;
    s.pass("one has ended", |w| count(w) == 2).await;
    s.patch_pods("app", 2, behaving(None)).await;
    s.kubectl("delete pods --all --force").await;
    s.checkpoint("gone", |w| w.count("Pod") == 0 && count(w) == 0).await;
}

#[tokio::test]
async fn a_stateful_set_takes_down_max_unavailable_pods_at_once() {
    for policy in ["OrderedReady", "Parallel"] {
        let mut s = Scenario::secluded("max-unavailable").await.comparing("apps/v1", "ControllerRevision");
        let strategy = json!({"rollingUpdate": {"maxUnavailable": "50%"}});
        s.create(stateful(4).with(spec(json!({"podManagementPolicy": policy, "updateStrategy": strategy}))))
            .await;
        s.checkpoint("created", |w| w.status("StatefulSet/web", "availableReplicas") == 4).await;
        s.patch("StatefulSet/web", image("v2").with(spec(json!({"template": behaving(Some(Unready))}))))
            .await;
        // An ordered set makes the second pod only when the first is ready.
        let images = &["v1", "v1", "v2", "v2"][..if policy == "Parallel" { 4 } else { 3 }];
        s.checkpoint("two are down", |w| w.images() == images).await;
    }
}

#[tokio::test]
async fn an_autoscaler_has_a_tolerance_for_each_direction() {
    let mut s = Scenario::secluded("tolerance").await;
    // Each has 20 replicas, and a target of 1 for each.
    let rows = [
        ("eager", "21", "scaleUp", "0.01", 21),
        ("calm", "28", "scaleUp", "0.5", 20),
        ("other", "28", "scaleDown", "0.5", 28),
    ];
    for (name, load, direction, tolerance, _) in rows {
        let status = json!({"replicas": 20, "selector": format!("row={name}")});
        s.create(object("Widget", name).with(json!({"spec": {"replicas": 20}, "status": status}))).await;
        let metric = external(&[load], json!({"type": "AverageValue", "averageValue": "1"}));
        let own = json!({"maxReplicas": 50, "metrics": [metric], "behavior": {direction: {"tolerance": tolerance}}});
        s.create(autoscaler("Widget", name, own)).await;
    }
    s.pass("decided", |w| {
        rows.iter().all(|(name, .., replicas)| {
            w.get(&format!("Widget/{name}"))["spec"]["replicas"] == *replicas
                && w.status(&format!("HorizontalPodAutoscaler/{name}"), "desiredReplicas") == *replicas
        })
    })
    .await;
    s.kubectl("delete hpa --all --wait=false").await;
}
