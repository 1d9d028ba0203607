//! StatefulSets. Their revisions' names are compared as they stand, so the stored bytes are stock's too.

use regent::sandbox::PodBehavior::{Lingering, Unready};
use serde_json::{Value, json};

use crate::differential::manifests::{With, behaving, image, metadata, pod_spec, spec, stateful, with_claim};
use crate::differential::{Scenario, World};

const SET: &str = "StatefulSet/web";

async fn scenario(name: &str, set: Value) -> Scenario {
    let s = Scenario::new(name).await.comparing("apps/v1", "ControllerRevision");
    let mut s = s.comparing("v1", "PersistentVolumeClaim");
    s.create(set).await;
    s
}

fn has(ordinals: &'static [u32], ready: u64) -> impl Fn(&World) -> bool {
    move |w| {
        w.count("Pod") == ordinals.len()
            && ordinals.iter().all(|ordinal| w.has(&format!("Pod/web-{ordinal}")))
            && (w.status(SET, "replicas"), w.status(SET, "readyReplicas")) == (ordinals.len() as u64, ready)
    }
}

fn runs(images: &'static [&'static str]) -> impl Fn(&World) -> bool {
    move |w| {
        w.images() == images && w.status(SET, "readyReplicas") == images.len() as u64 && w.is_observed(SET)
    }
}

fn terminating(w: &World) -> usize {
    w.all("Pod").filter(|pod| pod["metadata"]["deletionTimestamp"].is_string()).count()
}

#[tokio::test]
async fn ordered_pods_start_and_stop_one_at_a_time() {
    let mut s =
        scenario("ordered", stateful(3).with(spec(json!({"template": behaving(Some(Unready))})))).await;
    for (ordinal, started) in [&[0][..], &[0, 1], &[0, 1, 2]].into_iter().enumerate() {
        s.checkpoint("one more", has(started, ordinal as u64)).await;
        s.patch(&format!("Pod/web-{ordinal}"), behaving(Some(Lingering))).await;
    }
    s.checkpoint("all ready", has(&[0, 1, 2], 3)).await;

    s.kubectl("scale statefulset/web --replicas=1").await;
    s.checkpoint("the last is going", |w| terminating(w) == 1 && w.is_observed(SET)).await;
    s.patch("Pod/web-2", behaving(None)).await;
    s.checkpoint("then the next", |w| terminating(w) == 1 && has(&[0, 1], 2)(w)).await;
}

#[tokio::test]
async fn parallel_pods_wait_for_nobody_and_a_failed_one_is_replaced() {
    let parallel = json!({"podManagementPolicy": "Parallel", "template": behaving(Some(Unready))});
    let mut s = scenario("parallel", stateful(4).with(spec(parallel))).await;
    s.checkpoint("all started", has(&[0, 1, 2, 3], 0)).await;

    s.end_pods("apps.kubernetes.io/pod-index=0", 1, 1).await;
    s.patch("Pod/web-1", metadata(json!({"labels": {"statefulset.kubernetes.io/pod-name": null}}))).await;
    s.checkpoint("mended", |w| w.created("pods") == 5 && w.has_event("SuccessfulUpdate")).await;
    s.kubectl("scale statefulset/web --replicas=1").await;
    s.checkpoint("all stopped", has(&[0], 0)).await;
}

#[tokio::test]
async fn rolls_down_to_the_partition_and_back_with_undo() {
    let awkward = json!({"template": metadata(json!({"annotations": {"note": "a<b> & \u{2028} é \"q\""}}))});
    let mut s = scenario("partition", stateful(3).with(spec(awkward))).await;
    s.checkpoint("created", runs(&["v1", "v1", "v1"])).await;

    let partition = |at: u32| spec(json!({"updateStrategy": {"rollingUpdate": {"partition": at}}}));
    s.patch(SET, image("v2").with(partition(2))).await;
    s.checkpoint("canary", runs(&["v1", "v1", "v2"])).await;
    s.kubectl("delete pod web-0 --wait=false").await;
    s.checkpoint("below the partition it stays old", |w| {
        w.created("pods") == 5 && runs(&["v1", "v1", "v2"])(w)
    })
    .await;
    s.patch(SET, partition(0)).await;
    s.checkpoint("rolled", runs(&["v2", "v2", "v2"])).await;

    s.kubectl("rollout undo statefulset/web").await;
    s.checkpoint("undone", |w| runs(&["v1", "v1", "v1"])(w) && w.count("ControllerRevision") == 2).await;
    assert!(s.kubectl("rollout history statefulset/web").await.contains("\n3 "));
    s.patch(SET, spec(json!({"revisionHistoryLimit": 0}))).await;
    s.checkpoint("pruned", |w| w.count("ControllerRevision") == 1).await;
}

#[tokio::test]
async fn a_rollout_stops_at_a_pod_that_does_not_get_ready() {
    let mut s = scenario("stuck", stateful(2)).await;
    s.checkpoint("created", runs(&["v1", "v1"])).await;
    s.patch(SET, image("v2").with(spec(json!({"template": behaving(Some(Unready))})))).await;
    s.checkpoint("stuck", |w| w.images() == ["v1", "v2"] && has(&[0, 1], 1)(w)).await;
}

