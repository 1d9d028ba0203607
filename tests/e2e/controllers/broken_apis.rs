//! A broken API costs that API only.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ReplicationController, Secret};
use kube::Api;
use regent::sandbox::{ControlPlane, Port, Signal};
use serde_json::json;

use super::objects::{definition, owned_by, workload};
use crate::harness::{Cluster, ensure, eventually, holds, throughout};

#[tokio::test]
async fn a_dead_conversion_webhook_stops_no_other_collection_and_condemns_nothing() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.namespace("conversion").await;
    let kubectl = cluster.kubectl(&namespace);
    let launch = cluster.regent();
    let first = launch.start().await;
    kubectl.apply(definition("Widget")).await;
    let widget = cluster.create_custom(&namespace, "Widget", json!({"metadata": {"name": "owner"}})).await;
    cluster.create::<Secret>(&namespace, owned_by("of-widget", "example.com/v1", "Widget", &widget)).await;

    let nobody = Port::reserve().unwrap();
    let webhook = json!({"clientConfig": {"url": format!("https://{}/", nobody.address())}, "conversionReviewVersions": ["v1"]});
    let mut broken = definition("Widget");
    broken["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
    kubectl.apply(broken).await;
    eventually("widgets cannot be read", async || {
        holds!(!kubectl.attempt(&["get", "widget.v2.example.com/owner"], "").await.success)
    })
    .await;
    // Its watch may still look healthy, while every list of it fails.
    let parent: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": "parent"}})).await;
    cluster.create::<Secret>(&namespace, owned_by("orphan", "v1", "ConfigMap", &parent)).await;
    kubectl.run("delete configmap/parent --cascade=orphan").await;
    first.signal(Signal::Terminate);
    first.exit_code().await;
    let second = launch.start().await;

    for cascade in ["background", "foreground"] {
        let owner: ConfigMap = cluster.create(&namespace, json!({"metadata": {"name": cascade}})).await;
        cluster.create::<Secret>(&namespace, owned_by("garbage", "v1", "ConfigMap", &owner)).await;
        kubectl.run(&format!("delete configmap/{cascade} --cascade={cascade}")).await;
        cluster.loses(&namespace, "secret/garbage").await;
    }
    eventually("the broken kind is reported", async || {
        second.metric("regent_cache_failing", &[("resource", "widgets.example.com")]).await
    })
    .await;
    assert!(second.logged("cannot list or watch").await.contains("widgets.example.com"));
    assert!(second.logged("reconcile failed").await.contains("of-widget"));
    second.passes("/readyz").await;
    assert!(
        cluster.has(&namespace, "secret/of-widget").await && cluster.has(&namespace, "secret/orphan").await
    );

    kubectl.run(r#"patch crd/widgets.example.com --type=merge --patch={"spec":{"conversion":null}}"#).await;
    eventually("widgets are back", async || {
        holds!(kubectl.attempt(&["delete", "widget/owner"], "").await.success)
    })
    .await;
    cluster.loses(&namespace, "secret/of-widget").await;
}

#[tokio::test]
async fn a_namespace_waits_for_an_unavailable_api_and_says_so() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.namespace("unavailable").await;
    let kubectl = cluster.kubectl(&namespace);
    let leader = cluster.regent().start().await;
    cluster.create::<Secret>(&namespace, json!({"metadata": {"name": "reachable"}})).await;
    let spec = json!({
        "group": "down.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": "default", "name": "missing"}, "insecureSkipTLSVerify": true,
    });
    let metadata = json!({"name": "v1.down.example.com"});
    kubectl.apply(json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": metadata, "spec": spec})).await;
    assert!(leader.logged("this API is unavailable").await.contains("down.example.com"));

    let namespaces = Api::<Namespace>::all(cluster.admin());
    namespaces.delete(&namespace, &Default::default()).await.unwrap();
    cluster.loses(&namespace, "secret/reachable").await;
    let names_the_group = async || {
        let conditions = namespaces.get(&namespace).await?.status.unwrap().conditions.unwrap_or_default();
        let failing: Vec<_> = conditions.iter().filter(|condition| condition.status == "True").collect();
        ensure!(
            failing.len() == 1 && failing[0].type_ == "NamespaceDeletionDiscoveryFailure",
            "{conditions:?}"
        );
        holds!(failing[0].message.as_ref().unwrap().contains("down.example.com/v1"))
    };
    eventually("a condition names the group", names_the_group).await;
    throughout(Duration::from_secs(3), "the Namespace waits", names_the_group).await;

    kubectl.run("delete apiservice/v1.down.example.com").await;
    cluster.loses("default", &format!("namespace/{namespace}")).await;
}

#[tokio::test]
async fn controllers_of_a_group_that_is_not_served_are_inactive_and_the_rest_run() {
    let cluster =
        Cluster::start(ControlPlane::builder().api_server_flag("--runtime-config=apps/v1=false")).await;
    let namespace = cluster.namespace("unserved").await;
    let leader = cluster.regent().start().await;
    leader.passes("/readyz").await;
    let mut legacy = workload("legacy", 2);
    legacy["spec"]["selector"] = json!({"app": "legacy"});
    cluster.create::<ReplicationController>(&namespace, legacy).await;
    cluster.has_pods(&namespace, 2).await;

    eventually("it says so", async || {
        holds!(
            leader
                .log()
                .lines()
                .any(|line| line.contains("inactive until") && line.contains("deployment-controller"))
        )
    })
    .await;
    for (controller, expected) in [
        ("deployment-controller", 0.0),
        ("replicaset-controller", 0.0),
        ("replicationcontroller-controller", 1.0),
    ] {
        assert_eq!(
            leader.metric("regent_controller_active", &[("controller", controller)]).await.unwrap(),
            expected
        );
    }
}
