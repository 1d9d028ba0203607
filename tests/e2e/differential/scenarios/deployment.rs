//! Deployments.

use regent::sandbox::PodBehavior::{Lingering, Unready};
use serde_json::{Value, json};

use crate::differential::manifests::{With, behaving, metadata, spec, template, workload};
use crate::differential::{Scenario, World};

const WEB: &str = "Deployment/web";
const REVISION: &str = "deployment.kubernetes.io/revision";

/// Replaces one pod at a time, so that a rollout has only one possible sequence of steps.
fn deployment(replicas: u32) -> Value {
    workload("Deployment", replicas).with(rolling(1, 0))
}

fn rolling(surge: u32, unavailable: u32) -> Value {
    spec(json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}}))
}

fn image(image: &str) -> Value {
    spec(json!({"template": template(image)}))
}

fn unready_image(image: &str) -> Value {
    spec(json!({"template": template(image).with(behaving(Some(Unready)))}))
}

fn pods_of(w: &World, image: &str) -> usize {
    w.all("Pod").filter(|pod| pod["spec"]["containers"][0]["image"] == image).count()
}

fn complete(image: &str, replicas: usize) -> impl Fn(&World) -> bool {
    move |w| {
        [w.count("Pod"), pods_of(w, image), w.status(WEB, "availableReplicas") as usize] == [replicas; 3]
            && w.reason(WEB, "Progressing") == "NewReplicaSetAvailable"
    }
}

fn split(v1: usize, v2: usize) -> impl Fn(&World) -> bool {
    move |w| (pods_of(w, "v1"), pods_of(w, "v2")) == (v1, v2) && w.status(WEB, "readyReplicas") == v1 as u64
}

async fn rolled_out(name: &str, manifest: Value) -> Scenario {
    let mut s = Scenario::new(name).await;
    let replicas = manifest["spec"]["replicas"].as_u64().unwrap() as usize;
    s.create(manifest).await;
    s.checkpoint("created", complete("v1", replicas)).await;
    s
}

/// Starts a rollout of pods that never get ready, which stops with `old` and `new` pods.
async fn get_stuck(s: &mut Scenario, old: usize, new: usize) {
    let labelled = spec(json!({"template": metadata(json!({"labels": {"new": "yes"}}))}));
    s.patch(WEB, unready_image("v2").with(labelled)).await;
    // Whether stock counts the new pods as progress depends on when it first sees them. An old pod that
    // turns ready again is progress in any case, and so settles the condition's reason.
    s.pass("stuck", split(old, new)).await;
    let marked = metadata(json!({"labels": {"wavers": "yes"}}));
    s.patch_pods("!new", 1, behaving(Some(Unready)).with(marked)).await;
    s.pass("one less ready", |w| w.status(WEB, "readyReplicas") == old as u64 - 1).await;
    s.patch_pods("wavers", 1, behaving(None)).await;
    s.checkpoint("stuck", split(old, new)).await;
}

#[tokio::test]
async fn rolls_out_scales_and_is_deleted_with_kubectl() {
    let mut s = rolled_out("rolling", deployment(3)).await;
    s.kubectl("set image deployment/web app=v2").await;
    // The lines before the last one depend on when kubectl looks.
    let last_line = |output: String| output.lines().last().unwrap().to_owned();
    assert!(s.kubectl_filtered("rollout status deployment/web", last_line).await.contains("successfully"));
    s.checkpoint("updated", complete("v2", 3)).await;

    let timeless = |output: String| {
        let lines = output.lines().take_while(|line| !line.starts_with("Events:"));
        let mut lines: Vec<_> = lines.filter(|line| !line.starts_with("CreationTimestamp:")).collect();
        lines.sort_unstable();
        lines.join("\n")
    };
    assert!(s.kubectl_filtered("describe deployment/web", timeless).await.contains("3 desired | 3 updated"));

    s.kubectl("scale deployment/web --replicas=1").await;
    s.checkpoint("scaled", complete("v2", 1)).await;

    s.kubectl("delete deployment/web").await;
    s.checkpoint("deleted", |w| w.count("ReplicaSet") + w.count("Pod") == 0).await;
}

#[tokio::test]
async fn stops_at_unready_pods_and_rolls_over_to_a_good_template() {
    let mut s = rolled_out("stuck", deployment(3)).await;
    get_stuck(&mut s, 3, 1).await;

    s.patch(WEB, image("v3").with(spec(json!({"template": behaving(None)})))).await;
    s.checkpoint("rolled over", complete("v3", 3)).await;
}

#[tokio::test]
async fn recreate_waits_until_the_old_pods_are_gone() {
    let recreate = spec(json!({"strategy": {"type": "Recreate"}}));
    let mut s = rolled_out("recreate", workload("Deployment", 2).with(recreate)).await;
    s.patch_pods("app=web", 1, behaving(Some(Lingering))).await;

    s.patch(WEB, image("v2")).await;
    s.checkpoint("waiting", |w| w.count("Pod") == 1 && w.status(WEB, "replicas") == 0).await;

    s.patch_pods("app=web", 1, behaving(None)).await;
    s.checkpoint("recreated", complete("v2", 2)).await;
}