#[tokio::test]
async fn a_parallel_set_that_cannot_make_pods_gives_none_up() {
    let mut s = scenario("refused", stateful(2).with(spec(json!({"podManagementPolicy": "Parallel"})))).await;
    s.checkpoint("created", runs(&["v1", "v1"])).await;
    s.patch(
        SET,
        pod_spec(json!({"serviceAccountName": "missing"})).with(spec(json!({"ordinals": {"start": 2}}))),
    )
    .await;
    s.pass("refused", |w| w.has_event("FailedCreate") && w.is_observed(SET)).await;
    s.pass("kept", |w| has(&[0, 1], 2)(w) && terminating(w) == 0).await;
    s.kubectl("delete statefulset web --wait=false").await;
}

#[tokio::test]
async fn on_delete_replaces_only_what_the_user_deletes() {
    let mut s =
        scenario("on-delete", stateful(2).with(spec(json!({"updateStrategy": {"type": "OnDelete"}})))).await;
    s.checkpoint("created", runs(&["v1", "v1"])).await;
    s.patch(SET, image("v2")).await;
    s.checkpoint("untouched", runs(&["v1", "v1"])).await;
    s.kubectl("delete pod web-0 --wait=false").await;
    s.checkpoint("one is replaced", runs(&["v1", "v2"])).await;
    s.kubectl("delete pod web-1 --wait=false").await;
    s.pass("both are replaced", runs(&["v2", "v2"])).await;
    // Stock does this only from 1.37 on.
    let is_over = |w: &World| w.status(SET, "currentReplicas") == 2;
    let is_stock = std::env::var("REGENT_DIFFERENTIAL").is_ok_and(|it| it == "stock");
    assert_eq!(
        [is_over(&s.sides[0].observe().await), is_over(&s.sides[1].observe().await)],
        [false, !is_stock]
    );
    s.kubectl("delete statefulset web --wait=false").await;
}

#[tokio::test]
async fn starts_at_its_ordinal_and_waits_for_min_ready_seconds() {
    let slow = json!({"ordinals": {"start": 5}, "minReadySeconds": 3600});
    let mut s = scenario("ordinal", stateful(2).with(spec(slow))).await;
    s.checkpoint("ready is not enough", has(&[5], 1)).await;
    s.patch(SET, spec(json!({"minReadySeconds": 2}))).await;
    s.checkpoint("available", |w| has(&[5, 6], 2)(w) && w.status(SET, "availableReplicas") == 2).await;
    s.patch(SET, spec(json!({"ordinals": {"start": 6}, "minReadySeconds": 0}))).await;
    s.checkpoint("moved", has(&[6, 7], 2)).await;
}

#[tokio::test]
async fn claims_are_made_kept_and_deleted_as_the_policy_says() {
    let policy = |scaled, deleted| {
        spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenScaled": scaled, "whenDeleted": deleted}}))
    };
    let claim = |w: &World, ordinal: u32| {
        w.get(&format!("PersistentVolumeClaim/data-web-{ordinal}"))["metadata"].clone()
    };
    let going =
        |w: &World| (0..3).filter(|it| claim(w, *it)["deletionTimestamp"].is_string()).collect::<Vec<_>>();
    let mut s = scenario("claims", with_claim(stateful(3))).await;
    s.checkpoint("created", |w| has(&[0, 1, 2], 3)(w) && w.count("PersistentVolumeClaim") == 3).await;
    s.kubectl("scale statefulset/web --replicas=2").await;
    s.checkpoint("retained", |w| has(&[0, 1], 2)(w) && going(w).is_empty()).await;

    for (deleted, is_owned) in [("Delete", true), ("Retain", false), ("Delete", true)] {
        s.patch(SET, policy("Delete", deleted)).await;
        s.checkpoint("owner changed", |w| claim(w, 1)["ownerReferences"].is_array() == is_owned).await;
    }
    s.kubectl("scale statefulset/web --replicas=1").await;
    s.checkpoint("deleted with its pod", |w| has(&[0], 1)(w) && going(w) == [1]).await;

    s.kubectl("scale statefulset/web --replicas=2").await;
    s.checkpoint("no pod for a claim that is going", |w| has(&[0], 1)(w) && w.is_observed(SET)).await;
    s.patch("PersistentVolumeClaim/data-web-1", metadata(json!({"finalizers": null}))).await;
    // Stock does not watch claims.
    s.patch(SET, metadata(json!({"labels": {"poked": "yes"}}))).await;
    s.checkpoint("a fresh claim", |w| has(&[0, 1], 2)(w) && going(w).is_empty()).await;
    s.kubectl("delete statefulset web --wait=false").await;
    s.checkpoint("deleted with the set", |w| w.count("Pod") == 0 && going(w) == [0, 1]).await;
}

#[tokio::test]
async fn a_new_set_adopts_the_pods_and_revisions_of_its_namesake() {
    let mut s = scenario("namesake", stateful(2)).await;
    s.checkpoint("created", runs(&["v1", "v1"])).await;
    s.kubectl("delete statefulset web --cascade=orphan --wait=false").await;
    s.checkpoint("orphaned", |w| !w.has(SET)).await;
    s.create(stateful(2)).await;
    s.checkpoint("adopted", |w| runs(&["v1", "v1"])(w) && w.created("pods") == 2).await;
}
