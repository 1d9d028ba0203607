//! Cases that stock gets wrong, or that cannot be set up through the API.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use regent::sandbox::PodBehavior::{Lingering, Unready};
use serde_json::json;

use super::stage::{Stage, reaches};
use crate::differential::World;
use crate::differential::cluster_manifests::service;
use crate::differential::manifests::{
    With, behaving, budget, cron, image, metadata, pod, spec, stateful, with_claim, workload,
};
use crate::harness::{holds, throughout};

#[tokio::test]
async fn a_service_stored_without_families_keeps_its_slices_when_a_watch_shows_it() {
    let (Stage { cluster, .. }, mut side) = Stage::enter("families").await;
    side.also_observe("discovery.k8s.io/v1", "EndpointSlice");
    side.also_observe("v1", "Service");
    side.create(pod("a")).await;
    let identity = json!({"namespace": side.namespace, "uid": "7d3c1a52-0000-4000-8000-000000000001", "creationTimestamp": "2020-01-01T00:00:00Z"});
    let old = service("old", json!({"clusterIP": "10.96.0.99"})).with(metadata(identity));
    cluster.store(&format!("services/specs/{}/old", side.namespace), &old).await;
    reaches(&mut side, "the pod is published", |w| {
        w.all("EndpointSlice").map(|it| it["endpoints"][0]["addresses"][0].is_string()).eq([true])
    })
    .await;

    let slices = "get endpointslices --output=jsonpath={.items[*].metadata.uid}";
    let before = side.kubectl.run(slices).await;
    let condition = json!({"type": "Seen", "status": "True", "reason": "Test", "message": "", "lastTransitionTime": Timestamp::now()});
    side.patch("Service/old", "status", &json!({"status": {"conditions": [condition]}})).await;
    side.create(pod("b")).await;
    reaches(&mut side, "both are published", |w| {
        w.all("EndpointSlice").any(|it| it["endpoints"][1].is_object())
    })
    .await;
    assert_eq!(side.kubectl.run(slices).await, before);
}

#[tokio::test]
async fn a_budget_stays_open_while_the_pod_of_a_pruned_replica_set_terminates() {
    let (_, mut side) = Stage::enter("pruned").await;
    side.also_observe("apps/v1", "ReplicaSet");
    side.create(
        workload("Deployment", 2)
            .with(spec(json!({"revisionHistoryLimit": 0, "template": behaving(Some(Lingering))}))),
    )
    .await;
    reaches(&mut side, "it runs", |w| w.status("Deployment/web", "availableReplicas") == 2).await;
    side.patch("Deployment/web", "", &image("v2")).await;
    reaches(&mut side, "the old set has gone before its pods", |w| {
        w.count("ReplicaSet") == 1 && w.count("Pod") == 4
    })
    .await;
    side.create(budget(json!({"maxUnavailable": 1}))).await;
    reaches(&mut side, "one eviction is allowed", |w| {
        w.status("PodDisruptionBudget/web", "disruptionsAllowed") == 1
    })
    .await;
}

#[tokio::test]
async fn an_ordered_set_names_the_broken_pod_that_keeps_it_from_going_back() {
    let (_, mut side) = Stage::enter("stuck").await;
    side.create(stateful(2)).await;
    reaches(&mut side, "it runs", |w| w.status("StatefulSet/web", "readyReplicas") == 2).await;
    side.patch("StatefulSet/web", "", &spec(json!({"template": behaving(Some(Unready))}))).await;
    reaches(&mut side, "one pod is broken", |w| w.status("StatefulSet/web", "updatedReplicas") == 1).await;
    side.patch("StatefulSet/web", "", &spec(json!({"template": behaving(None)}))).await;
    side.cluster.reports(&side.namespace, "RolloutBlocked").await;
    assert!(
        side.kubectl.run("get events --field-selector=reason=RolloutBlocked").await.contains("Pod web-1 ")
    );
}

#[tokio::test]
async fn a_stuck_set_keeps_the_claims_that_its_policy_no_longer_gives_up() {
    let (_, mut side) = Stage::enter("retained").await;
    side.also_observe("v1", "PersistentVolumeClaim");
    let policy = |scaled, deleted| {
        spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": scaled, "whenDeleted": deleted}}))
    };
    let owned_by = |kind: &'static str, count| {
        move |w: &World| {
            let claims = w.all("PersistentVolumeClaim");
            claims.filter(|claim| claim["metadata"]["ownerReferences"][0]["kind"] == kind).count() == count
        }
    };
    side.create(with_claim(stateful(4)).with(policy("Retain", "Delete"))).await;
    reaches(&mut side, "it runs", |w| w.status("StatefulSet/web", "readyReplicas") == 4).await;
    side.patch("StatefulSet/web", "", &spec(json!({"replicas": 3}))).await;
    reaches(&mut side, "one claim has no pod", |w| w.count("Pod") == 3).await;
    for pod in ["Pod/web-1", "Pod/web-2"] {
        side.patch(pod, "", &behaving(Some(Unready))).await;
    }
    reaches(&mut side, "it is stuck", |w| w.status("StatefulSet/web", "readyReplicas") == 1).await;

    side.patch("StatefulSet/web", "", &spec(json!({"replicas": 1})).with(policy("Delete", "Delete"))).await;
    reaches(&mut side, "two claims are to go with their pods", owned_by("Pod", 2)).await;
    side.patch("StatefulSet/web", "", &spec(json!({"replicas": 3}))).await;
    reaches(&mut side, "that is called off", owned_by("StatefulSet", 4)).await;
    side.patch("StatefulSet/web", "", &policy("Retain", "Retain")).await;
    reaches(&mut side, "none goes with the set", owned_by("StatefulSet", 0)).await;
}

#[tokio::test]
async fn moving_a_schedule_into_the_past_starts_no_job() {
    let (Stage { cluster, .. }, mut side) = Stage::enter("moved").await;
    let hours_ago = |hours| Timestamp::now() - SignedDuration::from_hours(hours);
    let daily = |hours| hours_ago(hours).strftime("%M %H * * *").to_string();
    side.create(cron(json!({"schedule": daily(12), "timeZone": "UTC"}))).await;
    side.patch("CronJob/web", "status", &json!({"status": {"lastScheduleTime": hours_ago(12)}})).await;
    side.patch("CronJob/web", "", &spec(json!({"suspend": false}))).await;
    let patch = spec(json!({"schedule": daily(3)})).to_string();
    assert!(side.kubectl.attempt(&["patch", "cronjob/web", "--patch", &patch], "").await.success);
    throughout(Duration::from_secs(3), "there is no Job", async || {
        holds!(!cluster.has(&side.namespace, "jobs").await)
    })
    .await;
}
