//! Controllers neither flood the server nor wait longer than they must.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::stage::{Stage, reaches};
use crate::differential::cluster_manifests::placed;
use crate::differential::manifests::{
    With, daemon, guest_node, job, object, pod_spec, spec, stateful, workload,
};
use crate::differential::{Side, World};
use crate::harness::{Verb, eventually, eventually_within, holds, throughout};

fn pod_quota(pods: u32) -> Value {
    object("ResourceQuota", "pods").with(spec(json!({"hard": {"pods": pods.to_string()}})))
}

async fn limit(side: &mut Side<'_>, pods: u32) {
    side.create(pod_quota(pods)).await;
    reaches(side, "the quota is in force", |w| w.get("ResourceQuota/pods")["status"]["used"].is_object())
        .await;
}

#[tokio::test]
async fn pods_that_are_evicted_as_fast_as_they_are_made_are_damped_until_the_taint_goes() {
    let evicting = spec(json!({"taints": [{"key": "a", "effect": "NoExecute"}]}));
    let parallel = stateful(20).with(spec(json!({"podManagementPolicy": "Parallel"})));
    let run = async |manifest: Value| {
        let (Stage { cluster, .. }, mut side) = Stage::enter("pinned").await;
        let namespace = side.namespace.clone();
        side.create(guest_node("a").with(evicting.clone())).await;
        side.create(manifest.with(pod_spec(json!({"nodeName": "guest-{ns}-a"})))).await;
        cluster.reports(&namespace, "ReplacementBackOff").await;
        throughout(Duration::from_secs(6), "under 60 pods were made", async || {
            let made = cluster.pod_creations(&namespace).len();
            holds!(made < 60, "{made} were")
        })
        .await;
        side.patch("Node/guest-{ns}-a", "", &spec(json!({"taints": null}))).await;
        reaches(&mut side, "all run", |w| {
            w.all("Pod").filter(|it| it["metadata"]["deletionTimestamp"].is_null()).count() == 20
        })
        .await;
    };
    tokio::join!(run(workload("ReplicaSet", 20)), run(parallel));
}

#[tokio::test]
async fn a_daemon_that_something_keeps_deleting_is_damped() {
    let (Stage { cluster, .. }, mut side) = Stage::enter("hunted").await;
    side.create(guest_node("a")).await;
    side.patch("Node/guest-{ns}-a", "", &spec(json!({"taints": null}))).await;
    side.create(daemon()).await;
    eventually("replacements are delayed", async || {
        side.api("Pod").delete_collection(&Default::default(), &Default::default()).await?;
        holds!(cluster.has(&side.namespace, "events --field-selector=reason=ReplacementBackOff").await)
    })
    .await;
}