#[tokio::test]
async fn scales_proportionally_during_a_rollout() {
    let mut s = rolled_out("proportional", deployment(10).with(rolling(3, 2))).await;
    get_stuck(&mut s, 8, 5).await;

    s.patch(WEB, spec(json!({"replicas": 15}))).await;
    s.checkpoint("scaled up", split(11, 7)).await;
}

#[tokio::test]
async fn scales_but_does_not_roll_while_paused() {
    let mut s = rolled_out("pause", deployment(2)).await;
    s.kubectl("rollout pause deployment/web").await;
    s.patch(WEB, image("v2")).await;
    s.checkpoint("paused", |w| w.reason(WEB, "Progressing") == "DeploymentPaused" && split(2, 0)(w)).await;

    s.kubectl("scale deployment/web --replicas=3").await;
    s.checkpoint("scaled while paused", split(3, 0)).await;

    s.kubectl("rollout resume deployment/web").await;
    s.checkpoint("resumed", complete("v2", 3)).await;
}

#[tokio::test]
async fn undo_reuses_the_old_replicaset_and_history_keeps_the_causes() {
    let cause = |cause| metadata(json!({"annotations": {"kubernetes.io/change-cause": cause}}));
    let mut s = rolled_out("undo", deployment(2).with(cause("first"))).await;
    s.patch(WEB, image("v2").with(cause("second"))).await;
    s.checkpoint("updated", complete("v2", 2)).await;

    s.kubectl("rollout undo deployment/web").await;
    s.checkpoint("undone", |w| complete("v1", 2)(w) && w.count("ReplicaSet") == 2).await;
    let history = s.kubectl("rollout history deployment/web").await;
    assert!(history.split_whitespace().skip(3).eq(["2", "second", "3", "first"]), "{history}");

    s.kubectl("rollout undo deployment/web --to-revision=2").await;
    s.checkpoint("redone", |w| {
        complete("v2", 2)(w) && w.get(WEB)["metadata"]["annotations"][REVISION] == "4"
    })
    .await;
}

#[tokio::test]
async fn copies_annotations_to_the_current_replicaset_only() {
    let applied = "kubectl.kubernetes.io/last-applied-configuration";
    let annotations = metadata(json!({"annotations": {"team": "a", applied: "{}"}}));
    let mut s = rolled_out("annotations", deployment(1).with(annotations)).await;
    s.patch(WEB, image("v2")).await;
    s.checkpoint("updated", complete("v2", 1)).await;

    s.patch(WEB, metadata(json!({"annotations": {"team": "b"}})).with(spec(json!({"minReadySeconds": 1}))))
        .await;
    let copies =
        |w: &World| w.all("ReplicaSet").filter(|set| set["metadata"]["annotations"]["team"] == "b").count();
    s.checkpoint("annotated", |w| copies(w) == 1 && complete("v2", 1)(w)).await;
}

#[tokio::test]
async fn prunes_history_to_the_limit() {
    let mut s = rolled_out("history", deployment(1).with(spec(json!({"revisionHistoryLimit": 1})))).await;
    for version in ["v2", "v3"] {
        s.patch(WEB, image(version)).await;
        s.checkpoint(version, |w| complete(version, 1)(w) && w.count("ReplicaSet") == 2).await;
    }
    s.patch(WEB, spec(json!({"revisionHistoryLimit": 0}))).await;
    s.checkpoint("no history", |w| w.count("ReplicaSet") == 1).await;
}

#[tokio::test]
async fn reports_a_missed_progress_deadline_and_recovers() {
    let mut s = rolled_out("deadline", deployment(1)).await;
    s.patch(WEB, unready_image("v2").with(spec(json!({"progressDeadlineSeconds": 4})))).await;
    s.checkpoint("late", |w| split(1, 1)(w) && w.reason(WEB, "Progressing") == "ProgressDeadlineExceeded")
        .await;
    for side in &s.sides {
        let status = side.kubectl.attempt(&["rollout", "status", "deployment/web"], "").await;
        assert!(!status.success && status.stderr.contains("progress deadline"), "{status:?}");
    }

    s.patch_pods("app=web", 2, behaving(None)).await;
    s.checkpoint("recovered", complete("v2", 1)).await;
}

#[tokio::test]
async fn adopts_its_orphaned_replicaset_without_replacing_a_pod() {
    let mut s = rolled_out("readopt", deployment(2)).await;
    s.kubectl("delete deployment/web --cascade=orphan").await;
    s.checkpoint("orphaned", |w| !w.has(WEB) && w.count("Pod") == 2).await;

    s.create(deployment(2)).await;
    s.checkpoint("adopted", |w| complete("v1", 2)(w) && w.count("ReplicaSet") == 1).await;
}

#[tokio::test]
async fn adopts_a_bare_replicaset_and_rolls_away_from_it() {
    let mut s = Scenario::new("adopt-bare").await;
    s.create(workload("ReplicaSet", 2).with(metadata(json!({"labels": {"app": "web"}})))).await;
    s.checkpoint("bare", |w| w.status("ReplicaSet/web", "availableReplicas") == 2).await;

    s.create(deployment(2).with(image("v2"))).await;
    s.checkpoint("replaced", |w| complete("v2", 2)(w) && w.count("ReplicaSet") == 2).await;
}
