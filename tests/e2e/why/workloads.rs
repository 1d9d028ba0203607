use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, ResourceQuota, ServiceAccount};
use regent::sandbox::PodBehavior;
use serde_json::{Value, json};

use super::desk::{Desk, as_job, behaving, blames};
use crate::controllers::objects::workload;
use crate::harness::USAGE;

const KINDS: [&str; 4] = ["deploy/a", "sts/b", "ds/c", "job/d"];

async fn one_of_each(desk: &Desk<'_>, change: impl Fn(&mut Value)) {
    desk.node("a").await;
    let manifest = |name| {
        let mut manifest = workload(name, 1);
        change(&mut manifest["spec"]["template"]["spec"]);
        manifest
    };
    desk.put::<Deployment>("a", manifest("a")).await;
    desk.put::<StatefulSet>("b", manifest("b")).await;
    desk.put::<DaemonSet>("c", on_own_nodes(desk, manifest("c"))).await;
    desk.put::<Job>("d", as_job(manifest("d"))).await;
}

fn on_own_nodes(desk: &Desk<'_>, mut set: Value) -> Value {
    set["spec"]["template"]["spec"]["nodeSelector"] = json!({"case": desk.namespace});
    set
}

async fn all_blame(desk: &Desk<'_>, reason: &str, words: &[&str]) {
    for object in KINDS {
        let skipped = if object.starts_with("ds/") { "NodeSkipped" } else { "" };
        desk.blames(object, &format!("{reason} {skipped}"), words).await;
    }
}

pub async fn a_quota_is_named_for_every_kind_of_workload(desk: Desk<'_>) {
    desk.put::<ResourceQuota>("small", json!({"spec": {"hard": {"requests.memory": "100Mi"}}})).await;
    desk.kubectl.run("wait quota/small --for=jsonpath={.status.used}").await;
    one_of_each(&desk, |pod| pod["containers"][0]["resources"] = json!({"limits": {"memory": "128Mi"}}))
        .await;
    all_blame(&desk, "Quota", &["resourcequota/small has no room: 0 of 100Mi requests.memory are used, and a pod needs 128Mi (for "]).await;

    desk.put::<StatefulSet>("vague", workload("vague", 1)).await;
    desk.blames("sts/vague", "Quota", &["does not set that in every container"]).await;
    let mut twin = workload("twin", 1);
    let legacy = json!({"spec": {"template": workload("legacy", 1)["spec"]["template"]}});
    desk.put::<k8s_openapi::api::core::v1::ReplicationController>("legacy", legacy).await;
    desk.blames("rc/legacy", "Quota", &["does not set that in every container"]).await;
    twin["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"memory": "100Mi"}});
    desk.put::<Deployment>("twin", twin).await;
    desk.is_healthy("deploy/twin").await;
}

pub async fn a_missing_service_account_is_named_for_every_kind_of_workload(desk: Desk<'_>) {
    one_of_each(&desk, |pod| pod["serviceAccountName"] = "robot".into()).await;
    all_blame(&desk, "ServiceAccountMissing", &["serviceaccount/robot does not exist"]).await;
    desk.put::<ServiceAccount>("robot", json!({})).await;
    all_blame(&desk, "", &["Healthy: "]).await;
}

pub async fn an_admission_policy_is_quoted(desk: Desk<'_>) {
    desk.patch::<Namespace>(
        &desk.namespace,
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}),
    )
    .await;
    desk.put::<Deployment>("twin", workload("twin", 1)).await;
    desk.is_healthy("deploy/twin").await;
    let mut manifest = workload("web", 1);
    manifest["spec"]["template"]["spec"]["hostPID"] = true.into();
    desk.put::<Deployment>("web", manifest.clone()).await;
    desk.blames("deploy/web", "AdmissionRefused", &["violates PodSecurity", "hostPID"]).await;

    // Only a ReplicaSet stores the refusal. For the others it is in an event, and without that nothing is guessed.
    manifest["spec"]["selector"]["matchLabels"]["app"] = "db".into();
    manifest["spec"]["template"]["metadata"]["labels"]["app"] = "db".into();
    desk.put::<StatefulSet>("db", manifest).await;
    blames(&desk.admin, &format!("sts/db -n {}", desk.namespace), "AdmissionRefused", &["hostPID"]).await;
    desk.blames(
        "sts/db",
        "Unknown",
        &[
            "create pod db-0; the cause is unknown",
            "subject to the Namespace's pod security level baseline",
            "Not read: events",
        ],
    )
    .await;
}

