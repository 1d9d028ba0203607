//! No rollout happens that nobody asked for.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::ReplicationController;
use kube::ResourceExt;
use regent::sandbox::{ControlPlane, Signal};
use serde_json::{Value, json};

use super::objects::workload;
use crate::harness::{Cluster, Launch, Replica, ensure, eventually, holds, throughout};

/// The identities of every ReplicaSet and pod, with each ReplicaSet's annotations.
async fn inventory(cluster: &Cluster, namespace: &str) -> BTreeSet<String> {
    let sets = cluster.api::<ReplicaSet>(namespace).list(&Default::default()).await.unwrap();
    let sets = sets.iter().map(|set| format!("{} {:?} {:?}", set.name_any(), set.uid(), set.annotations()));
    sets.chain(cluster.pods(namespace).await.iter().map(ResourceExt::name_any)).collect()
}

fn image(name: &str, memory: &str) -> Value {
    let container =
        json!({"name": "app", "image": name, "args": ["<a&b>"], "resources": {"limits": {"memory": memory}}});
    json!({"template": {"spec": {"containers": [container]}}})
}

async fn replace(leader: Replica, next: &Launch<'_>) -> Replica {
    leader.signal(Signal::Terminate);
    leader.exit_code().await;
    let next = next.start().await;
    eventually("the successor has been through every workload", async || {
        for queue in ["deployment", "replicaset", "replicationmanager"] {
            ensure!(next.metric("workqueue_work_duration_seconds_count", &[("name", queue)]).await? > 0.0);
            ensure!(next.metric("workqueue_depth", &[("name", queue)]).await? == 0.0);
        }
        Ok(())
    })
    .await;
    next
}

#[tokio::test]
async fn swapping_stock_and_regent_replaces_no_pod_and_adds_no_revision() {
    let cluster = Cluster::dedicated().await.with_nodes(2).await;
    let namespace = cluster.inhabitable("swap").await;
    let flags = [
        "--controllers=deployment,replicaset,replicationcontroller,garbagecollector",
        "--leader-elect-lease-duration=8s",
        "--leader-elect-renew-deadline=6s",
    ];
    let (stock, regent) = (cluster.stock().flags(flags), cluster.regent().flags(flags));
    let mut legacy = workload("legacy", 2);
    legacy["spec"]["selector"] = json!({"app": "legacy"});
    cluster.create::<ReplicationController>(&namespace, legacy).await;
    cluster.create::<Deployment>(&namespace, workload("web", 3)).await;

    let mut leader = stock.start().await;
    // Each makes a revision, and the other must take it as it is.
    for (release, successor) in [("app:2", &regent), ("app:3", &stock)] {
        cluster.rolls_out(&namespace, "web").await;
        cluster.change_deployment(&namespace, "web", image(release, "1Gi")).await;
        cluster.rolls_out(&namespace, "web").await;
        cluster.has_pods(&namespace, 5).await;
        let before = inventory(&cluster, &namespace).await;
        // The same amount in other words is no new template.
        cluster.change_deployment(&namespace, "web", image(release, "1073741824")).await;
        leader = replace(leader, successor).await;
        throughout(Duration::from_secs(2), "nothing has changed", async || {
            let after = inventory(&cluster, &namespace).await;
            holds!(after == before, "{before:#?} became {after:#?}")
        })
        .await;
    }
}

#[tokio::test]
async fn admission_that_changes_templates_gets_a_warning_and_no_stream_of_replica_sets() {
    let plane = ControlPlane::builder()
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    let cluster = Cluster::start(plane).await.with_nodes(1).await;
    let namespace = cluster.inhabitable("mutated").await;
    let kubectl = cluster.kubectl(&namespace);
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["replicasets"]});
    // The value differs from one ReplicaSet to the next, as a timestamp would.
    let change = "[JSONPatch{op: 'add', path: '/spec/template/metadata/annotations', value: {'injected': 'for ' + request.name}}]";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": change}}],
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        ("MutatingAdmissionPolicyBinding", json!({"policyName": "inject"})),
    ] {
        let api_version = "admissionregistration.k8s.io/v1beta1";
        kubectl.apply(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "inject"}, "spec": spec})).await;
    }
    let sets = cluster.api::<ReplicaSet>(&namespace);
    eventually("the policy is in force", async || {
        let dry_run = kube::api::PostParams { dry_run: true, ..Default::default() };
        let admitted = sets.create(&dry_run, &serde_json::from_value(workload("probe", 0))?).await?;
        holds!(json!(admitted).to_string().contains("injected"))
    })
    .await;

    let _leader = cluster.regent().start().await;
    cluster.create::<Deployment>(&namespace, workload("web", 2)).await;
    cluster.rolls_out(&namespace, "web").await;
    cluster.reports(&namespace, "ReplicaSetTemplateMutated").await;
    cluster.change_deployment(&namespace, "web", image("app:2", "1Gi")).await;
    cluster.rolls_out(&namespace, "web").await;
    throughout(Duration::from_secs(2), "each template has one ReplicaSet", async || {
        holds!(sets.list(&Default::default()).await?.items.len() == 2)
    })
    .await;
}

#[tokio::test]
async fn a_hash_collision_is_counted_and_gets_another_name() {
    let cluster = Cluster::dedicated().await.with_nodes(1).await;
    let namespace = cluster.inhabitable("collision").await;
    let _leader = cluster.regent().start().await;
    cluster.create::<Deployment>(&namespace, workload("web", 1)).await;
    cluster.rolls_out(&namespace, "web").await;

    // Now the name that the Deployment's template hashes to belongs to another template.
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("set image replicasets --all app=other:1").await;
    kubectl.run("wait deployment/web --for=jsonpath={.status.collisionCount}=1 --timeout=80s").await;
    eventually("a second ReplicaSet has replaced the first", async || {
        let mut sets: Vec<_> = kubectl
            .run("get replicasets --no-headers --output=custom-columns=:..image,:.spec.replicas")
            .await
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        sets.sort();
        holds!(sets == ["app:1 1", "other:1 0"], "{sets:?}")
    })
    .await;
}
