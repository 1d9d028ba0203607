//! PodDisruptionBudgets.

use jiff::Timestamp;
use regent::sandbox::PodBehavior::Unready;
use serde_json::{Value, json};

use crate::differential::manifests::{
    With, behaving, budget, guest_node, image, metadata, object, owner, pod, pod_spec, spec, stateful,
    targeted, workload,
};
use crate::differential::{Scenario, World};

const BUDGET: &str = "PodDisruptionBudget/web";

/// Expected pods, those that must be healthy, those that are, and the disruptions allowed.
fn counts(expected: [u64; 4]) -> impl Fn(&World) -> bool {
    move |w| {
        let fields = ["expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"];
        fields.map(|field| w.status(BUDGET, field)) == expected && w.is_observed(BUDGET)
    }
}

fn ready(pods: usize) -> impl Fn(&World) -> bool {
    move |w| w.all("Pod").filter(|pod| pod["status"]["containerStatuses"][0]["ready"] == true).count() == pods
}

fn controlled(name: &str, kind: &str) -> Value {
    pod(name)
        .with(metadata(json!({"ownerReferences": [owner(kind, "web").with(json!({"controller": true}))]})))
}

#[tokio::test]
async fn counts_by_numbers_and_percentages_and_a_surge_raises_neither() {
    let mut s = Scenario::new("budget").await;
    s.create(workload("Deployment", 3)).await;
    s.checkpoint("running", ready(3)).await;
    s.patch("Deployment/web", image("v2").with(spec(json!({"template": behaving(Some(Unready))})))).await;
    s.checkpoint("surged", |w| w.count("Pod") == 4).await;
    s.create(budget(json!({}))).await;
    s.checkpoint("without a limit", counts([0, 0, 3, 0])).await;
    for (least, most, expected) in [
        (json!(2), Value::Null, [4, 2, 3, 1]),
        (json!("67%"), Value::Null, [3, 3, 3, 0]),
        (Value::Null, json!(1), [3, 2, 3, 1]),
        (Value::Null, json!("34%"), [3, 1, 3, 2]),
    ] {
        s.patch(BUDGET, spec(json!({"minAvailable": least, "maxUnavailable": most}))).await;
        s.checkpoint("changed", counts(expected)).await;
    }
    s.patch(BUDGET, spec(json!({"selector": null}))).await;
    s.checkpoint("selects nothing", |w| counts([0; 4])(w) && w.has_event("NoPods")).await;
    s.patch(BUDGET, spec(json!({"selector": {}}))).await;
    s.checkpoint("selects everything", counts([3, 1, 3, 2])).await;
}

#[tokio::test]
async fn sums_every_scalable_owner_and_allows_nothing_with_one_that_is_not() {
    let apart = |name| spec(json!({"template": metadata(json!({"labels": {"kind": name}}))}));
    let mut s = Scenario::new("owners").await;
    s.create(stateful(1).with(apart("a")).with(spec(json!({"selector": {"matchLabels": {"kind": "a"}}}))))
        .await;
    s.create(
        workload("ReplicationController", 2).with(apart("b")).with(spec(json!({"selector": {"kind": "b"}}))),
    )
    .await;
    s.create(object("Widget", "web").with(spec(json!({"replicas": 4})))).await;
    s.create(controlled("custom", "Widget")).await;
    s.create(pod("unmanaged")).await;
    s.checkpoint("running", ready(5)).await;
    s.create(budget(json!({"maxUnavailable": 3}))).await;
    s.checkpoint("summed", |w| counts([7, 4, 5, 1])(w) && w.has_event("UnmanagedPods")).await;

    s.create(object("ConfigMap", "web")).await;
    s.create(controlled("odd", "ConfigMap")).await;
    s.checkpoint("closed", |w| {
        counts([7, 4, 5, 0])(w) && w.reason(BUDGET, "DisruptionAllowed") == "SyncFailed"
    })
    .await;
    s.kubectl("delete pod odd --wait=false").await;
    s.checkpoint("open again", counts([7, 4, 5, 1])).await;
}

#[tokio::test]
async fn a_disruption_counts_from_when_it_is_announced_until_it_is_abandoned() {
    let (now, long_ago) = (Timestamp::now(), Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_hours(1));
    let mut s = Scenario::new("disrupted").await;
    for name in ["recent", "abandoned", "other"] {
        s.create(pod(name)).await;
    }
    s.checkpoint("running", ready(3)).await;
    s.create(budget(json!({"minAvailable": 1}))).await;
    s.checkpoint("counted", counts([3, 1, 3, 2])).await;
    s.patch_status(BUDGET, json!({"disruptedPods": {"recent": now, "abandoned": long_ago, "gone": now}}))
        .await;
    s.checkpoint("one is going", |w| counts([3, 1, 2, 1])(w) && w.has_event("NotDeleted")).await;

    s.patch_status("Pod/recent", targeted(now)).await;
    s.patch_status("Pod/abandoned", targeted(long_ago)).await;
    let marks =
        |w: &World| ["Pod/recent", "Pod/abandoned"].map(|pod| !w.reason(pod, "DisruptionTarget").is_empty());
    s.checkpoint("the stale mark is cleared", |w| marks(w) == [true, false]).await;
}

#[tokio::test]
async fn kubectl_drain_takes_only_what_the_budget_allows() {
    let mut s = Scenario::new("drain").await;
    let node = format!("guest-{}-a", s.namespace);
    s.create(guest_node("a")).await;
    s.create(workload("ReplicaSet", 3).with(pod_spec(json!({"nodeName": node})))).await;
    s.checkpoint("running", ready(3)).await;
    // No replacement gets ready, so the budget stays spent.
    s.patch(
        "ReplicaSet/web",
        spec(json!({"template": behaving(Some(Unready)).with(spec(json!({"nodeName": null})))})),
    )
    .await;
    s.create(budget(json!({"maxUnavailable": 1}))).await;
    s.checkpoint("counted", counts([3, 2, 3, 1])).await;

    let drain = |side: &crate::differential::Side<'static>| {
        let (kubectl, node) = (side.cluster.kubectl("default"), node.clone());
        async move { kubectl.attempt(&["drain", &node, "--timeout=8s"], "").await }
    };
    for output in futures::future::join_all(s.sides.iter().map(drain)).await {
        assert!(!output.success && output.stderr.contains("disruption budget"), "{output:?}");
    }
    s.checkpoint("one was evicted", |w| counts([3, 2, 2, 0])(w) && w.created("pods") == 4).await;
    s.patch(BUDGET, spec(json!({"maxUnavailable": 3}))).await;
    s.checkpoint("relaxed", counts([3, 0, 2, 2])).await;
    s.kubectl_filtered(&format!("drain {node}"), |_| String::new()).await;
    s.checkpoint("drained", |w| counts([3, 0, 0, 0])(w) && w.created("pods") == 6).await;
}