pub async fn a_paused_deployment_says_how_to_go_on(desk: Desk<'_>) {
    desk.put::<Deployment>("web", workload("web", 1)).await;
    desk.is_healthy("deploy/web").await;
    desk.patch::<Deployment>(
        "web",
        json!({"spec": {"paused": true, "template": {"metadata": {"labels": {"new": "yes"}}}}}),
    )
    .await;
    let text = desk.blames("deploy/web", "Paused", &["is paused", "(for "]).await;
    desk.cluster.paste(text.split('`').nth(1).unwrap()).await;
    desk.is_healthy("deploy/web").await;
}

pub async fn a_statefulset_names_its_partition_its_ordinal_or_a_taken_name(desk: Desk<'_>) {
    let new = |value: &str| json!({"metadata": {"labels": {"new": value}, "annotations": null}});
    desk.put::<StatefulSet>("db", workload("db", 2)).await;
    desk.is_healthy("sts/db").await;
    desk.patch::<StatefulSet>(
        "db",
        json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}, "template": new("1")}}),
    )
    .await;
    let text = desk.blames("sts/db", "Partitioned", &["and 1 updated", "below its partition, 1"]).await;
    desk.cluster.paste(text.split('`').nth(1).unwrap()).await;
    desk.is_healthy("sts/db").await;
    desk.patch::<StatefulSet>("db", json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": new("2")}})).await;
    desk.blames("sts/db", "OutdatedPods", &["OnDelete"]).await;

    desk.put::<StatefulSet>("sick", behaving(workload("sick", 3), Some(PodBehavior::Unready))).await;
    desk.blames("sts/sick", "NotReady", &["waits on ordinal 0", "pod/sick-0 runs container app"]).await;
    desk.patch::<StatefulSet>("sick", json!({"spec": {"template": {"metadata": {"labels": {"new": "0"}}}}}))
        .await;
    desk.delete::<Pod>("sick-0").await;
    desk.blames("sts/sick", "NotReady", &["and 1 updated"]).await;
    desk.patch::<StatefulSet>("sick", json!({"spec": {"template": new("1")}})).await;
    let text = desk.blames("sts/sick", "OutdatedPods", &["pod/sick-0 has an old template"]).await;
    desk.cluster.paste(text.split('`').nth(1).unwrap()).await;
    desk.is_healthy("sts/sick").await;

    desk.pod("late-0", None, json!({})).await;
    desk.put::<StatefulSet>("late", workload("late", 1)).await;
    desk.blames("sts/late", "NameTaken", &["pod/late-0"]).await;
}

pub async fn a_daemonset_says_why_it_skips_a_node(desk: Desk<'_>) {
    let (plain, tainted) = (desk.node("a").await, desk.node("b").await);
    let taints = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoExecute"}]}});
    desk.patch::<Node>(&tainted, taints.clone()).await;
    desk.put::<DaemonSet>("agent", on_own_nodes(&desk, workload("agent", 0))).await;
    let skip = format!("node/{tainted} is skipped: the template does not tolerate its taint gpu");
    desk.blames(
        "ds/agent",
        "NodeSkipped",
        &["Healthy: daemonset/agent has 1 of 1 pod", &skip, "lacks the label case=why-"],
    )
    .await;
    desk.patch::<Node>(&plain, taints).await;
    desk.blames("ds/agent", "NoNodeFits", &["has 0 of 0 pods"]).await;
}

pub async fn an_autoscaler_says_why_it_holds(desk: Desk<'_>) {
    // The target is 100m for each pod.
    let cases = [
        (
            "level",
            2,
            Some("100m"),
            "",
            "Healthy: horizontalpodautoscaler/level holds deployment/level at 2 replicas",
        ),
        ("full", 3, Some("500m"), "AtMaxReplicas", "raise maxReplicas"),
        ("falling", 2, Some("10m"), "Stabilizing", "stabilization window"),
        ("idle", 1, Some("0"), "AtMinReplicas", "Healthy: "),
        ("blind", 1, None, "NoMetrics", "check the metrics server"),
        ("off", 0, Some("100m"), "Paused", "one replica"),
        ("astray", -1, None, "CannotScale", "scaleTargetRef"),
    ];
    for (name, replicas, usage, ..) in cases {
        let mut target = workload(name, replicas);
        target["spec"]["template"]["metadata"]["annotations"] =
            json!(usage.map(|it| json!({USAGE: format!("app={it}")})));
        if replicas >= 0 {
            desk.put::<Deployment>(name, target).await;
        }
        let metric = json!({"type": "Pods", "pods": {"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": "100m"}}});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        desk.put::<HorizontalPodAutoscaler>(
            name,
            json!({"spec": {"scaleTargetRef": target, "maxReplicas": 3, "metrics": [metric]}}),
        )
        .await;
    }
    for (name, _, _, reason, words) in cases {
        desk.blames(&format!("hpa/{name}"), reason, &[words]).await;
    }
}