#[tokio::test]
async fn what_lifts_a_refusal_ends_the_backoff() {
    const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
    let unlabel = format!("label namespace {{ns}} {ENFORCE}-");
    #[derive(PartialEq)]
    enum By {
        Quota,
        ServiceAccount,
        LimitRange,
        PodSecurity,
    }
    let run = async |by: By, manifest: Value, lift: &str| {
        let (Stage { cluster, .. }, mut side) = Stage::enter("refused").await;
        limit(&mut side, if by == By::Quota { 1 } else { 9 }).await;
        side.create(placed("old", "node-0")).await;
        if by == By::LimitRange {
            let limits = json!({"limits": [{"type": "Pod", "min": {"cpu": "9"}}]});
            side.create(object("LimitRange", "large").with(spec(limits))).await;
        } else if by == By::PodSecurity {
            side.kubectl.run(&format!("label namespace {} {ENFORCE}=restricted", side.namespace)).await;
        }
        // Admission's caches may lag, and would let the pod in.
        let attempt = ["run", "trial", "--image=v1", "--dry-run=server"];
        eventually("pods are refused", async || {
            holds!(by == By::ServiceAccount || !side.kubectl.attempt(&attempt, "").await.success)
        })
        .await;
        side.create(manifest).await;
        // The backoff doubles, so after this long without an attempt the next is at least as far away again.
        let (mut attempts, mut last, mut pause) = (0, Instant::now(), Duration::ZERO);
        eventually("the backoff is long", async || {
            let all = cluster.audit_since(&mut 0, &format!("/namespaces/{}/pods", side.namespace));
            let seen = all.iter().filter(|it| it.verb == Verb::Create && it.code() == 403).count();
            if std::mem::replace(&mut attempts, seen) < seen {
                (pause, last) = (last.elapsed(), Instant::now());
            }
            holds!(attempts > 5 && pause > Duration::from_secs(4))
        })
        .await;
        side.kubectl.run(&lift.replace("{ns}", &side.namespace)).await;
        eventually_within(pause, "the pod is made before the next retry", async || {
            holds!(cluster.pod_creations(&side.namespace).len() == 2)
        })
        .await;
    };
    tokio::join!(
        run(By::Quota, workload("ReplicaSet", 1).with(spec(json!({"selector": {"matchLabels": {"app": "new"}}, "template": {"metadata": {"labels": {"app": "new"}}}}))), "delete pod old --force --wait=false"),
        run(By::Quota, job(json!({})), r#"patch quota pods --patch={"spec":{"hard":{"pods":"2"}}}"#),
        run(By::ServiceAccount, stateful(1).with(pod_spec(json!({"serviceAccountName": "late"}))), "create serviceaccount late"),
        run(By::LimitRange, stateful(1), "delete limitrange large"),
        run(By::PodSecurity, stateful(1), &unlabel),
    );
}

#[tokio::test]
async fn a_pod_becomes_available_and_a_deadline_passes_while_a_quota_refuses_the_rest() {
    let slow = || spec(json!({"minReadySeconds": 3, "podManagementPolicy": "Parallel"}));
    let run = async |manifest: Value, is_reached: fn(&World) -> bool| {
        let (_, mut side) = Stage::enter("timers").await;
        limit(&mut side, 1).await;
        side.create(manifest).await;
        reaches(&mut side, "its timer has run", is_reached).await;
    };
    tokio::join!(
        run(workload("ReplicaSet", 2).with(slow()), |w| w.status("ReplicaSet/web", "availableReplicas") == 1),
        run(stateful(2).with(slow()), |w| w.status("StatefulSet/web", "availableReplicas") == 1),
        run(job(json!({"parallelism": 2, "activeDeadlineSeconds": 3})), |w| w.reason("Job/web", "Failed")
            == "DeadlineExceeded"),
    );
}

#[tokio::test]
async fn a_refused_create_does_not_stop_the_scale_down_that_makes_room_for_it() {
    let (_, mut side) = Stage::enter("room").await;
    side.create(stateful(4).with(spec(json!({"podManagementPolicy": "Parallel"})))).await;
    reaches(&mut side, "all are made", |w| w.count("Pod") == 4).await;
    limit(&mut side, 3).await;
    side.delete("Pod/web-0").await;
    reaches(&mut side, "it is refused", |w| w.has_event("FailedCreate")).await;
    side.patch("StatefulSet/web", "", &spec(json!({"replicas": 2}))).await;
    reaches(&mut side, "the lowest two run", |w| {
        w.count("Pod") == 2 && w.has("Pod/web-0") && w.has("Pod/web-1")
    })
    .await;
}

#[tokio::test]
async fn a_deleted_namespace_leaves_no_series_behind() {
    let (Stage { cluster, leader }, mut side) = Stage::enter("series").await;
    side.create(guest_node("a").with(crate::differential::manifests::out_of_service())).await;
    side.create(placed("stuck", "guest-{ns}-a")).await;
    side.delete("Pod/stuck").await;
    let labels = [("namespace", &*side.namespace)];
    let forced = async || leader.metric("pod_gc_collector_force_delete_pods_total", &labels).await;
    eventually("the pod is counted", forced).await;
    cluster.kubectl("default").run(&format!("delete namespace {} --wait=false", side.namespace)).await;
    eventually("its series is gone", async || {
        holds!(forced().await.is_err_and(|it| it.to_string().starts_with("no sample")))
    })
    .await;
}
